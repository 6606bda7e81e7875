"""What a layout of data has to say for itself."""

from collections.abc import Iterable
from functools import cached_property

from swacal_ray.config.sections import Data
from swacal_ray.data.codec import Content, read_example
from swacal_ray.data.manifest import Example, Manifest, build_manifest, locate
from swacal_ray.parts import Part
from swacal_ray.store import Folder


class Source(Part):
    def __init__(self, data: Data, cache: Folder, storage: Folder) -> None:
        self.data, self.cache, self.storage = data, cache, storage

    @cached_property
    def root(self) -> Folder:
        return Folder.at(self.data.path or ".")

    def fits(self) -> bool:
        """Whether the settings point at data in this layout. Asked only where `data.source` names none."""
        return True

    def examples(self) -> Iterable[Example]:
        raise NotImplementedError

    def manifest(self) -> Manifest:
        """The examples, and what there is to say of them."""
        return build_manifest(self.root, list(self.examples()), [])

    def read(self, source: str) -> Content:
        """The content of the example with this `source`. It may be called on any node, and from several threads."""
        return read_example(*locate(self.root, source), self.data.frames)
