"""The table and the verdict with which a run ends."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from swacal_ray.errors import some
from swacal_ray.redact import redact
from swacal_ray.reporting.notes import (
    describe_decisions,
    describe_next,
    describe_speed,
    describe_suspects,
    describe_unknown,
)
from swacal_ray.reporting.trials import leaders
from swacal_ray.reporting.verdict import signed, standing
from swacal_ray.reporting.views import best_of_each, has_rare_classes, rarest
from swacal_ray.store import Json
from swacal_ray.sweeps.space import label

_ROOM_FOR_INTERVALS = 104
_AWAY = [("shift", "accuracy", "shift\naccuracy"), ("shift", "ece", "shift\nECE")]
_AWAY += [("corrupted", "accuracy", "corrupted\naccuracy"), ("corrupted", "ece", "corrupted\nECE")]
_AWAY += [("open", "auroc", "open set\nAUROC")]
_MEASURES = {"accuracy": "Accuracy", "confidence": "Mean confidence", "nll": "NLL", "brier": "Brier score"}
_MEASURES |= {"ece": "ECE", "ece_equal_mass": "Equal-mass ECE", "ece_class_wise": "Class-wise ECE"}
_MEASURES |= {"rmsce": "RMSCE", "rmsce_debiased": "Debiased RMSCE", "mce": "MCE"}
_MEASURES |= {"aurc": "AURC", "auroc": "AUROC, right or wrong"}


def console() -> Console:
    """Standard output, on which a user's text is never markup, and which is wide when it is a log."""
    output = Console(highlight=False, markup=False, emoji=False)
    if not output.is_terminal:
        output.width = 160
    return output


def table(first: str, *others: str) -> Table:
    result = Table(first, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False, show_edge=False)
    for heading in others:
        result.add_column(heading, justify="right")
    return result


def print_report(report: Json, places: Mapping[str, str]) -> None:
    """`places` says where to look next."""
    output, methods = console(), report["methods"]
    lines = [*describe_decisions(report["decisions"]), *describe_unknown(report["unknown"]), *report["notes"]]
    output.print()
    print_lines(
        [report["verdict"], *lines, *describe_suspects(report["label_issues"]), *describe_next(places.get("Model"))]
    )
    if "sweep" in report:
        output.print("", _trials(report), f"\nEvery method at {label(report['sweep']['winner'])}:", sep="\n")
    compared, wide = bool(report["reference"]), output.width >= _ROOM_FOR_INTERVALS
    last = ["ΔNLL (95% interval)" if wide else "ΔNLL"] if compared else []
    part = "Test split" if "test" in report["splits"] else "Cross-fitted"
    count = methods[report["selected"]]["test"]["n"]
    rows = table(f"  {part}, n = {count:,}", "passes", "accuracy", "conf.", "NLL", "ECE", *last)
    for name, method in methods.items():
        test, selected = method["test"], name == report["selected"]
        cells = [f"{test['accuracy']:.1%}", f"{test['confidence']:.1%}", f"{test['nll']:.3f}", f"{test['ece']:.1%}"]
        if compared:
            cells.append("reference" if name == report["reference"] else difference(method["nll_difference"], wide))
        rows.add_row(
            f"{'▸' if selected else ' '} {name}",
            str(method["forward_passes"]),
            *cells,
            style="bold cyan" if selected else None,
        )

    floor = methods[report["selected"]]["test"]["floors"]["ece"]["mean"]
    legend = f"A calibrated model would show an ECE of about {floor:.1%} here."
    output.print("", rows, legend + " * Beyond noise." * (compared and not wide), sep="\n")
    for further in _further_tables(report):
        output.print("", further, sep="\n")
    for line in describe_speed(report["speed"]):
        output.print(line, soft_wrap=True)
    print_places(({"Model id": report["model_id"]} if report.get("model_id") else {}) | dict(places))


def print_data(found: Json) -> None:
    """What `prepare` found. Its notes have been shown already."""
    rows = table("Class", *found["counts"])
    for number, name in enumerate(found["classes"]):
        rows.add_row(name, *(f"{counts[number]:,}" for counts in found["counts"].values()))
    rows.add_section()
    rows.add_row("independent", *(f"{found['independent'][split]:,}" for split in found["counts"]))
    console().print("", rows, f"\nPacked in {redact(found['pack'])}", sep="\n", soft_wrap=True)
    console().print(f"Saved as {redact(found['file'])}", soft_wrap=True)


def print_findings(findings: list[Json]) -> None:
    """What `doctor` found. Nodes that agree share a line."""
    nodes: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    output = console()
    for one in findings:
        nodes[one["is_ok"], one["check"], one["text"]] += [one["node"]] * bool(one["node"])
    for (is_ok, check, text), where in sorted(nodes.items(), key=lambda pair: not pair[0][0]):
        place = "" if not where else f" ({len(where)} node(s))" if is_ok else f" on {some(where)}"
        line = f"{'ok' if is_ok else 'FAILED':7}{check}{place}: {redact(text)}"
        output.print(line, style=None if is_ok else "bold red", soft_wrap=True)


