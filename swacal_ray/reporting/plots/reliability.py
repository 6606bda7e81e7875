"""Confidence against accuracy."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from swacal_ray.reporting.plots.style import BLUE, GREY, INK, ORANGE, tidy
from swacal_ray.store import Json


def reliability(panels: Mapping[str, Json]) -> Figure:
    """For each title and one split's scores, a reliability diagram above a confidence histogram."""
    figure = Figure(figsize=(width := 4.8 * len(panels), 6.2))
    # Fixed margins, as finding them takes longer than drawing, and MLflow gets a figure for every method.
    figure.subplots_adjust(0.75 / width, 0.08, 1 - 0.25 / width, 0.95, wspace=0.1, hspace=0.08)
    grid = figure.subplots(2, len(panels), sharex=True, sharey="row", squeeze=False, height_ratios=(5, 2))
    for (title, scores), (top, bottom) in zip(panels.items(), grid.T, strict=True):
        _diagram(top, scores)
        _histogram(bottom, scores)
        top.set_title(title, loc="left", fontweight="bold", parse_math=False)
    grid[0, 0].set_ylabel("Accuracy")
    grid[1, 0].set_ylabel("Share of examples")
    return figure


def by_class(rows: list[Json]) -> Figure:
    """For each class, how often it is the truth against the probability that it was given."""
    columns = min(len(rows), 4)
    figure = Figure(figsize=(9.6, 9.6 / max(columns, 3) * -(-len(rows) // columns)), layout="constrained")
    for number, row in enumerate(rows, start=1):
        axes, bins = tidy(figure.add_subplot(-(-len(rows) // columns), columns, number)), row["reliability"]
        axes.plot((0, 1), (0, 1), "--", color=GREY, linewidth=1)
        axes.vlines(bins["confidence"], bins["accuracy_low"], bins["accuracy_high"], color=BLUE, linewidth=0.8)
        axes.plot(bins["confidence"], bins["accuracy"], "o", color=BLUE, markersize=4, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1), aspect=1)
        axes.set_title(f"{row['class'][:24]} ({row['count']:,})", loc="left", fontsize=10, parse_math=False)
    figure.supxlabel("Probability of the class", fontsize=10)
    figure.supylabel("Share that has it", fontsize=10)
    return figure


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
