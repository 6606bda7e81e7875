"""A zip or a tar of class folders, or one for each split."""

import posixpath
from dataclasses import replace
from functools import cached_property

from swacal_ray.data.manifest import Manifest
from swacal_ray.data.sources.containers import Container
from swacal_ray.data.sources.folders import from_listing
from swacal_ray.data.sources.members import ARCHIVES, Member, members_of, read_member
from swacal_ray.data.split_names import split_in
from swacal_ray.errors import InputError


class Archive(Container):
    suffixes = ARCHIVES

    def fits(self) -> bool:
        return bool(self.files)

    def members(self, file: str) -> list[Member]:
        return members_of((self.root / file).url, self.files[file], self.cache)

    @cached_property
    def splits(self) -> dict[str, str | None]:
        """That of each archive, by its name or its folder's. A lone one is cut like any data."""
        return {
            file: (split_in(posixpath.basename(file)) or split_in(file)) if len(self.files) > 1 else None
            for file in self.files
        }

    def manifest(self) -> Manifest:
        members: dict[str, Member] = {}
        for file, split in self.splits.items():
            for member in self.members(file):
                if members.setdefault(posixpath.join(split or "", member.path), member) is not member:
                    raise InputError(f"{self.root / file} has {member.path} a second time. Keep one.")
        manifest = from_listing(
            self.root, {path: member.stamp for path, member in members.items()}, bool(self.data.frames)
        )
        if any(example.id not in members for example in manifest.examples):
            raise InputError("In an archive a clip must be a video file. Unpack folders of frames.")
        return replace(manifest, examples=[e._replace(source=members[e.id].source) for e in manifest.examples])

    def read(self, source: str) -> bytes:
        return read_member(source)
