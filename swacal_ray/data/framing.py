"""From a picture of any size and depth to the square of 8-bit RGB that a network sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

_MOST_RESIZED = 2**26  # pixels


@dataclass(frozen=True)
class Framing:
    """Resizing and cropping round as torchvision's do, so that a checkpoint gets the pixels it was trained on."""

    resize: int | None = None
    """What the picture is resized to before its centre is cut out. None for the final size."""
    fit: str = "stretch"
    """Which side gets that length: `stretch` both, `crop` the shorter, `pad` the longer."""
    interpolation: str = "bicubic"
    window: tuple[float, float] | None = None
    """The stored values that become black and white."""
    plain: bool = False
    """Decode as `Image.open(file).convert("RGB")` does: at full size, blind to EXIF and to transparency."""
    deep_colour: bool = False
    """Whether the window applies to all 16 bits of colour. Models of format 1 were trained on the upper 8."""

    @property
    def needs_depth(self) -> bool:
        """Whether the window would leave a picture dark that a decoder has cut to 8 bits."""
        return self.deep_colour and max(self.window or [0]) > 255

    def square(self, image: Image.Image, size: int) -> NDArray[np.uint8]:
        side = self.resize or size
        fitted = max(image.size) if self.fit == "pad" else min(image.size)
        width, height = (side if self.fit == "stretch" else max(side * length // fitted, 1) for length in image.size)
        if width * height > _MOST_RESIZED:
            raise ValueError(f"{image.width}×{image.height} is too long and thin for data.fit=crop")
        resized = self._rgb(image).resize((width, height), Image.Resampling[self.interpolation.upper()])
        left, top = round((width - size) / 2), round((height - size) / 2)
        return np.asarray(resized.crop((left, top, left + size, top + size)))  # black beyond the edges

    def _rgb(self, image: Image.Image) -> Image.Image:
        if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
            values, white = np.asarray(image, dtype=np.float32), 1 if image.mode == "F" else 65535
            if np.isnan(values).any():
                raise ValueError("some of its values are NaN")
            if self.plain and not self.window:
                raise ValueError(
                    "it has over 8 bits; give data.window, such as 0,65535, or 0,255 to clip as Pillow does"
                )
            if not self.window and not 0 <= values.min() <= values.max() <= white:
                raise ValueError(f"its values run from {values.min():g} to {values.max():g}; give data.window=LOW,HIGH")
            return Image.fromarray(windowed(values, *(self.window or (0, white)))).convert("RGB")
        if image.has_transparency_data and not self.plain:  # what lies under a transparent pixel is arbitrary
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
        return Image.fromarray(windowed(np.asarray(image), *self.window)) if self.window else image


def windowed(values: ArrayLike, low: float, high: float) -> NDArray[np.uint8]:
    return np.rint((np.asarray(values, np.float32).clip(low, high) - low) * (255 / (high - low))).astype(np.uint8)
