"""The course of training."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from swacal_ray.reporting.plots.style import BLUE, INK, ORANGE, tidy
from swacal_ray.store.folder import Json

_STAGES = {"trunk": ("trunk", INK), "sgd": ("SGD branch", ORANGE), "cycles": ("averaging branch", BLUE)}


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
