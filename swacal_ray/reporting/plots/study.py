"""The study's charts."""

import numpy as np
from matplotlib.figure import Figure

from swacal_ray.reporting.plots.style import INK, PALETTE, tidy
from swacal_ray.store import Json
from swacal_ray.study.criteria import CRITERIA, MODELS


def criteria(averages: Json, is_relative: bool = False) -> Figure:
    """A panel for each criterion, with each model's mean and spread by kind of data."""
    figure = Figure(figsize=(10.4, 8), layout="constrained")
    kinds = [kind for kind in averages if kind != "all"]
    places = np.arange(len(kinds))
    for axes, (name, criterion) in zip(figure.subplots(3, 3).flat, CRITERIA.items(), strict=True):
        for number, model in enumerate(MODELS):
            values = [averages[kind][model][name] for kind in kinds]
            means, spreads = [value["mean"] for value in values], [value["sd"] or 0 for value in values]
            axes.errorbar(places + 0.16 * (number - 1.5), means, spreads, fmt="o", color=PALETTE[number], label=model)
        if is_relative:
            axes.axhline(0, color=INK, linewidth=1)
        elif criterion.ideal:
            ideals = np.array([criterion.ideal_on(kind) for kind in kinds])
            axes.hlines(ideals, places - 0.4, places + 0.4, colors=INK, linestyles="dashed", linewidth=1)
        tidy(axes).set_title(criterion.title, loc="left", fontsize=10)
        axes.set_xticks(places, kinds)
        axes.ticklabel_format(axis="y", useOffset=False, style="plain")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=4)
    return figure
