"""What all figures share."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, INK = "#2a6fb0", "#d9772b", "#8a929b", "#1d232a"
PALETTE = (GREY, BLUE, ORANGE, "#3c9a5f", "#9059b0", "#c43c4e", "#1fa3a8", INK)


def encode(figure: Figure, kind: str) -> bytes:
    """`kind` is `png` or `svg`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebee")
    axes.set_axisbelow(True)
    return axes
