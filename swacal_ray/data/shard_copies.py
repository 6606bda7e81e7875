"""Shards from object storage on this node's disk, so that streaming fetches each once and not each record."""

import shutil
import tempfile
import time
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from swacal_ray.errors import DamagedFileError, StorageError
from swacal_ray.store import Folder

_PREFIX = "swacal-shards-"
_SHARE = 0.5  # of the space that is free without them
_ABANDONED_SECONDS = 3 * 86400


@dataclass(frozen=True)
class ShardCopies:
    """They belong to one command, which removes them from every node when it ends."""

    name: str = field(default_factory=lambda: f"{_PREFIX}{uuid.uuid4().hex}")

    @property
    def path(self) -> Path:
        return Path(tempfile.gettempdir(), self.name)

    def fetch(self, source: Folder, shard: str, checksum: int) -> bool:
        """Whether the shard is now here, which it is not once the copies have their share of the disk."""
        self.path.mkdir(mode=0o700, exist_ok=True)
        if (self.path / shard).exists():
            return True
        if self._are_enough():
            return False
        with FileLock(self.path / f".{shard}.lock"):
            if not (self.path / shard).exists():
                if zlib.crc32(data := source.read(shard)) != checksum:
                    raise DamagedFileError(str(source / shard))
                with suppress(StorageError):  # others have filled it meanwhile
                    Folder(str(self.path)).write(shard, data)
        return (self.path / shard).exists()

    def _are_enough(self) -> bool:
        """A mark spares later readers from adding them up."""
        if not (mark := self.path / ".enough").exists():
            taken = sum(file.stat().st_size for file in self.path.glob("[!.]*"))
            if taken >= _SHARE * (taken + shutil.disk_usage(self.path).free):
                mark.touch()
        return mark.exists()

    def remove(self) -> None:
        """With any that a killed command has left long ago."""
        for folder in self.path.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if folder == self.path or time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(folder)
