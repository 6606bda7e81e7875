"""The course of training."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from swacal_ray.reporting.plots.style import BLUE, INK, ORANGE, PALETTE, tidy
from swacal_ray.store import Json

_COLOURS = INK, ORANGE, BLUE, *PALETTE[3:-1]


def schedule(report: Json) -> Figure:
    figure = Figure(figsize=(9.6, 2.9), layout="constrained")
    axes, per_epoch = tidy(figure.subplots()), report["steps_per_epoch"]
    for stage, label, colour in _shown(report):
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
    trunk = report["stages"]["trunk"]["history"]
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for stage, label, colour in _shown(report):
            history = trunk if stage["history"] is trunk else trunk[-1:] + stage["history"]
            epochs = [record["epoch"] for record in history]
            axes.plot(epochs, [record[f"val_{measure}"] for record in history], ".-", color=colour, label=label)
            axes.plot(epochs, [record[f"train_{measure}"] for record in history], ":", color=colour)
        tidy(axes).set(xlabel="Epoch", ylabel=measure.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend(frameon=False)
    figure.axes[1].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _shown(report: Json) -> list[tuple[Json, str, str]]:
    """A checkpoint's trunk and baseline take no step, and a student's steps are on no common clock."""
    coloured = zip(report["stages"].values(), cycle(_COLOURS))
    return [(stage, stage["title"], colour) for stage, colour in coloured if stage["follows_trunk"] and stage["rates"]]
