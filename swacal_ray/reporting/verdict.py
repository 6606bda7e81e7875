"""The few sentences that say what a run found."""

from collections.abc import Iterator

from swacal_ray.errors import some
from swacal_ray.methods.selection import REFERENCE, merit
from swacal_ray.reporting.trials import leaders
from swacal_ray.store.folder import Json

_WITHOUT_SNAPSHOTS = ("sgd", "mc_dropout", "deep_ensemble")


def verdict(report: Json) -> str:
    sweep = _of_sweep(report) if "sweep" in report else []
    return " ".join([_of_run(report), *_of_classes(report), *_of_confidence(report), *sweep])


def _of_classes(report: Json) -> Iterator[str]:
    missed = sorted((row for row in report["by_class"] if 2 * row["found"] < row["count"]), key=lambda r: r["recall"])
    if missed:
        counts = [f"{row['class']} (it finds {row['found']:,} of {row['count']:,})" for row in missed]
        yield f"It misses most examples of {some(counts, 3)}."
        blind = report["prevalence_only"]["accuracy"]
        if blind > 0.5:
            yield f"Always giving the commonest class has {blind:.1%} accuracy."


def _of_confidence(report: Json) -> Iterator[str]:
    method, methods = report["selected"].partition("+")[0], report["methods"]
    if learned := methods.get(f"{method}+confidence"):
        ours, softmax = learned["test"]["auroc"], methods[f"{method}+temperature"]["test"]["auroc"]
        outcome = "beat" if learned["beats_softmax"] else "did not beat"
        areas = (
            f"; their test AUROCs for telling right from wrong are {ours:.3f} and {softmax:.3f}"
            if ours and softmax
            else ""
        )
        yield f"The learned confidence {outcome} the softmax on validation data{areas}."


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
    if "swa" not in methods:
        gain = f"from {methods['sgd']['test']['nll']:.4f} to {test['nll']:.4f}"
        change = "no calibration gained on validation data" if name == "sgd" else f"its test NLL goes {gain}"
        return f"{opening}: {change}. Without training data there is no averaging to compare."
    if name.startswith("deep_ensemble") or name.partition("+")[0] not in _WITHOUT_SNAPSHOTS:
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
    competing = report["sweep"]["methods"] if "sweep" in report else methods.keys() - _WITHOUT_SNAPSHOTS
    names = [name for name in methods if name.partition("+")[0] in competing]
    return min(names, key=lambda name: merit(methods[name]["forward_passes"], methods[name]["cv_nll"], budget))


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
