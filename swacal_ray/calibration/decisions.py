"""Decisions: when to answer, which classes to keep in play, and when to raise a flag."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from swacal_ray.metrics import Floats, Ints, Predictions

Rules = dict[str, dict[str, Any]]
"""The certified rule for each of `answer`, `set` and `flag` that there is one for."""


def certify(wanted: Decide, calib: Evidence, val: Evidence, classes: list[str]) -> tuple[Rules, list[str]]:
    """The rules, and the reason for each that was asked for and that `calib` cannot support."""
    rules: Rules = {}
    reasons = []

    def attempt(name: str, rule: Callable[..., dict[str, Any]], *arguments: object) -> None:
        try:
            rules[name] = rule(calib, *arguments)
        except UnsupportedError as reason:
            reasons.append(str(reason))

    if wanted.max_error:
        attempt("answer", answer_threshold, val, wanted.max_error)
    if wanted.coverage and wanted.by_class:
        attempt("set", class_thresholds, wanted.coverage, classes)
    elif wanted.coverage:
        attempt("set", set_threshold, wanted.coverage)
    if wanted.sensitivity:
        attempt("flag", sensitivity_threshold, wanted.sensitivity, classes, positive_class(wanted, classes, val.labels))
    return with_counts(rules, calib, classes), reasons


def wanted_by(rules: Rules) -> dict[str, Any]:
    """The settings that ask for those rules."""
    answer, sets, flag = (rules.get(name, {}) for name in ("answer", "set", "flag"))
    wanted = {"max_error": answer.get("max_error"), "coverage": sets.get("coverage"), "by_class": "always" in sets}
    wanted |= {"sensitivity": flag.get("sensitivity"), "positive": flag.get("class")}
    return {f"decide.{name}": value for name, value in wanted.items()}


def with_counts(rules: Rules, calib: Evidence, classes: list[str]) -> Rules:
    """Each rule with the number of independent examples that it rests on."""
    labels = {name: classes.index(rule["class"]) if "class" in rule else None for name, rule in rules.items()}
    return {name: rule | {"examples": len(calib.independent(labels[name]).labels)} for name, rule in rules.items()}


def positive_class(wanted: Decide, classes: list[str], val_labels: Ints) -> int:
    """The class that a sensitivity is about: the one that is named, or else the clearly rarer of two."""
    counts = np.bincount(val_labels, minlength=len(classes))
    if not wanted.positive and len(classes) == 2 and 2 * counts.min() < counts.max():
        return int(counts.argmin())
    if (name := unicodedata.normalize("NFC", wanted.positive or "")) not in classes:
        raise InputError(
            f"A sensitivity needs its class, as decide.positive or --positive: one of {some(classes, 10)}."
        )
    return classes.index(name)


def decide(
    rules: Rules, probs: Floats, confidence: Floats, unknown: NDArray[np.bool_] | None, classes: list[str]
) -> dict[str, NDArray[np.bool_]]:
    """What each rule makes of each example: (n,), or (n, classes) for `set`."""
    outcomes = {}
    if rule := rules.get("answer"):
        outcomes["answer"] = (confidence >= rule["threshold"]) & (True if unknown is None else ~unknown)
    if rule := rules.get("set"):
        outcomes["set"] = prediction_sets(probs, rule["threshold"])
    if rule := rules.get("flag"):
        outcomes["flag"] = probs[:, classes.index(rule["class"])] >= rule["threshold"]
    return outcomes


def with_outcomes(rules: Rules, test: Predictions, classes: list[str]) -> Rules:
    """The rules, each with how it fares on the test split."""
    outcomes, results = decide(rules, test.probs, test.confidence, test.unknown, classes), {}
    if (answered := outcomes.get("answer")) is not None:
        results["answer"] = {"answered": _share(answered), "error": _share(~test.correct[answered])}
    if (sets := outcomes.get("set")) is not None:
        covered = sets[np.arange(len(sets)), test.labels]
        least = min(float(covered[test.labels == label].mean()) for label in np.unique(test.labels))
        results["set"] = {"coverage": _share(covered), "least_coverage": least, "size": float(sets.sum(axis=1).mean())}
    if (flagged := outcomes.get("flag")) is not None:
        positive = test.labels == classes.index(rules["flag"]["class"])
        results["flag"] = {
            "positives": int(positive.sum()),
            "sensitivity": _share(flagged[positive]),
            "specificity": _share(~flagged[~positive]),
            "precision": _share(positive[flagged]),
        }
    return {name: rule | {"test": results[name]} for name, rule in rules.items()}


def _share(events: NDArray[np.bool_]) -> float | None:
    return float(events.mean()) if len(events) else None
