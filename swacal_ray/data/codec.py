"""An example between its files and the network. Training, evaluation and prediction all go this way."""

import hashlib
import posixpath
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from swacal_ray.config.schema import Settings
from swacal_ray.data import clips, images
from swacal_ray.data.framing import Framing
from swacal_ray.store.folder import Folder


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
        return cls(data.size, data.frames, framing)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.frames, self.size, self.size, 3) if self.frames else (self.size, self.size, 3)

    @property
    def noun(self) -> str:
        return "clip" if self.frames else "image"

    def encode(self, folder: Folder, name: str) -> tuple[str, bytes]:
        """A hash of the example's content, and its record. An image's record is its raw pixels."""
        if self.frames and suffix(name) not in clips.VIDEO_SUFFIXES | clips.FOREIGN_VIDEO_SUFFIXES:
            source = folder / name
            names = clips.in_numeric_order([name for name in source.names() if suffix(name) in images.SUFFIXES])
            files = source.read_all([names[position] for position in clips.kept(len(names), self.frames)])
            return _digest(b"".join(files.values())), clips.pack_frames(files, self.size, self.framing)
        data = folder.read(name)
        return _digest(data), self.pack(data)

    def pack(self, data: bytes) -> bytes:
        """The record of an image file's or a video file's content."""
        if self.frames:
            return clips.pack_video(data, self.size, self.frames, self.framing)
        return images.decode(data, self.size, self.framing).tobytes()

    def decode(self, records: list[bytes], phases: NDArray[np.float64] | None = None) -> NDArray[np.uint8]:
        """(records, *shape). `phases` shifts where each clip's frames are taken."""
        pixels = np.empty((len(records), *self.shape), np.uint8)
        for number, (record, out) in enumerate(zip(records, pixels, strict=True)):
            if self.frames:
                clips.sample_frames(record, clips.MIDDLE if phases is None else phases[number], out)
            else:
                out[:] = np.frombuffer(record, np.uint8).reshape(self.shape)
        return pixels


def suffix(path: str) -> str:
    return ".nii" if path.lower().endswith(".nii.gz") else posixpath.splitext(path)[1].lower()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
