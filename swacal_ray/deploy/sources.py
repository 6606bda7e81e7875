"""What a model can be given to predict, and how that becomes its records."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from swacal_ray.data import clips
from swacal_ray.data.codec import Codec, Content, read_example, suffix
from swacal_ray.data.images import SUFFIXES, UnreadableError
from swacal_ray.data.in_memory import as_file
from swacal_ray.errors import InputError
from swacal_ray.store import Folder

Source = Any
"""The path of a file or of a folder of frames, a file's content as bytes, a PIL image, or an array of pixels."""
_MOST_UNKNOWN_BYTES = 2**29  # of a file that is read only to see whether it is an image


def listed(sources: Source | Iterable[Source], codec: Codec) -> list[Source]:
    """One array is one example, unless it has an axis more than colour pixels do."""
    is_one = isinstance(sources, str | bytes) or not isinstance(sources, Iterable)
    if hasattr(sources, "ndim") and np.asarray(sources).dtype.kind in "biuf":
        is_one = sources.ndim <= len(codec.shape)
    return [_in_a_file(source, codec) for source in ([sources] if is_one else sources)]


def name_of(source: Source, row: int) -> str:
    return str(source if isinstance(source, str | Path) else row)


def record_of(source: str | Path | Content, codec: Codec) -> bytes:
    if not isinstance(source, str | Path):
        return codec.pack(source)
    folder, name = Folder.holding(str(source))
    if not codec.frames and suffix(name) not in SUFFIXES and (folder.size(name) or 0) > _MOST_UNKNOWN_BYTES:
        raise UnreadableError(f"it has no image's suffix, and over {_MOST_UNKNOWN_BYTES >> 20} MB")
    return codec.pack(read_example(folder, name, codec.frames))


def _in_a_file(source: Source, codec: Codec) -> str | Path | Content:
    """Pixels take the same way as files, so that they get the same answers."""
    if isinstance(source, str | Path | bytes):
        return source
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    if codec.frames and (isinstance(source, list | tuple) or np.ndim(source) == 4) and len(source):
        return {str(at): _picture(source[at], codec) for at in clips.kept(len(source), codec.frames).tolist()}
    if codec.frames:
        raise InputError("A clip is a file, a list of its frames, or an array of shape (frames, height, width, 3).")
    return _picture(source, codec)


def _picture(source: Source, codec: Codec) -> bytes:
    if not isinstance(source, Image.Image) and not hasattr(source, "ndim"):
        raise InputError(
            f"Give paths, the content of files as bytes, PIL images or arrays, not {type(source).__name__}."
        )
    return as_file(source, "TIFF", upright=not codec.framing.plain)
