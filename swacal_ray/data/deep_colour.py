"""Colour pictures of more than 8 bits, which Pillow cuts to 8 as it reads them."""

import io
import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_BITS_PER_SAMPLE = 258  # a TIFF tag
_PPM = re.compile(rb"P[36](?:(?:\s|#.*\n)+(\d+)){3}")


def is_deep_colour(data: bytes) -> bool:
    """Of a PNG, a TIFF or a PPM."""
    if data.startswith(b"\x89PNG"):
        return data[24:25] == b"\x10" and data[25:26] != b"\0"
    if data.startswith((b"II", b"MM")):
        with suppress(OSError, ValueError), Image.open(io.BytesIO(data), formats=["TIFF"]) as image:
            return image.mode.startswith("RGB") and 16 in image.tag_v2[_BITS_PER_SAMPLE]  # type: ignore[attr-defined]
    return bool((header := _PPM.match(data)) and int(header[1]) > 255)


def full_depth(data: bytes) -> NDArray[np.uint16]:
    """(height, width, 4): the stored values of red, green and blue, and the opacity."""
    import av

    with av.open(io.BytesIO(data), "r", options={"format_whitelist": "png_pipe,tiff_pipe,ppm_pipe"}) as file:
        frame = next(file.decode(video=0))
    values = frame.to_ndarray(format="rgba64le").astype(np.uint16)
    if header := _PPM.match(data):  # FFmpeg has stretched these to 16 bits
        values[..., :3] = np.rint(values[..., :3] * (int(header[1]) / 65535))
    return values
