"""New inputs beside held-out ones."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from swacal_ray.reporting.plots.style import GREY, INK, ORANGE, tidy
from swacal_ray.store import Json


def scores(findings: Json) -> Figure:
    figure = Figure(figsize=(9.6, 3.3), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2, sharey=True), ("confidence", "novelty"), strict=True):
        for key, label, colour in (("usual", "held-out examples", GREY), ("now", "these inputs", ORANGE)):
            quantiles = findings["tests"][name][key]
            axes.plot(quantiles, np.linspace(0, 1, len(quantiles)), color=colour, label=label)
        tidy(axes).set(xlabel=name.capitalize(), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[1].axvline(
        findings["usual"]["threshold"], color=INK, ls="--", linewidth=1, label="unknown from here on"
    )
    figure.axes[0].set_ylabel("Share at or below")
    figure.axes[1].legend(frameon=False, loc="lower right")
    return figure
