"""What `evaluate`, `monitor` and `adapt` say, in words and as pages."""

from swacal_ray.errors import some
from swacal_ray.reporting.notes import describe_decisions
from swacal_ray.store import Json

_STATES = {"holds": "holds here", "broken": "is broken here", "unclear": "cannot be judged on so few examples"}
_MOVED = 0.05  # a change in a class's share that is worth a word


def evaluation_lines(figures: Json) -> list[str]:
    low, high = figures["intervals"]["accuracy"]
    lines = [
        f"{figures['method']} has {figures['accuracy']:.1%} accuracy ({low:.1%} to {high:.1%}) on {figures['n']:,} "
        f"examples, at a mean confidence of {figures['confidence']:.1%}."
    ]
    for one in figures["promises"]:
        bound = f"{'at most' if one['at_most'] else 'at least'} {100 * one['promised']:.3g}%"
        observed = f": it is {one['observed']:.1%} of {one['n']:,}" if one["n"] else ""
        lines.append(f"The promised {one['promise']} of {bound} {_STATES[one['state']]}{observed}.")
    if strangers := figures["unknown_classes"]:
        listed = [
            f"{one['class']} ({one['count']:,}"
            + ("" if one["unknown_share"] is None else f", of which it calls {one['unknown_share']:.0%} unknown")
            + ")"
            for one in strangers
        ]
        lines.append(f"The figures leave out classes that the model does not know: {some(listed)}.")
    return lines + figures["notes"]


def monitor_lines(findings: Json) -> list[str]:
    usual, estimate = findings["usual"], findings["estimated_accuracy"]
    outcome = "differ from" if findings["drifted"] else "cannot be told apart from"
    lines = [
        f"These {findings['n']:,} inputs {outcome} the model's {usual['n']:,} held-out examples "
        f"(p = {findings['p_value']:.2g}).",
        f"{findings['unknown_share']:.1%} are unknown, where at most {100 * usual['share']:.2g}% usually are.",
    ]
    if estimate is None:
        reason = "are too far from the held-out data" if findings["drifted"] else "or the held-out examples are too few"
        lines.append(f"The accuracy cannot be estimated: the inputs {reason}.")
    else:
        lines.append(f"The accuracy is about {estimate:.0%}, against {usual['accuracy']:.0%} on held-out data.")
    moved = sorted(findings["class_shares"], key=lambda one: -abs(one["now"] - one["usual"]))
    moved = [f"{c['class']} ({c['usual']:.0%} to {c['now']:.0%})" for c in moved if abs(c["now"] - c["usual"]) > _MOVED]
    if findings["drifted"]:
        lines += [f"The estimated shares have moved most for {some(moved, 3)}."] * bool(moved)
        lines.append("The model's guarantees may not hold. Label a few of the inputs, for swacal evaluate or adapt.")
    return lines + [f"{findings['unread']:,} file(s) could not be read."] * bool(findings["unread"])


def describe_adapted(report: Json) -> tuple[str, str]:
    """Its verdict, and its page."""
    return (verdict := _adapted_verdict(report)), _adapted_page(report | {"verdict": verdict})


def _adapted_verdict(report: Json) -> str:
    before, after = (report["methods"][name]["test"] for name in (report["reference"], report["selected"]))
    basis = "the test split" if "test" in report["splits"] else "the labels that also made the choice, cross-fitted"
    if report["selected"] == report["reference"]:
        outcome = (
            f"no correction was clearly better than {after['accuracy']:.1%} accuracy at an ECE of {after['ece']:.1%}"
        )
    else:
        outcome = (
            f"its accuracy goes from {before['accuracy']:.1%} to {after['accuracy']:.1%}, its NLL from "
            f"{before['nll']:.3f} to {after['nll']:.3f}, and its ECE from {before['ece']:.1%} to {after['ece']:.1%}"
        )
    return f"Selected {report['selected']} on {report['splits']['val']:,} labels: {outcome}. That is on {basis}."


def evaluation_page(name: str, figures: Json) -> str:
    return _split_page(f"{name} on new data", evaluation_lines(figures), figures, {figures["method"]: figures})


def _adapted_page(report: Json) -> str:
    lines = [report["verdict"], *describe_decisions(report["decisions"]), *report["data_notes"], *report["notes"]]
    rows = {name: row["test"] for name, row in report["methods"].items()}
    return _split_page(f"{report['name']}, adapted from {report['adapted_from']}", lines, report, rows)


def monitor_page(name: str, findings: Json) -> str:
    from swacal_ray.reporting.page import render  # Matplotlib is slow to import
    from swacal_ray.reporting.plots.drift import scores

    return render(
        "monitor.html", {"scores": scores(findings)}, name=name, lines=monitor_lines(findings), found=findings
    )


def _split_page(title: str, lines: list[str], report: Json, rows: dict[str, Json]) -> str:
    from swacal_ray.reporting.page import render
    from swacal_ray.reporting.plots.reliability import by_class, reliability
    from swacal_ray.reporting.views import rarest

    first, selected = next(iter(rows)), report.get("selected") or report["method"]
    plots = {"reliability": reliability({name: rows[name] for name in (first, selected)})}
    plots["classes"] = by_class(rarest(report))
    shown: Json = report | {"selected": selected, "slices": {}}
    return render("evaluation.html", plots, title=title, lines=lines, rows=rows, report=shown)
