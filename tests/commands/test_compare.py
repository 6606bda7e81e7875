import statistics

import numpy as np
import pyarrow as pa
import pytest

from support import make_images, run_here, swacal, tiny
from swacal_ray.commands.compare import compare, pool
from swacal_ray.deploy.ranking import rank
from swacal_ray.errors import InputError


@pytest.mark.slow
def test_seeds_are_pooled_and_other_settings_kept_apart(finished, images, tmp_path, capsys):
    runs = [finished, *(run_here(tiny(images, tmp_path, word)) for word in ("seed=1", "train.epochs=4"))]
    folders = [plan.run.root.url for plan, _ in runs]
    seeds, shorter = pool([*folders, folders[0] + "/"])
    values = [report["methods"]["swa"]["test"]["nll"] for _, report in runs]
    assert seeds["methods"]["swa"]["nll"] == {
        "mean": pytest.approx(sum(values[:2]) / 2),
        "sd": statistics.stdev(values[:2]),
    }
    assert shorter["methods"]["swa"]["nll"] == {"mean": values[2], "sd": None}
    assert (seeds["seeds"], shorter["differs"]) == ([0, 1], {"train.epochs": 4})
    compare(folders, as_json=False)
    assert f"{sum(values[:2]) / 2:.3f} ± {statistics.stdev(values[:2]):.3f}" in capsys.readouterr().out


def test_a_folder_that_is_no_finished_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a finished run"):
        pool([str(tmp_path)])


def record(nll):
    count = len(nll)
    return pa.table(
        {"name": range(count), "unit": range(count), "label": [0] * count, "nll": nll, "correct": nll < 0.7}
    )


@pytest.mark.slow
@pytest.mark.parametrize(("count", "models"), [(30, 2), (300, 2), (100, 5)])
def test_of_equally_good_models_one_is_called_better_in_at_most_one_draw_of_twenty(count, models):
    generator, calls = np.random.default_rng(0), []
    for _ in range(2000 if models == 2 else 400):
        margins = generator.normal(3, 2.5, count) + generator.normal(0, 1.5, (models, count))
        standings = rank([record(nll) for nll in np.logaddexp(0, -margins)], [["a"]] * models)[1]
        calls.append(any(one["standing"] in ("worse", "better") for one in standings))
    assert np.mean(calls) <= 0.05


def test_a_clearly_worse_model_is_called_so_on_the_examples_that_they_share():
    nll = np.random.default_rng(0).exponential(0.3, 200)
    leader, (worse, _, apart) = rank([record(nll[:150] + 0.1), record(nll), record(nll / 2)], [["a"], ["a"], ["b"]])
    assert (leader, worse["standing"], worse["shared"], apart["standing"]) == (1, "worse", 150, "incomparable")
    assert worse["nll"]["mean"] == pytest.approx(0.1)


@pytest.mark.slow
def test_a_storage_or_a_pattern_is_compared_and_other_test_sets_are_said_first(tmp_path_factory, tmp_path):
    images = make_images(tmp_path_factory.mktemp("more"), count=120)
    run_here(tiny(images, tmp_path, "name=good", "train.epochs=4"))
    run_here(tiny(images, tmp_path, "name=poor", "train.epochs=4", "train.lr=1e-7"))
    (tmp_path / "mlflow.db").touch()
    for places in ([tmp_path], [f"{tmp_path}/*"], list(tmp_path.glob("[!.]*"))):
        code, output = swacal("compare", *places)
        assert (code, "good is better than poor" in output, "differ" in output) == (0, True, False)
    run_here(tiny(images, tmp_path, "name=fewer", "data.test_size=25", "train.epochs=4"))
    assert swacal("compare", tmp_path)[1].startswith("The test sets differ")
