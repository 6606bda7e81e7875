"""The verdict about shipping, thresholds, and what is said before training."""

import copy
import re

import numpy as np
import pytest

import swacal_ray
from support import CLASSES, make_images, plan_here, predictions, run_here, swacal, tiny
from swacal_ray.calibration.decisions import certify, decide
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.config.sections import Decide
from swacal_ray.metrics import Predictions, score
from swacal_ray.reporting.verdict import verdict


def simulated(count, seed, sharpness=3):
    generator = np.random.default_rng(seed)
    log_probs = (logits := sharpness * generator.normal(size=(count, 3))) - np.log(np.exp(logits).sum(1, keepdims=True))
    labels = (np.exp(log_probs).cumsum(1) < generator.random((count, 1))).sum(1)
    return Predictions([], labels, log_probs, np.arange(count))


def test_the_verdict_opens_with_the_accuracy_and_names_the_weakest_class_and_the_small_sets(finished):
    report = finished[1]
    test, weakest = (
        report["methods"][report["selected"]]["test"],
        min(report["by_class"], key=lambda row: row["recall"]),
    )
    opening = "{:.1%} of 30 test examples (95% interval {:.1%} to {:.1%})".format(
        test["accuracy"], *test["intervals"]["accuracy"]
    )
    assert report["verdict"].startswith(f"Selected {report['selected']}, which is right on {opening}")
    assert f"{weakest['class']} (it finds {weakest['found']} of 10)" in report["verdict"]
    assert all(words in report["verdict"] for words in ("too small to be sure", "not been tested on shifted data"))


@pytest.mark.parametrize(
    ("sharpness", "words"), [(0.001, "no better than chance"), (1, "only weakly"), (8, "ones well")]
)
def test_it_says_whether_confidence_tells_right_from_wrong(finished, sharpness, words):
    report = copy.deepcopy(finished[1])
    report["methods"][report["selected"]]["test"] = score(simulated(2000, 0, sharpness), 15)
    assert words in verdict(report)


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_it_says_what_shift_does_to_the_accuracy_and_to_the_decisions(images, tmp_path):
    swapped = make_images(tmp_path / "shift", CLASSES[::-1], count=20, seed=1)
    words = f"eval.shift_path={swapped}", "decide.min_confidence=0.5", "decide.coverage=0.8", "data.calib_fraction=0.2"
    report = run_here(tiny(images, tmp_path, *words, "swa.cycle_epochs=1"))[1]
    fallen, seen = report["methods"][report["selected"]]["shift"]["accuracy"], report["decisions"]["answer"]["shift"]
    assert (fallen < 0.5, f"its accuracy falls to {fallen:.1%}" in report["verdict"]) == (True, True)
    assert f"gets {seen['error']:.1%} of those wrong, and its sets hold the truth" in report["verdict"]


def test_a_tabulated_threshold_does_what_the_table_says_and_claims_no_guarantee(finished, images, tmp_path):
    run, row = finished[0].run.root, finished[1]["thresholds"][3]
    test = predictions(run, f"{finished[1]['selected']}.test")
    model = swacal_ray.load(run.url).deciding(min_confidence=row["threshold"])
    answered = model.predict([images / name for name in test.ids])["answered"].to_numpy(zero_copy_only=False)
    assert row["test"] == {"answered": answered.mean(), "error": (~test.correct[answered]).mean()}
    output = swacal("predict", run, images, "--out", tmp_path / "p.csv", "--min-confidence", 0.9)[1]
    assert ("with no guarantee" in output, "95% confidence" in output, "rests on" in output) == (True, False, False)


def test_a_refusal_names_a_rate_that_works_and_about_the_count_that_would():
    calib, val = (Evidence.of(simulated(300, seed, 5)) for seed in (0, 1))
    (reason,) = certify(Decide(max_error=0.005), calib, val, list(CLASSES))[1]
    lowest, count = re.search(r"now is ([\d.]+)%.* about ([\d,]+) examples", reason).groups()
    assert "answer" in certify(Decide(max_error=float(lowest) / 100), calib, val, list(CLASSES))[0]
    assert not certify(Decide(max_error=float(lowest) / 100 - 0.005), calib, val, list(CLASSES))[0]
    assert 598 < int(count.replace(",", "")) < 3000  # 598 faultless answers are the least
    hopeless = Evidence.of(simulated(3000, 0, 0.001))
    assert "would not help" in certify(Decide(max_error=0.005), hopeless, hopeless, list(CLASSES))[1][0]


def test_a_calib_that_is_too_small_is_said_before_training(images, tmp_path, capsys):
    plan_here(tiny(images, tmp_path, "decide.max_error=0.02", "decide.coverage=0.8"))
    said = capsys.readouterr().err
    assert ("at least 149 answers, and calib has 5" in said, "coverage" in said) == (True, False)


@pytest.mark.parametrize("has_probs", [True, False])
def test_several_positive_classes_are_flagged_together(has_probs):
    test, found = simulated(50_000, 1000), []
    for seed in range(60):
        calib = Evidence.of(simulated(1000, seed))
        calib = calib if has_probs else Evidence.from_table(calib.to_table().drop_columns("probs"))
        rules = certify(Decide(sensitivity=0.9, positive="cat, ant"), calib, calib, list(CLASSES))[0]
        assert (rules["flag"]["class"], rules["flag"]["examples"]) == ("ant or cat", (calib.labels != 1).sum())
        flagged = decide(rules, test.probs, test.confidence, None, list(CLASSES))["flag"]
        found.append(flagged[test.labels != 1].mean())
    assert np.quantile(found, 0.1) >= 0.9  # the guarantee may fail in one draw of twenty
    assert np.median(found) <= (0.93 if has_probs else 1)
