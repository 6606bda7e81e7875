"""The few sentences that say what a run found."""

from collections.abc import Iterator

from swacal_ray.errors import some
from swacal_ray.reporting.readiness import readiness
from swacal_ray.reporting.trials import leaders
from swacal_ray.run.selection import merit
from swacal_ray.store import Json


def verdict(report: Json) -> str:
    """First whether to ship it, and then how it was chosen."""
    sweep = _of_sweep(report) if "sweep" in report else []
    return " ".join(
        [*readiness(report), _of_averaging(report), *_of_calibrations(report), *_of_confidence(report), *sweep]
    )


def _of_calibrations(report: Json) -> Iterator[str]:
    methods, prefix = report["methods"], report["selected"].partition("+")[0] + "+"
    for name, row in ((name, row) for name, row in methods.items() if name.startswith(prefix) and "gives_up" in row):
        yield f"{name} did not compete, as it could give up {some(row['gives_up'], 3)}."


def _of_confidence(report: Json) -> Iterator[str]:
    methods, prefix = report["methods"], report["selected"].partition("+")[0] + "+"
    for name, row in ((name, row) for name, row in methods.items() if name.startswith(prefix) and "softmax" in row):
        ours, softmax = row["test"]["auroc"], methods[row["softmax"]]["test"]["auroc"]
        outcome = f"{'beat' if row['beats_softmax'] else 'did not beat'} the softmax on validation data"
        if ours and softmax:
            outcome += f"; their test AUROCs for telling right from wrong are {ours:.3f} and {softmax:.3f}"
        yield f"The learned {name.removeprefix(prefix)} {outcome}."


def _of_sweep(report: Json) -> Iterator[str]:
    best, *others = leaders(report)
    close = sum(standing(result.figures["behind_best"]) == "unclear" for result in others)
    noise = f", and {close or 'none'} of the {len(others)} other(s) came within noise of it" if others else ""
    yield f"On validation data {best.setting} was best{noise}."
    stopped = len(report["sweep"].get("stopped", ()))
    if (tried := 1 + len(others) + stopped) > 1:
        yield f"The best of {tried} has a flattered validation NLL, while its test figures had no part in the choice."
    if stopped:
        yield f"{stopped} of the {tried} trials were stopped early."
    if failed := len(report["sweep"]["failed"]):
        yield f"{failed} trial(s) failed."
    for error in report["sweep"]["failed_baselines"]:
        yield f"An SGD baseline failed. {error}"
    if unfinished := report["sweep"]["unfinished"]:
        yield f"The deadline left {unfinished} trial(s) unfinished; the same command goes on with them."


def _of_averaging(report: Json) -> str:
    name, methods = report["selected"], report["methods"]
    if not (reference := report["reference"]):
        return "This is one seed's result, and there is no SGD baseline to compare it with."
    plain, rival = reference.partition("+")[0], best_averaging(report)
    if not rival:
        gain = f"from {methods[plain]['test']['nll']:.4f} to {methods[name]['test']['nll']:.4f}"
        change = "No calibration gained on validation data" if name == plain else f"Its test NLL goes {gain}"
        return f"{change}. Without training data there is no averaging to compare."
    if methods[name]["blueprint"]["members"] != methods[plain]["blueprint"]["members"]:  # it is not the baseline
        return f"As to the method, on this one seed its test NLL {_comparison(methods[name], reference)}."
    if methods[rival]["forward_passes"] > report["settings"]["eval.max_forward_passes"]:
        return "None of sweep.methods fits eval.max_forward_passes, so on this one seed none competed."
    return (
        "As to the method, averaging lost on validation data, and on this one seed the test NLL of its best method, "
        f"{rival}, {_comparison(methods[rival], reference)}."
    )


def best_averaging(report: Json) -> str | None:
    """The best on validation data among the competing methods that use the snapshots."""
    rows, budget, swept = report["methods"], report["settings"]["eval.max_forward_passes"], report.get("sweep")
    names = [n for n, row in rows.items() if row["averages"] and (not swept or n.partition("+")[0] in swept["methods"])]
    names = [name for name in names if "gives_up" not in rows[name]]
    return min(names, key=lambda name: merit(rows[name]["forward_passes"], rows[name]["cv_nll"], budget), default=None)


def signed(value: float) -> str:
    return f"{value:+.4f}".replace("-", "−")


def standing(difference: Json | None) -> str:
    """`better` or `worse` where the interval of a paired difference excludes 0, else `unclear`."""
    low, high = (difference or {}).get("interval") or (0, 0)
    return "better" if high < 0 else "worse" if low > 0 else "unclear"


def _comparison(method: Json, reference: str) -> str:
    difference = method["nll_difference"]
    words = {"better": "beats", "worse": "is worse than", "unclear": "cannot be told apart from"}[standing(difference)]
    interval = "too few examples for an interval"
    if difference["interval"]:
        interval = "95% interval {} to {}".format(*map(signed, difference["interval"]))
    return f"{words} that of {reference} ({signed(difference['mean'])}, {interval})"
