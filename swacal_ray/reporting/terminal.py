"""The table and the verdict with which a run ends."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from swacal_ray.reporting.verdict import REFERENCE, signed, standing
from swacal_ray.store.folder import Json

_ROOM_FOR_INTERVALS = 104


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
    compared, wide = REFERENCE in methods, output.width >= _ROOM_FOR_INTERVALS
    last = ["ΔNLL (95% interval)" if wide else "ΔNLL"] if compared else []
    rows = table(f"  Test split, n = {report['splits']['test']:,}", "passes", "accuracy", "conf.", "NLL", "ECE", *last)
    for name, method in methods.items():
        test, selected = method["test"], name == report["selected"]
        cells = [f"{test['accuracy']:.1%}", f"{test['confidence']:.1%}", f"{test['nll']:.3f}", f"{test['ece']:.1%}"]
        if compared:
            cells.append("reference" if name == REFERENCE else _difference(method["nll_difference"], wide))
        label = f"{'▸' if selected else ' '} {name}"
        rows.add_row(label, str(method["forward_passes"]), *cells, style="bold cyan" if selected else None)

    floor = methods[report["selected"]]["test"]["floors"]["ece"]["mean"]
    legend = f"A perfectly calibrated model would show an ECE of about {floor:.1%} here."
    output.print("", rows, legend + " * Beyond noise." * (compared and not wide), "", sep="\n")
    output.print(report["verdict"], style="bold", soft_wrap=not output.is_terminal)
    output.print()
    for label, place in places.items():
        output.print(f"{label:8}{place}", soft_wrap=True)


def _difference(difference: Json, with_interval: bool) -> str:
    if with_interval and difference["interval"]:
        return "{} ({} to {})".format(*map(signed, (difference["mean"], *difference["interval"])))
    return signed(difference["mean"]) + (" " if standing(difference) == "unclear" else "*")
