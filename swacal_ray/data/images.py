"""Decodes an image to the square of 8-bit RGB that training, evaluation and prediction all see."""

import io
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)
FOREIGN_SUFFIXES = frozenset({".heic", ".heif", ".jxl", ".dcm", ".nii", ".svs", ".cr2", ".cr3", ".nef", ".arw", ".dng"})
"""Images that Pillow cannot read. Skipping them like a README would silently shrink the data."""

MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")


class UnreadableError(ValueError):
    """An image or a clip cannot be decoded. The message says why."""


def decode(data: bytes, size: int) -> NDArray[np.uint8]:
    """The upright picture, stretched to (size, size, 3) so that no part of it is cut off."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
            image.draft(None, (2 * size, 2 * size))  # a large JPEG decodes far faster at a fraction of its size
            return square(ImageOps.exif_transpose(image), size)
    except UnidentifiedImageError:
        raise UnreadableError("not an image in a known format" if data else "the file is empty") from None
    except Exception as error:  # on damaged files Pillow's decoders raise almost anything
        raise UnreadableError(str(error)) from None


def square(image: Image.Image, size: int) -> NDArray[np.uint8]:
    return np.asarray(_rgb(image).resize((size, size), Image.Resampling.BICUBIC))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values, white = np.asarray(image, dtype=np.float32), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values run from {values.min():g} to {values.max():g}; rescale them to 0 to {white}")
        image = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:  # what lies under a transparent pixel is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
