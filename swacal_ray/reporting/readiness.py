"""The part of the verdict that decides whether to ship: how good the model is, and what it may be trusted for."""

import math
from collections.abc import Iterator

from swacal_ray.errors import some
from swacal_ray.metrics.intervals import Z
from swacal_ray.store import Json

_FEW = 10  # examples of a class, or errors, that say little
_WIDE = 0.05  # an interval's reach, in accuracy
_SMALL_VAL = 100
_SLIGHT = 0.02  # of ECE, beyond what chance gives
_GOOD_AUROC = 0.8


def readiness(report: Json) -> Iterator[str]:
    row = report["methods"][report["selected"]]
    test, (low, high) = row["test"], row["test"]["intervals"]["accuracy"]
    yield (
        f"Selected {report['selected']}, which is right on {test['accuracy']:.1%} of {test['n']:,} test examples "
        f"(95% interval {low:.1%} to {high:.1%})."
    )
    yield from _of_classes(report)
    yield from _of_confidence(test)
    yield from _of_shift(report, row)
    yield _of_sizes(report, (high - low) / 2)


def _of_classes(report: Json) -> Iterator[str]:
    tested = sorted((row for row in report["by_class"] if row["count"]), key=lambda row: row["recall"])
    counts = {row["class"]: f"{row['class']} (it finds {row['found']:,} of {row['count']:,})" for row in tested}
    if missed := [counts[row["class"]] for row in tested if 2 * row["found"] < row["count"]]:
        yield f"It misses most examples of {some(missed, 3)}."
        if (blind := report["prevalence_only"]["accuracy"]) > 0.5:
            yield f"Always giving the commonest class has {blind:.1%} accuracy."
    elif tested[0]["recall"] < 1:
        yield f"Its weakest class is {counts[tested[0]['class']]}."


def _of_confidence(test: Json) -> Iterator[str]:
    excess = test["ece"] - test["floors"]["ece"]["p95"]
    fit = "matches" if excess <= 0 else "does not quite match" if excess < _SLIGHT else "does not match"
    calibration = f"Its confidence {fit} its accuracy (ECE {test['ece']:.1%})"
    right, auroc = round(test["accuracy"] * test["n"]), test["auroc"]
    if auroc is None or test["n"] - right < _FEW / 2:
        yield f"{calibration}; there are too few errors to say whether it tells right answers from wrong ones."
        return
    noise = Z * math.sqrt((test["n"] + 1) / (12 * right * (test["n"] - right)))  # of Mann and Whitney's test
    how = "no better than chance" if auroc < 0.5 + noise else "only weakly" if auroc < _GOOD_AUROC else "well"
    yield f"{calibration}, and tells right answers from wrong ones {how} (AUROC {auroc:.2f})."


def _of_shift(report: Json, row: Json) -> Iterator[str]:
    for part, where in (("shift", "On the shifted set"), ("corrupted", "Under corruptions")):
        if away := row.get(part):
            change = "falls" if away["accuracy"] < row["test"]["accuracy"] else "goes"
            sure = f"at a mean confidence of {away['confidence']:.1%}"
            yield f"{where} its accuracy {change} to {away['accuracy']:.1%}, {sure}."
    if "shift" not in row and "corrupted" not in row:
        yield "It has not been tested on shifted data (eval.shift_path)."
    outcomes = [_of_decision(name, rule) for name, rule in report["decisions"].items() if "shift" in rule]
    if outcomes := list(filter(None, outcomes)):
        yield f"On the shifted set {', and '.join(outcomes)}."


def _of_decision(name: str, rule: Json) -> str:
    seen = rule["shift"]
    if name == "set":
        return f"its sets hold the truth {seen['coverage']:.1%} of the time, where {rule['coverage']:.1%} is promised"
    if name == "flag":
        found = seen["sensitivity"]
        return (
            ""
            if found is None
            else f"it flags {found:.1%} of {rule['class']}, where {rule['sensitivity']:.1%} is promised"
        )
    if seen["error"] is None:
        return "it answers nothing"
    promise = f", where at most {rule['max_error']:.1%} is promised" if "max_error" in rule else ""
    return f"it answers {seen['answered']:.1%} and gets {seen['error']:.1%} of those wrong{promise}"


def _of_sizes(report: Json, reach: float) -> str:
    rare = [row["class"] for row in report["by_class"] if row["count"] < _FEW]
    chosen_on = report["splits"]["val"] + report["cross_fitted"]
    lacks = [f"the accuracy is known only to {100 * reach:.0f} points either way"] * (reach > _WIDE)
    lacks += [f"the test split has fewer than {_FEW} examples of {some(rare, 3)}"] * bool(rare)
    lacks += [f"the method was chosen on only {chosen_on:,} examples"] * (chosen_on < _SMALL_VAL)
    if not lacks:
        return "The held-out sets are large enough to tell."
    return f"The held-out sets are too small to be sure: {', and '.join(lacks)}."
