"""Rare classes, groups and slices."""

import copy
import shutil

import numpy as np
import pytest

from support import evaluated, plan_here, prepare, run_here, tiny
from swacal_ray.calibration import Calibrator
from swacal_ray.calibration.fitted import fit_calibrator
from swacal_ray.data.slices import slices
from swacal_ray.errors import InputError
from swacal_ray.metrics import Predictions, nll_difference, score
from swacal_ray.metrics.classes import by_class, prevalence_only
from swacal_ray.reporting.page import render_page
from swacal_ray.reporting.verdict import verdict


def two_classes(sick_probability, labels):
    probs = np.column_stack([1 - np.array(sick_probability), sick_probability])
    return Predictions([""] * len(labels), np.array(labels), np.log(probs), np.arange(len(labels)))


def test_the_figures_of_a_class_equal_arithmetic_by_hand():
    _, sick = by_class(two_classes([0.9, 0.6, 0.4, 0.3, 0.1], [1, 0, 1, 0, 0]), ["healthy", "sick"], bins=1)
    figures = [sick[name] for name in ("count", "recall", "precision", "auroc", "auprc", "ece")]
    assert figures == pytest.approx([2, 1 / 2, 1 / 2, 5 / 6, (1 + 2 / 3) / 2, 0.46 - 0.4])


def test_the_verdict_says_that_always_healthy_misses_the_sick(finished):
    report, labels = copy.deepcopy(finished[1]), [1] * 20 + [0] * 980
    assert "misses" not in verdict(report)
    blind = two_classes([0.02] * 1000, labels)
    scores = report["methods"][report["selected"]]["test"] = score(blind, 15)
    assert (scores["accuracy"], scores["ece"], scores["balanced_accuracy"]) == pytest.approx((0.98, 0, 0.5))
    report["by_class"] = by_class(blind, ["healthy", "$\\sick$ 猫"], 15)
    report["prevalence_only"] = prevalence_only(blind, np.array(labels), 15)
    assert (
        "misses most examples of $\\sick$ 猫 (it finds 0 of 20). Always giving the commonest class has 98.0%"
        in verdict(report)
    )
    assert '<td class="worse">0.0%' in render_page(report)


def test_five_copies_in_a_group_narrow_no_interval():
    generator = np.random.default_rng(0)
    chance = generator.beta(0.5, 2, 300)
    once = two_classes(chance, (generator.random(300) < chance**1.5).astype(int))
    other = two_classes(chance**1.2, once.labels)

    def intervals(rows):
        ours = once.take(rows)
        found = [*score(ours, 15)["intervals"].values(), nll_difference(ours, other.take(rows))["interval"]]
        return found + [row["recall_interval"] for row in by_class(ours, ["a", "b"], 15)]

    np.testing.assert_allclose(intervals(np.arange(300).repeat(5)), intervals(np.arange(300)), atol=1e-9)


class ByHeart(Calibrator):
    """Favours the label of the nearest example that it has seen."""

    def fit(self, outputs, labels):
        return {"seen": outputs.logits, "labels": labels}

    def apply(self, state, outputs):
        nearest = (outputs.logits[:, None] - state["seen"]).norm(dim=2).argmin(1)
        return outputs.logits.scatter_add(
            1, state["labels"][nearest, None], 2 * outputs.logits.new_ones(len(nearest), 1)
        )


def test_five_copies_in_a_group_do_not_let_a_calibration_see_its_own_test():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(40, 20))
    log_probs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    labels = generator.multinomial(1, np.exp(log_probs)).argmax(1)
    grouped = Predictions([], labels, log_probs, np.arange(40)).take(np.arange(40).repeat(5))
    blind = Predictions([], grouped.labels, grouped.log_probs, np.arange(200))
    honest, leaky = (fit_calibrator(ByHeart(), evaluated(val))[1].nll.mean() for val in (grouped, blind))
    assert leaky < grouped.nll.mean() < honest


def test_five_copies_in_a_group_stay_in_one_split(images, tmp_path):
    lines = ["path,label,group"]
    for file in sorted(images.glob("*/0[0-2]*.png")):
        for number in range(5):  # bytes after a PNG's end make each copy another file
            (tmp_path / f"{len(lines)}.png").write_bytes(file.read_bytes() + bytes(number))
            lines.append(f"{len(lines)}.png,{file.parent.name},{file.parent.name}/{file.stem}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    splits = prepare(
        tiny(tmp_path, tmp_path, f"data.manifest={tmp_path}/labels.csv", "confidence.kind=separate")
    ).splits
    assert len(splits) == 5
    assert all(set(np.unique(split.extra["group"], return_counts=True)[1]) == {5} for split in splits.values())


def test_slices_merge_spellings_and_refuse_what_is_no_category():
    rows = slices({"Scan Site": ["North", "", "north ", "South"]}, "scan_site")
    assert {value: among.tolist() for value, among in rows.items()} == {"(blank)": [1], "North": [0, 2], "South": [3]}
    with pytest.raises(InputError, match=r"names no column\. The manifest's further columns: Site"):
        slices({"Site": []}, "scanner")
    with pytest.raises(InputError, match="has 101 values"):
        slices({"age": list(map(str, range(101)))}, "age")


def test_a_sensitivity_without_its_class_is_refused_before_training(images, tmp_path):
    with pytest.raises(InputError, match=r"needs its class.*ant, bee, cat"):
        plan_here(tiny(images, tmp_path, "decide.sensitivity=0.9"))


@pytest.mark.slow
def test_further_columns_reach_the_predictions_and_editing_them_trains_nothing(finished, images, tmp_path, updates):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    for site in ("here", "there"):
        rows = [f"{f.parent.name}/{f.name},{f.parent.name},{site}{int(f.stem) % 2},0.5" for f in images.glob("*/*")]
        (tmp_path / "labels.csv").write_text("\n".join(["path,label,site,confidence", *rows]))
        plan, report = run_here(tiny(images, tmp_path, f"data.manifest={tmp_path}/labels.csv", "eval.slice_by=site"))
    table = plan.run.predictions.read_table(f"{report['selected']}.test.parquet").to_pydict()
    assert (updates, set(table["manifest_confidence"])) == ([], {"0.5"})
    right = np.argmax(table["log_probs"], axis=1) == table["label"]
    assert report["slices"]["site"]["there1"]["accuracy"] == right[np.array(table["site"]) == "there1"].mean()
