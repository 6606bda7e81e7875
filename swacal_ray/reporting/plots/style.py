"""What all figures share."""

import io
import warnings
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, INK = "#2a6fb0", "#d9772b", "#8a929b", "#1d232a"
PALETTE = (GREY, BLUE, ORANGE, "#3c9a5f", "#9059b0", "#c43c4e", "#1fa3a8", INK)


def encode(figure: Figure, kind: str) -> bytes:
    """`kind` is `png` or `svg`."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # a class name may have letters that the font lacks
        figure.savefig(buffer, format=kind, dpi=130, metadata={"Description": "Drawn by swacal"})
    return buffer.getvalue()


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebee")
    axes.set_axisbelow(True)
    return axes


def look_of(name: str, report: dict[str, Any]) -> dict[str, Any]:
    """A method has one colour and marker in every figure. Its line is dotted if plain, and dashed with a scorer."""
    number = [other for other in report["methods"] if "+" not in other].index(name.partition("+")[0])
    style = "--" if "softmax" in report["methods"][name] else "-" if "+" in name else ":"
    look = {"color": PALETTE[number % len(PALETTE)], "marker": "osv^DPX*<>h"[number % 11], "markersize": 4}
    return look | {"linestyle": style, "linewidth": 1.3}


def legend_beside(figure: Figure) -> Figure:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), frameon=False, loc="outside right center", fontsize=9)
    return figure
