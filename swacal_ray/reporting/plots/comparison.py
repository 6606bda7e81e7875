"""Methods and trials against one another."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from swacal_ray.reporting.plots.style import BLUE, GREY, INK, ORANGE, tidy
from swacal_ray.reporting.trials import leaders, results
from swacal_ray.reporting.verdict import REFERENCE, standing
from swacal_ray.store.folder import Json


def differences(report: Json) -> Figure:
    """Each method's paired difference in test NLL from the reference, with its interval."""
    rows = {name: method["nll_difference"] for name, method in report["methods"].items() if name != REFERENCE}
    figure = Figure(figsize=(9.6, 0.8 + 0.28 * len(rows)), layout="constrained")
    axes = tidy(figure.subplots())
    axes.axvline(0, color=INK, linewidth=1)
    for row, difference in enumerate(rows.values()):
        colour = {"better": BLUE, "worse": ORANGE, "unclear": GREY}[standing(difference)]
        axes.plot(difference["mean"], row, "o", color=colour)
        if difference["interval"]:
            axes.plot(difference["interval"], (row, row), color=colour, linewidth=2)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel=f"Test NLL minus that of {REFERENCE} (lower is better)", ylim=(len(rows) - 0.5, -0.5))
    return figure


def heat_map(report: Json) -> Figure:
    """Validation NLL by method and cycle length. Where other settings vary too, a cell shows the best of them."""
    best, cells = leaders(report)[0], {}
    for result in sorted(results(report), key=lambda result: -result.figures["cv_nll"]):
        cells[result.method, result.cycle_epochs] = result
    methods = list(dict.fromkeys(result.method for result in results(report)))
    lengths = sorted({length for _, length in cells})
    values = np.array([[cells[method, length].figures["cv_nll"] for length in lengths] for method in methods])

    figure = Figure(figsize=(max(9.6, 3 + 0.8 * len(lengths)), 1 + 0.48 * len(methods)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(values, cmap="Blues_r", aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        result = cells[methods[row], lengths[column]]
        mark = "≈ " if result != best and standing(result.figures["behind_best"]) == "unclear" else ""
        colour = "white" if value < values.min() + 0.4 * np.ptp(values) else INK
        axes.text(column, row, f"{mark}{value:.4f}", ha="center", va="center", color=colour)
        if result == best:
            axes.add_patch(Rectangle((column - 0.49, row - 0.47), 0.98, 0.94, fill=False, color=ORANGE, linewidth=3))
    axes.set_xticks(range(len(lengths)), [f"{length:g}" for length in lengths])
    axes.set_yticks(range(len(methods)), methods)
    axes.set_xlabel("Cycle length in epochs")
    axes.spines[:].set_visible(False)
    return figure
