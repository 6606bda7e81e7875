"""Decodes an image to the square of 8-bit RGB that training, evaluation and prediction all see."""

import io
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from swacal_ray.data.deep_colour import full_depth, is_deep_colour
from swacal_ray.data.framing import Framing, windowed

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
_SUBFILE_TYPE = 254  # a TIFF tag, whose lowest bit marks a smaller copy of another page
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")


class UnreadableError(ValueError):
    """An image or a clip cannot be decoded. The message says why."""


def decode(data: bytes, size: int, framing: Framing) -> NDArray[np.uint8]:
    """The picture as (size, size, 3)."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=FORMATS) as image:
            _open_only_page(image)
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
            if framing.deep_colour and is_deep_colour(data):
                return replace(framing, window=None).square(_at_full_depth(image, data, framing), size)
            if framing.needs_depth and image.format in ("AVIF", "JPEG2000") and not image.mode.startswith("I"):
                raise ValueError("only 8 bits of its colour can be read, too few for data.window; save it as PNG")
            if framing.plain:
                return framing.square(image, size)
            image.draft(None, (2 * (framing.resize or size),) * 2)  # a large JPEG decodes far faster at a fraction
            return framing.square(ImageOps.exif_transpose(image), size)
    except UnidentifiedImageError:
        why = "not an image in a known format" if data else "the file is empty"
        raise UnreadableError(f"it is DICOM. {FROM_DICOM}" if data[128:132] == b"DICM" else why) from None
    except Exception as error:  # on damaged files Pillow's decoders raise almost anything
        if "MAX_TEXT" in str(error) and len(lean := _without_text(data)) < len(data):
            return decode(lean, size, framing)
        raise UnreadableError(reason(error)) from None


def reason(error: BaseException) -> str:
    return str(error.__cause__ or error) or type(error).__name__


def _without_text(png: bytes) -> bytes:
    """Without its colour profile and comments, which change no pixel here. Pillow refuses large ones."""
    parts, start = [png[:8]], 8
    while start < len(png):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        parts += [png[start:end]] * (png[start + 4 : start + 8] not in (b"iCCP", b"zTXt", b"iTXt", b"tEXt"))
        start = end
    return b"".join(parts)


def deep_range(data: bytes) -> tuple[float, float, float] | None:
    """The lowest and highest value of a grey picture of over 8 bits, and the one that would become white."""
    with suppress(UnidentifiedImageError, ValueError), Image.open(io.BytesIO(data), formats=FORMATS) as image:
        if image.mode.startswith(("I", "F")):
            return float((values := np.asarray(image)).min()), float(values.max()), 1 if image.mode == "F" else 65535
    return None


def _open_only_page(image: Image.Image) -> None:
    """What cameras add to a picture, such as a preview or a depth map, does not count."""
    if image.format == "TIFF":
        whole = [page.tell() for page in ImageSequence.Iterator(image) if not page.getexif().get(_SUBFILE_TYPE, 0) & 1]
        pages = len(whole)
        image.seek(min(whole, default=0))
    else:
        pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if pages > 1:
        remedy = "save each as a file of its own" + ", or use the `videos` recipe" * (image.format == "GIF")
        raise ValueError(f"it has several pages or frames ({pages:,}); {remedy}")


def _at_full_depth(image: Image.Image, data: bytes, framing: Framing) -> Image.Image:
    assert framing.window is not None
    values, orientation = full_depth(data), image.getexif().get(ExifTags.Base.Orientation, 1)
    picture = Image.fromarray(
        np.dstack([windowed(values[..., :3], *framing.window), (values[..., 3] >> 8).astype("u1")])
    )
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture if framing.plain else ImageOps.exif_transpose(picture)
