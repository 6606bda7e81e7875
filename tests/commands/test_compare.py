import statistics

import pytest

from support import run_here, tiny
from swacal_ray.commands.compare import compare, pool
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
