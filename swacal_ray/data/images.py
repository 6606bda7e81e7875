"""Decodes an image to the square of 8-bit RGB that training, evaluation and prediction all see."""

import io
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from swacal_ray.data.framing import Framing

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)
FOREIGN_SUFFIXES = frozenset(
    {".heic", ".heif", ".jxl", ".cr2", ".cr3", ".nef", ".arw", ".dng"}
    | {".dcm", ".dicom", ".nii", ".nrrd", ".mha", ".svs"}
)
"""Images that Pillow cannot read. Skipping them like a README would silently shrink the data."""

FROM_DICOM = "Convert DICOM to 16-bit PNG, as with `dcmj2pnm +on2 in.dcm out.png`, and set data.window."

MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")


class UnreadableError(ValueError):
    """An image or a clip cannot be decoded. The message says why."""


def decode(data: bytes, size: int, framing: Framing) -> NDArray[np.uint8]:
    """The picture as (size, size, 3)."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
            if framing.plain:
                return framing.square(image, size)
            image.draft(None, (2 * (framing.resize or size),) * 2)  # a large JPEG decodes far faster at a fraction
            return framing.square(ImageOps.exif_transpose(image), size)
    except UnidentifiedImageError:
        reason = "not an image in a known format" if data else "the file is empty"
        raise UnreadableError(f"it is DICOM. {FROM_DICOM}" if data[128:132] == b"DICM" else reason) from None
    except Exception as error:  # on damaged files Pillow's decoders raise almost anything
        raise UnreadableError(str(error)) from None