def print_lines(lines: list[str]) -> None:
    """The first is the verdict."""
    output = console()
    for number, line in enumerate(lines):
        output.print(line, style=None if number else "bold", soft_wrap=not output.is_terminal)


def print_places(places: Mapping[str, str]) -> None:
    console().print("", *(f"{what:10}{redact(place)}" for what, place in places.items()), sep="\n", soft_wrap=True)


def plus_minus(figure: Json, scale: float, digits: int) -> str:
    """A mean, and its standard deviation if it has one."""
    return " ± ".join(f"{scale * value:.{digits}f}" for value in figure.values() if value is not None)


def print_scores(scores: Json, note: str) -> None:
    """One split's figures, and its reliability diagram as text."""
    output, rows = console(), table(f"n = {scores['n']:,}", "value", "95% interval", "floor")
    for name, title in _MEASURES.items():
        if scores.get(name) is not None:
            show = "{:.4f}".format if name in ("nll", "brier") else "{:.2%}".format
            interval, floor = scores["intervals"].get(name) or (), scores["floors"].get(name)
            rows.add_row(title, show(scores[name]), " – ".join(map(show, interval)), floor and show(floor["mean"]))
    bins = table("Bin", "count", "confidence", "accuracy")
    bins.add_column("█ accuracy  ░ up to confidence")
    for low, high, count, confidence, accuracy, *_ in zip(*scores["reliability"].values(), strict=True):
        bar = ("█" * round(30 * accuracy)).ljust(round(30 * confidence), "░")
        bins.add_row(f"{low:.2f} – {high:.2f}", f"{count:,}", f"{confidence:.1%}", f"{accuracy:.1%}", bar)
    legend = f"A floor is what a perfectly calibrated model would score here. {note}".strip()
    output.print(rows, legend, "", bins, sep="\n")


def _further_tables(report: Json) -> Iterator[Table]:
    """Only those that this run has something for. The page has them in full."""
    methods = report["methods"]
    if learned := [(name.partition("+")[0], row["softmax"], name) for name, row in methods.items() if "softmax" in row]:
        rows = table("  Telling right from wrong", "AUROC", "AURC", "accuracy of the surest half")
        for name in dict.fromkeys(name for names in learned for name in names):
            test = methods[name]["test"]
            rows.add_row(f"  {name}", _fixed(test["auroc"]), _fixed(test["aurc"]), f"{test['accuracy_q50']:.1%}")
        yield rows
    if columns := [column for column in _AWAY if column[0] in methods[report["selected"]]]:
        rows = table("  Under shift", *(title for *_, title in columns))
        for name in best_of_each(report):
            rows.add_row(f"  {name}", *(f"{methods[name][part][figure]:.1%}" for part, figure, _ in columns))
        yield rows
    if scores := (report["unknown"] or {}).get("open"):
        rows = table("  Telling the open set from test", "AUROC", "passed at 95%")
        for name, figures in scores.items():
            rows.add_row(f"  {name}", _fixed(figures["auroc"]), f"{figures['fpr_at_95']:.1%}")
        yield rows
    if seeds := {name: methods[name]["seeds"] for name in best_of_each(report) if "seeds" in methods[name]}:
        rows = table(f"  Over {next(iter(seeds.values()))['n']} seeds", "accuracy %", "NLL", "ECE %", "ΔNLL")
        for name, of in seeds.items():
            accuracy, ece = (plus_minus(of["test"][figure], 100, 1) for figure in ("accuracy", "ece"))
            rows.add_row(
                f"  {name}", accuracy, plus_minus(of["test"]["nll"], 1, 3), ece, plus_minus(of["nll_difference"], 1, 3)
            )
        yield rows
    if has_rare_classes(report):
        rows = table("  Rarest classes", "count", "recall", "AUROC", "AUPRC", "by chance")
        for row in rarest(report):
            figures = _fixed(row["auroc"]), _fixed(row["auprc"]), _fixed(row["prevalence"])
            rows.add_row(f"  {row['class']}", f"{row['count']:,}", f"{row['recall']:.1%}", *figures)
        yield rows


def _fixed(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _trials(report: Json) -> Table:
    rows = table("  Setting", "best method", "val NLL", "behind", "test NLL")
    for rank, (setting, _, method, figures) in enumerate(leaders(report)):
        behind = difference(figures["behind_best"], with_interval=False) if rank else ""
        cells = method, f"{figures['cv_nll']:.4f}", behind, f"{figures['test']['nll']:.4f}"
        rows.add_row(f"{' ' if rank else '▸'} {setting}", *cells, style=None if rank else "bold cyan")
    rows.caption, rows.caption_justify = "* Beyond noise.", "left"
    return rows


def difference(gap: Json, with_interval: bool) -> str:
    if with_interval and gap["interval"]:
        return "{} ({} to {})".format(*map(signed, (gap["mean"], *gap["interval"])))
    return signed(gap["mean"]) + (" " if standing(gap) == "unclear" else "*")
