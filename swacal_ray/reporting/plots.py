"""The figures of a report. They use no global Matplotlib state, so any thread may draw them."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from swacal_ray.reporting.trials import leaders, results
from swacal_ray.reporting.verdict import REFERENCE, standing
from swacal_ray.store.folder import Json

BLUE, ORANGE, GREY, INK = "#2a6fb0", "#d9772b", "#8a929b", "#1d232a"
_STAGES = {"trunk": ("trunk", INK), "sgd": ("SGD branch", ORANGE), "cycles": ("averaging branch", BLUE)}


def encode(figure: Figure, kind: str) -> bytes:
    """`kind` is `png` or `svg`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def reliability(panels: Mapping[str, Json]) -> Figure:
    """For each title and one split's scores, a reliability diagram above a confidence histogram."""
    figure = Figure(figsize=(4.8 * len(panels), 6.2), layout="constrained")
    grid = figure.subplots(2, len(panels), sharex=True, sharey="row", squeeze=False, height_ratios=(5, 2))
    for (title, scores), (top, bottom) in zip(panels.items(), grid.T, strict=True):
        _diagram(top, scores)
        _histogram(bottom, scores)
        top.set_title(title, loc="left", fontweight="bold", parse_math=False)
    grid[0, 0].set_ylabel("Accuracy")
    grid[1, 0].set_ylabel("Share of examples")
    return figure


def schedule(report: Json) -> Figure:
    figure = Figure(figsize=(9.6, 2.9), layout="constrained")
    axes, per_epoch = tidy(figure.subplots()), report["steps_per_epoch"]
    for kind, stage in report["stages"].items():
        label, colour = _STAGES[kind]
        steps, rates = np.transpose(stage["rates"])
        axes.plot((steps + 1) / per_epoch, rates, color=colour, label=label)
        if stage["snapshots"]:
            kept = np.isin(steps + 1, stage["snapshots"])
            axes.plot((steps[kept] + 1) / per_epoch, rates[kept], "o", color=colour, label="snapshot", clip_on=False)
    axes.set(xlabel="Epoch", ylabel="Learning rate", ylim=(0, None), xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(frameon=False, loc="outside upper center", ncols=4)
    return figure


def curves(report: Json) -> Figure:
    figure = Figure(figsize=(9.6, 3.3), layout="constrained")
    stages = report["stages"]
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for kind, stage in stages.items():
            label, colour = _STAGES[kind]
            history = stage["history"] if kind == "trunk" else stages["trunk"]["history"][-1:] + stage["history"]
            epochs = [record["epoch"] for record in history]
            axes.plot(epochs, [record[f"val_{measure}"] for record in history], ".-", color=colour, label=label)
            axes.plot(epochs, [record[f"train_{measure}"] for record in history], ":", color=colour)
        tidy(axes).set(xlabel="Epoch", ylabel=measure.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend(frameon=False)
    figure.axes[1].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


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


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebee")
    axes.set_axisbelow(True)
    return axes


def _diagram(axes: Axes, scores: Json) -> None:
    bins = {name: np.array(values) for name, values in scores["reliability"].items()}
    accuracy, confidence, width = bins["accuracy"], bins["confidence"], bins["to"] - bins["from"]
    bar = {"x": bins["from"], "width": width, "align": "edge"}
    axes.bar(height=accuracy, color=BLUE, edgecolor="white", label="accuracy, with 95% interval", **bar)
    gap: Json = {"fill": False, "hatch": "/////", "edgecolor": ORANGE, "label": "gap to confidence"}
    axes.bar(height=confidence - accuracy, bottom=accuracy, **gap, **bar)
    axes.vlines(bins["from"] + width / 2, bins["accuracy_low"], bins["accuracy_high"], color=INK, linewidth=0.8)
    axes.plot((0, 1), (0, 1), "--", color=GREY, linewidth=1)
    floor = scores["floors"]["ece"]["mean"]
    axes.legend(title=f"ECE {scores['ece']:.1%} (floor {floor:.1%})", loc="upper left", alignment="left", fontsize=9)
    tidy(axes).set(xlim=(0, 1), ylim=(0, 1.01))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _histogram(axes: Axes, scores: Json) -> None:
    bins = {name: np.array(values) for name, values in scores["reliability"].items()}
    share, width = bins["count"] / scores["n"], bins["to"] - bins["from"]
    axes.bar(bins["from"], share, width, align="edge", color=BLUE, edgecolor="white")
    axes.axvline(scores["accuracy"], color=INK, label=f"accuracy {scores['accuracy']:.1%}")
    axes.axvline(scores["confidence"], color=ORANGE, ls="--", label=f"mean confidence {scores['confidence']:.1%}")
    axes.legend(frameon=False, loc="upper left", fontsize=9)
    tidy(axes).set_xlabel("Confidence")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
