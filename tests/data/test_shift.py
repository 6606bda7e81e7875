import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from support import TINY_CLIPS, make_clips, make_images, plan_here, predictions, run_here, tiny
from swacal_ray.data.corruptions import AMOUNTS, corrupt
from swacal_ray.errors import InputError
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.records import run_records
from swacal_ray.reporting.terminal import print_report
from swacal_ray.run.graph import Graph


@pytest.mark.parametrize("kind", AMOUNTS)
@pytest.mark.parametrize("shape", [(2, 32, 32, 3), (2, 3, 32, 32, 3)])
def test_a_corruption_grows_with_its_strength_and_keeps_examples_apart(kind, shape):
    pixels = np.random.default_rng(0).integers(64, 192, shape, np.uint8)
    other = np.concatenate([pixels[:1], np.zeros_like(pixels[1:])])
    spoiled = [corrupt(pixels, (kind, strength), np.random.default_rng(0)) for strength in range(4)]
    errors = [np.abs(one.astype(int) - pixels).mean() for one in spoiled]
    assert 0 == errors[0] < errors[1] < errors[2] < errors[3]
    np.testing.assert_array_equal(corrupt(other, (kind, 3), np.random.default_rng(0))[0], spoiled[3][0])


def test_a_second_test_set_is_matched_by_class_name(images, tmp_path):
    shifted = make_images(tmp_path / "other", classes=["cat"], count=4, seed=1)
    assert plan_here(tiny(images, tmp_path, f"eval.shift_path={shifted}")).held_out["shift"].labels.tolist() == [2] * 4
    (tmp_path / "other.csv").write_text("path,label\nother/cat/000.png,bee\nother/cat/001.png,Cat")
    with pytest.raises(InputError, match=r"classes that the model lacks: Cat\. .*ant, bee, cat"):
        plan_here(tiny(images, tmp_path, f"eval.shift_path={tmp_path}/other.csv"))
    assert "also in the main data" in plan_here(tiny(images, tmp_path, f"eval.shift_path={images}")).shift.notes[0]


@pytest.mark.slow
def test_shift_and_corruptions_are_added_to_a_finished_run(finished, images, tmp_path, updates, capsys):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    shifted = make_images(tmp_path / "other", count=7, seed=1)
    words = f"eval.shift_path={shifted}", "eval.corruptions=true"
    plan, report = run_here(tiny(images, tmp_path, *words))
    assert updates == []
    for name, method in report["methods"].items():
        assert method["test"] == finished[1]["methods"][name]["test"]
        assert method["shift"]["nll"] == pytest.approx(predictions(plan.run.root, f"{name}.shift").nll.mean())
        clean, *spoiled = method["corrupted"]["variants"]
        assert [clean[key] for key in ("nll", "ece")] == pytest.approx(
            [method["test"]["nll"], method["test"]["ece"]], abs=1e-5
        )
        assert method["corrupted"]["nll"] == pytest.approx(np.mean([one["nll"] for one in spoiled]))
        assert len({one["nll"] for one in spoiled}) > 9
    table = pq.read_table(f"{plan.run.predictions}/swa.corrupted.parquet")
    assert (len(table), "log_probs" in table.column_names) == (13 * 30, False)
    assert "strength of each corruption" in plan.run.root.read("report.html").decode()
    assert {"shift_ece", "corrupted_ece"} <= {
        point.metric for point in run_records(Report(plan, []), report)[1][0].points
    }
    print_report(report, {})
    assert "Under shift" in capsys.readouterr().out

    make_images(shifted, count=8, seed=1)
    grown = plan_here(tiny(images, tmp_path, *words))
    assert Report(grown, Graph(grown).calibrations).record() is None
    assert run_here(tiny(images, tmp_path, *words))[1]["methods"]["sgd"]["shift"]["n"] == 24


@pytest.mark.slow
def test_held_out_classes_are_scored_as_an_open_set(images, tmp_path):
    plan, report = run_here(tiny(images, tmp_path, "data.classes=cat,ant", "train.batch_size=8"))
    known, unknown = (predictions(plan.run.root, f"swa.{split}").confidence for split in ("test", "open"))
    figures = report["methods"]["swa"]["open"]
    assert (report["classes"], len(known), figures["n"]) == (["cat", "ant"], 20, 50)
    assert figures["auroc"] == pytest.approx(roc_auc_score(np.arange(70) < 20, np.r_[known, unknown]))
    assert figures["fpr_at_95"] == np.mean(unknown >= np.sort(known)[1])


@pytest.mark.slow
def test_clips_are_corrupted_and_distilled_too(tmp_path):
    words = *TINY_CLIPS, "train.epochs=4", "eval.corruptions=true", "eval.extra_methods=distilled"
    student = run_here(tiny(make_clips(tmp_path / "clips"), tmp_path, *words))[1]["methods"]["distilled"]
    assert student["corrupted"]["variants"][0]["nll"] == pytest.approx(student["test"]["nll"], abs=1e-5)
