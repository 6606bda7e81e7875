"""An example between its files and the network. Training, evaluation and prediction all go this way."""

import hashlib
import posixpath
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config import Settings
from swacal_ray.data import clips, images
from swacal_ray.data.companions import companions
from swacal_ray.data.deep_colour import is_deep_colour
from swacal_ray.data.framing import Framing
from swacal_ray.store import Folder

Content = bytes | dict[str, bytes]
"""An image file, a video file, or the files of a clip's frames by name and in order."""


@dataclass(frozen=True)
class Codec:
    size: int
    frames: int | None = None
    """None for images."""
    framing: Framing = field(default_factory=Framing)

    @classmethod
    def of(cls, settings: Settings) -> "Codec":
        data = settings.data
        framing = Framing(data.resize, data.fit, settings.interpolation, data.window, settings.plain_decoding)
        return cls(data.size, data.frames, replace(framing, deep_colour=bool(data.window)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.frames, self.size, self.size, 3) if self.frames else (self.size, self.size, 3)

    @property
    def noun(self) -> str:
        return "clip" if self.frames else "image"

    def digest(self, content: Content) -> str:
        """Colour that is read at full depth counts as other data than it did when it was not."""
        files = list(content.values()) if isinstance(content, dict) else [content]
        depth = b"deep" * (self.framing.deep_colour and any(map(is_deep_colour, files)))
        return hashlib.sha256(b"".join([*files, depth])).hexdigest()[:32]

    def pack(self, content: Content) -> bytes:
        """An example's record. An image's is its raw pixels."""
        if isinstance(content, dict):
            return clips.pack_frames(content, self.size, self.framing)
        if self.frames:
            return clips.pack_video(content, self.size, self.frames, self.framing)
        return images.decode(content, self.size, self.framing).tobytes()

    def decode(
        self, records: list[bytes], phases: NDArray[np.float64] | None = None, threads: int = 1
    ) -> NDArray[np.uint8]:
        """(records, *shape). `phases` shifts where each clip's frames are taken."""
        pixels = np.empty((len(records), *self.shape), np.uint8)
        if not self.frames:
            for record, out in zip(records, pixels, strict=True):
                out[:] = np.frombuffer(record, np.uint8).reshape(self.shape)
            return pixels
        with ThreadPoolExecutor(threads) as pool:
            each = pool.map if threads > 1 else map
            list(each(clips.sample_frames, records, repeat(clips.MIDDLE) if phases is None else phases, pixels))
        return pixels


def suffix(path: str) -> str:
    return ".nii" if path.lower().endswith(".nii.gz") else posixpath.splitext(path)[1].lower()


def read_example(folder: Folder, name: str, frames: int | None) -> Content:
    if not frames or suffix(name) in {*clips.VIDEO_SUFFIXES, *clips.FOREIGN_VIDEO_SUFFIXES, clips.ANIMATED}:
        return folder.read(name)
    pictures = {file for file in (folder / name).names() if suffix(file) in images.SUFFIXES}
    names = clips.in_numeric_order(sorted(pictures - companions(pictures)))
    if len(names) < 2 and folder.size(name) is not None:  # a file after all, whatever its name
        return folder.read(name)
    return (folder / name).read_all([names[position] for position in clips.kept(len(names), frames)])
