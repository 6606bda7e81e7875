"""The one sentence that says what a run found, and those that a sweep adds."""

from collections.abc import Iterator

from swacal_ray.methods.selection import merit
from swacal_ray.reporting.trials import leaders
from swacal_ray.store.folder import Json

REFERENCE = "sgd+temperature"
"""The rival to beat: it costs one forward pass, and no training beyond the usual."""

_FROM_BASELINE = ("sgd", "mc_dropout")


def verdict(report: Json) -> str:
    return " ".join([_of_run(report), *(_of_sweep(report) if "sweep" in report else [])])


def _of_sweep(report: Json) -> Iterator[str]:
    best, *others = leaders(report)
    close = sum(standing(result.figures["behind_best"]) == "unclear" for result in others)
    noise = f", and {close or 'none'} of the {len(others)} other(s) came within noise of it" if others else ""
    yield f"On validation data {best.setting} was best{noise}."
    if failed := len(report["sweep"]["failed"]):
        yield f"{failed} trial(s) failed."
    for error in report["sweep"]["failed_baselines"]:
        yield f"An SGD baseline failed. {error}"
    if unfinished := report["sweep"]["unfinished"]:
        yield f"The deadline left {unfinished} trial(s) unfinished; the same command goes on with them."


def _of_run(report: Json) -> str:
    name, methods = report["selected"], report["methods"]
    test = methods[name]["test"]
    opening = f"Selected {name} ({test['accuracy']:.1%} test accuracy, ECE {test['ece']:.1%})"
    if REFERENCE not in methods:
        return f"{opening}; this is one seed's result, and there is no SGD baseline to compare it with."
    if name.partition("+")[0] not in _FROM_BASELINE:
        return f"{opening}: on this one seed its test NLL {_comparison(methods[name])}."
    rival = best_averaging(report)
    if methods[rival]["forward_passes"] > report["settings"]["eval.max_forward_passes"]:
        return f"{opening}: none of sweep.methods fits eval.max_forward_passes, so on this one seed none competed."
    return (
        f"{opening}: averaging lost on validation data, and on this one seed the test NLL of its best method, "
        f"{rival}, {_comparison(methods[rival])}."
    )


def best_averaging(report: Json) -> str:
    """The best on validation data among the competing methods that use the snapshots."""
    methods, budget = report["methods"], report["settings"]["eval.max_forward_passes"]
    competing = report["sweep"]["methods"] if "sweep" in report else methods.keys() - _FROM_BASELINE
    names = [name for name in methods if name.partition("+")[0] in competing]
    return min(names, key=lambda name: merit(methods[name]["forward_passes"], methods[name]["cv_nll"], budget))


def describe_decisions(decisions: Json) -> list[str]:
    lines = []
    if rule := decisions.get("answer"):
        lines.append(
            f"Answer at a confidence of {rule['threshold']:.6g} or more: with 95% confidence, errors then stay under "
            f"{100 * rule['max_error']:g}%. That answers {rule['answered']:.1%} of calib"
        )
        if (test := rule.get("test")) and test["error"] is not None:
            lines[-1] += f", and {test['answered']:.1%} of the test split, where {test['error']:.1%} are wrong"
    if rule := decisions.get("set"):
        lines.append(
            f"Sets of the top class and all with a probability of {rule['threshold']:.6g} or more hold the truth at "
            f"least {100 * rule['coverage']:g}% of the time"
        )
        if test := rule.get("test"):
            lines[-1] += f"; on the test split {test['coverage']:.1%}, with {test['size']:.2f} classes on average"
    if any(rule and rule["grouped"] for rule in decisions.values()):
        lines.append("The guarantee counts each group once: it is for one example from a new group")
    return [f"{line}." for line in lines]


def signed(value: float) -> str:
    return f"{value:+.4f}".replace("-", "−")


def standing(difference: Json | None) -> str:
    """`better` or `worse` where the interval of a paired difference excludes 0, else `unclear`."""
    low, high = (difference or {}).get("interval") or (0, 0)
    return "better" if high < 0 else "worse" if low > 0 else "unclear"


def _comparison(method: Json) -> str:
    difference = method["nll_difference"]
    words = {"better": "beats", "worse": "is worse than", "unclear": "cannot be told apart from"}[standing(difference)]
    interval = "too few examples for an interval"
    if difference["interval"]:
        interval = "95% interval {} to {}".format(*map(signed, difference["interval"]))
    return f"{words} that of {REFERENCE} ({signed(difference['mean'])}, {interval})"
