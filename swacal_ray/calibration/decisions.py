"""Decisions: when to answer, which classes to keep in play, and when to raise a flag."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swacal_ray.calibration.alternatives import other_error_rates
from swacal_ray.calibration.guarantees import (
    Evidence,
    UnsupportedError,
    answer_threshold,
    class_thresholds,
    prediction_sets,
    sensitivity_threshold,
    set_threshold,
)
from swacal_ray.config.sections import Decide
from swacal_ray.errors import InputError, some
from swacal_ray.metrics import Ints, Predictions

Rules = dict[str, dict[str, Any]]
"""The rule for each of `answer`, `set` and `flag` that there is one for. A certified one counts its `examples`."""
_ANSWERED = (1, 0.95, 0.9, 0.8, 0.7, 0.5, 0.3, 0.1)


def certify(
    wanted: Decide, calib: Evidence, val: Evidence, classes: list[str], advise: bool = True
) -> tuple[Rules, list[str]]:
    """The rules, and the reason for each that was asked for and that `calib` cannot support."""
    rules: Rules = {}
    reasons = []

    def attempt(name: str, rule: Callable[..., dict[str, Any]], *arguments: Any) -> None:
        try:
            rules[name] = rule(calib, *arguments)
        except UnsupportedError as reason:
            others = other_error_rates(calib, *arguments) if name == "answer" and advise else []
            reasons.append(" ".join([str(reason), *others]))

    if wanted.max_error:
        attempt("answer", answer_threshold, val, wanted.max_error)
    elif wanted.min_confidence is not None:
        rules["answer"] = {"threshold": wanted.min_confidence}
    if wanted.coverage and wanted.by_class:
        attempt("set", class_thresholds, wanted.coverage, classes)
    elif wanted.coverage:
        attempt("set", set_threshold, wanted.coverage)
    if wanted.sensitivity:
        attempt(
            "flag", sensitivity_threshold, wanted.sensitivity, classes, *positive_classes(wanted, classes, val.labels)
        )
    return with_counts(rules, calib, classes), reasons


def foreseen(wanted: Decide, labels: Ints, units: Ints, val_labels: Ints, classes: list[str]) -> list[str]:
    """Why even a faultless model could not get what is wanted, from a `calib` split of these labels and units."""

    def faultless(labels: Ints, units: Ints) -> Evidence:
        ones = np.ones(len(labels))
        return Evidence(ones, ones > 0, ones, labels, units, ones < 0)

    return certify(wanted, faultless(labels, units), faultless(val_labels, np.arange(len(val_labels))), classes, False)[
        1
    ]


def wanted_by(rules: Rules) -> dict[str, Any]:
    """The settings that ask for those rules."""
    answer, sets, flag = (rules.get(name, {}) for name in ("answer", "set", "flag"))
    wanted = {"max_error": answer.get("max_error"), "coverage": sets.get("coverage"), "by_class": "always" in sets}
    wanted |= {"sensitivity": flag.get("sensitivity"), "positive": flag.get("classes", flag.get("class"))}
    wanted["min_confidence"] = None if "max_error" in answer else answer.get("threshold")
    return {f"decide.{name}": value for name, value in wanted.items()}


def with_counts(rules: Rules, calib: Evidence, classes: list[str]) -> Rules:
    """Each certified rule with the number of independent examples that it rests on."""
    counts = {name: len(calib.independent(*flagged_by(rule, classes)).labels) for name, rule in rules.items()}
    return {name: rule | {"examples": counts[name]} if "grouped" in rule else rule for name, rule in rules.items()}


def flagged_by(rule: dict[str, Any], classes: list[str]) -> list[int]:
    return [classes.index(name) for name in rule.get("classes") or [rule.get("class")] if name is not None]


def positive_classes(wanted: Decide, classes: list[str], val_labels: Ints) -> list[int]:
    """Those that a sensitivity is about: the ones that are named, or else the clearly rarer of two."""
    counts = np.bincount(val_labels, minlength=len(classes))
    if not wanted.positive and len(classes) == 2 and 2 * counts.min() < counts.max():
        return [int(counts.argmin())]
    given = wanted.positive if isinstance(wanted.positive, tuple) else [wanted.positive or ""]
    given = [unicodedata.normalize("NFC", word) for word in given]
    names = {name.strip() for word in given for name in ([word] if word in classes else word.strip("[]").split(","))}
    if not names or not names < set(classes):
        raise InputError(
            f"A sensitivity needs its class, as decide.positive or --positive: one of {some(classes, 10)}, or several "
            "with commas between them, but not all."
        )
    return sorted(map(classes.index, names))


def decide(rules: Rules, probs: Any, confidence: Any, unknown: Any, classes: list[str]) -> dict[str, Any]:
    """What each rule makes of each example: (n,), or (n, classes) for `set`. For arrays, or for tensors to export."""
    outcomes = {}
    if rule := rules.get("answer"):
        is_sure = confidence >= rule["threshold"]
        outcomes["answer"] = is_sure if unknown is None else is_sure & ~unknown
    if rule := rules.get("set"):
        outcomes["set"] = prediction_sets(probs, rule["threshold"])
    if rule := rules.get("flag"):
        outcomes["flag"] = sum(probs[:, label] for label in flagged_by(rule, classes)) >= rule["threshold"]
    return outcomes


def with_outcomes(rules: Rules, test: Predictions, classes: list[str], split: str = "test") -> Rules:
    """The rules, each with how it fares on a split."""
    outcomes, results = decide(rules, test.probs, test.confidence, test.unknown, classes), {}
    if (answered := outcomes.get("answer")) is not None:
        results["answer"] = {"answered": _share(answered), "error": _share(~test.correct[answered])}
    if (sets := outcomes.get("set")) is not None:
        covered = sets[np.arange(len(sets)), test.labels]
        least = min(float(covered[test.labels == label].mean()) for label in np.unique(test.labels))
        results["set"] = {"coverage": _share(covered), "least_coverage": least, "size": float(sets.sum(axis=1).mean())}
    if (flagged := outcomes.get("flag")) is not None:
        positive = np.isin(test.labels, flagged_by(rules["flag"], classes))
        results["flag"] = {
            "positives": int(positive.sum()),
            "sensitivity": _share(flagged[positive]),
            "specificity": _share(~flagged[~positive]),
            "precision": _share(positive[flagged]),
        }
    return {name: rule | {split: results[name]} for name, rule in rules.items()}


def threshold_table(splits: dict[str, Predictions]) -> list[dict[str, Any]]:
    """What some plain thresholds would do on each split. They are round numbers that spread over those of `val`."""
    quantiles = np.quantile(splits["val"].confidence, 1 - np.array(_ANSWERED[1:]))
    rows = [{"threshold": t} for t in sorted({0.0, *(round(1 - float(f"{1 - q:.2g}"), 12) for q in quantiles)})]
    for row in rows:
        for name, predictions in splits.items():
            row[name] = with_outcomes({"answer": row}, predictions, [], name)["answer"][name]
    return rows


def _share(events: NDArray[np.bool_]) -> float | None:
    return float(events.mean()) if len(events) else None
