"""What `compare`, `runs` and `prune` print."""

from collections.abc import Iterator, Mapping, Sequence

from rich.filesize import decimal

from swacal_ray.errors import some
from swacal_ray.redact import redact
from swacal_ray.reporting.terminal import console, difference, plus_minus, print_lines, table
from swacal_ray.store import Json

COLUMNS = {"accuracy": "accuracy %", "confidence": "conf. %", "nll": "NLL", "ece": "ECE %"}
COLUMNS |= {"rmsce": "RMSCE %", "mce": "MCE %"}


def print_comparison(groups: Sequence[Json]) -> None:
    output, shipped = console(), [one for group in groups for one in group["shipped"]]
    print_lines(list(answer(shipped)))
    has_shift = any(one["shift"] for one in shipped)
    away = ["shift accuracy", "shift ECE"] * has_shift
    rows = table("Run", "ships", "model id", "accuracy", "NLL", "ECE", *away, "ΔNLL (95% interval)", "Δ accuracy")
    for one in sorted(shipped, key=lambda one: one["against_best"].get("nll", {"mean": 0})["mean"]):
        test, gaps = one["test"], one["against_best"]
        cells = [f"{test['accuracy']:.1%}", f"{test['nll']:.3f}", f"{test['ece']:.1%}"]
        cells += [f"{one['shift'][name]:.1%}" if one["shift"] else "" for name in ("accuracy", "ece") if has_shift]
        cells += (
            [difference(gaps["nll"], True), f"{gaps['accuracy']['mean']:+.1%}"] if "nll" in gaps else [gaps["standing"]]
        )
        rows.add_row(one["run"], one["selected"], one["model_id"], *cells)
    output.print("", rows, "", sep="\n")
    rows = table("Test split", *COLUMNS.values())
    for group in groups:
        if len(groups) > 1:
            rows.add_section()
        rows.add_row(group["title"], style="bold")
        for name, figures in group["methods"].items():
            cells = [plus_minus(figures[m], *((1, 3) if m == "nll" else (100, 1))) for m in COLUMNS]
            rows.add_row(f"  {name}", *cells)
    output.print(rows)
    output.print("± is the standard deviation over seeds. `selected` is the method that each run chose for itself.")
    for group in groups if len(groups) > 1 else ():
        output.print(f"{group['title']}: {' '.join(f'{k}={v}' for k, v in group['differs'].items())}", soft_wrap=True)


def answer(shipped: Sequence[Json]) -> Iterator[str]:
    def named(standing: str) -> list[str]:
        return [one["run"] for one in shipped if one["against_best"]["standing"] == standing]

    (best,), others = named("leads"), [one["against_best"] for one in shipped if "shared" in one["against_best"]]
    if not all(one["same_examples"] for one in others):
        fewest = min(one["shared"] for one in others)
        yield f"The test sets differ, so only the paired differences compare, on as few as {fewest:,} examples."
    if worse := named("worse"):
        yield f"{best} is better than {some(worse)}: its test NLL is lower beyond noise."
    if better := named("better"):
        yield f"{some(better)} did better than {best} on the examples that they share."
    if unclear := named("unclear"):
        yield f"{best} has the lowest test NLL, but cannot be told apart from {some(unclear)}."
    if apart := named("incomparable"):
        yield f"{best} cannot be compared with {some(apart)}: they have other classes, or share too few test examples."
    if worse or unclear:
        yield "That is about these models, not their settings. The one that you pick by it has a flattered test figure."
    if len({one["shift_data"] for one in shipped if one["shift"]}) > 1:
        yield "The shifted sets differ too."
    if not others:
        yield f"{best} is the only finished run."


def print_runs(runs: Sequence[Json]) -> None:
    rows = table("Run", "state", "date (UTC)", "ships", "model id", "accuracy", "NLL", "ECE", "size")
    for run in runs:
        figures = [f"{run['accuracy']:.1%}", f"{run['nll']:.3f}", f"{run['ece']:.1%}"] if run["selected"] else [""] * 3
        state, date = run["state"] + ", pruned" * run["pruned"], run["date"][:16].replace("T", " ")
        rows.add_row(run["name"], state, date, run["selected"], run["model_id"], *figures, decimal(run["bytes"]))
    console().print(rows if runs else "There are no runs.")


def print_sizes(sizes: Mapping[str, int]) -> None:
    for folder, size in sizes.items():
        console().print(f"{decimal(size):>10}  {redact(folder)}", soft_wrap=True)
