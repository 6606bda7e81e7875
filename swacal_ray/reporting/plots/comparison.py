"""Methods and trials against one another."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from swacal_ray.data.corruptions import AMOUNTS
from swacal_ray.reporting.plots.style import BLUE, GREY, INK, ORANGE, legend_beside, look_of, tidy
from swacal_ray.reporting.trials import leaders, results
from swacal_ray.reporting.verdict import standing
from swacal_ray.reporting.views import best_of_each
from swacal_ray.store import Json


def differences(report: Json) -> Figure:
    """Each method's paired difference in test NLL from the reference, with its interval."""
    reference = report["reference"]
    rows = {name: method["nll_difference"] for name, method in report["methods"].items() if name != reference}
    figure = Figure(figsize=(9.6, 0.8 + 0.28 * len(rows)), layout="constrained")
    axes = tidy(figure.subplots())
    axes.axvline(0, color=INK, linewidth=1)
    for row, difference in enumerate(rows.values()):
        colour = {"better": BLUE, "worse": ORANGE, "unclear": GREY}[standing(difference)]
        axes.plot(difference["mean"], row, "o", color=colour)
        if difference["interval"]:
            axes.plot(difference["interval"], (row, row), color=colour, linewidth=2)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel=f"Test NLL minus that of {reference} (lower is better)", ylim=(len(rows) - 0.5, -0.5))
    return figure


def costs(report: Json) -> Figure:
    """Test NLL against what each method costs to train, and to use."""
    figure = Figure(figsize=(9.6, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for name in [
        name for name in best_of_each(report) if name != next(iter(report["methods"])) or name == report["selected"]
    ]:
        method = report["methods"][name]
        for axes, cost in zip(panels, ("train_steps", "forward_passes"), strict=True):
            look: Json = look_of(name, report) | {"linestyle": "none", "markersize": 7}
            axes.plot(method[cost], method["test"]["nll"], label=name, **look)
    for axes, label in zip(panels, ("Optimizer steps", "Forward passes for each prediction"), strict=True):
        tidy(axes).set(xlabel=label)
        axes.set_xlim(-0.03 * axes.get_xlim()[1], 1.05 * axes.get_xlim()[1])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].set_ylabel("Test NLL")
    return legend_beside(figure)


def risk_coverage(report: Json) -> Figure:
    """A learned confidence stands beside the softmax of the same network."""
    figure = Figure(figsize=(9.6, 3.4), layout="constrained")
    axes, methods, shown = tidy(figure.subplots()), report["methods"], best_of_each(report)
    for name, method in methods.items():
        if name in shown or "softmax" in method:
            curve = method["test"]["risk_coverage"]
            look: Json = look_of(name, report) | {"marker": ""}
            axes.plot(curve["coverage"], curve["risk"], label=name, **look)
    axes.set(
        xlabel="Share answered, the most confident first", ylabel="Errors among those", xlim=(0, 1), ylim=(0, None)
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return legend_beside(figure)


def corruptions(report: Json) -> Figure:
    """Accuracy and ECE against the strength of each corruption."""
    figure = Figure(figsize=(10.4, 4.8), layout="constrained")
    grid = figure.subplots(2, len(AMOUNTS), sharex=True, sharey="row")
    for row, (measure, label) in zip(grid, (("accuracy", "Accuracy"), ("ece", "ECE")), strict=True):
        for axes, kind in zip(row, AMOUNTS, strict=True):
            for name in best_of_each(report):
                points = [
                    v for v in report["methods"][name]["corrupted"]["variants"] if v["corruption"] in ("none", kind)
                ]
                axes.plot(
                    [v["strength"] for v in points], [v[measure] for v in points], label=name, **look_of(name, report)
                )
            tidy(axes).set(**({"title": kind.capitalize()} if measure == "accuracy" else {"xlabel": "Strength"}))
        row[0].set(ylabel=label, xticks=range(4))
        row[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return legend_beside(figure)


def heat_map(report: Json) -> Figure:
    """Validation NLL by method and cycle length. Where other settings vary too, a cell shows the best of them."""
    best, cells = leaders(report)[0], {}
    for result in sorted(results(report), key=lambda result: -result.figures["cv_nll"]):
        cells[result.method, result.cycle_epochs] = result
    methods = list(dict.fromkeys(result.method for result in results(report)))
    lengths = sorted({length for _, length in cells})
    values = np.full((len(methods), len(lengths)), np.nan)  # one length may have done best with another calibration
    for (method, length), result in cells.items():
        values[methods.index(method), lengths.index(length)] = result.figures["cv_nll"]

    figure = Figure(figsize=(max(9.6, 3 + 0.8 * len(lengths)), 1 + 0.48 * len(methods)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(values, cmap="Blues_r", aspect="auto")
    for (method, length), result in cells.items():
        row, column, value = methods.index(method), lengths.index(length), result.figures["cv_nll"]
        mark = "≈ " if result != best and standing(result.figures["behind_best"]) == "unclear" else ""
        colour = "white" if value < 0.6 * np.nanmin(values) + 0.4 * np.nanmax(values) else INK
        axes.text(column, row, f"{mark}{value:.4f}", ha="center", va="center", color=colour)
        if result == best:
            axes.add_patch(Rectangle((column - 0.49, row - 0.47), 0.98, 0.94, fill=False, color=ORANGE, linewidth=3))
    axes.set_xticks(range(len(lengths)), [f"{length:g}" for length in lengths])
    axes.set_yticks(range(len(methods)), methods)
    axes.set_xlabel("Cycle length in epochs")
    axes.spines[:].set_visible(False)
    return figure
