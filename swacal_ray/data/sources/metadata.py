"""Folders of pictures with a table of labels in each, as Hugging Face's hub and Roboflow have them."""

import posixpath
from functools import cached_property

from swacal_ray.data.listing import list_folders
from swacal_ray.data.manifest import Manifest, build_manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.data.sources.label_table import read_labels
from swacal_ray.data.split_names import split_in
from swacal_ray.data.tables import TABLES, MissingColumnError

_NAMES = ("metadata.jsonl", "metadata.csv", "_classes.csv")


class Metadata(Source):
    @cached_property
    def _manifests(self) -> dict[str, Manifest]:
        """By their folders. A table without labels, such as one of captions, does not count."""
        root, found = self.root.impatient(), {}
        for folder in ("", *sorted(filter(split_in, list_folders(root)))):
            for name in (name for name in _NAMES if root.has(posixpath.join(folder, name))):
                try:
                    found[folder] = read_labels(
                        (root / folder / name).url, self.data, root / folder if folder else root
                    )
                except MissingColumnError:
                    continue
        return found

    def fits(self) -> bool:
        """Pictures that lie in several folders are read as class folders."""
        manifests = self._manifests.values() if not (self.data.path or "").lower().endswith(TABLES) else ()
        folders = [{posixpath.dirname(example.id) for example in one.examples} for one in manifests]
        return bool(folders) and all(sum(not split_in(folder) for folder in own) <= 1 for own in folders)

    def manifest(self) -> Manifest:
        examples, parts = [], self._manifests
        for folder, part in parts.items():
            for example in part.examples:
                path = posixpath.join(folder, example.id)
                split = example.split if example.split != "train" else split_in(path.rpartition("/")[0]) or "train"
                examples.append(example._replace(id=path, source=path, split=split))
        notes = list(dict.fromkeys(note for part in parts.values() for note in part.notes))
        return build_manifest(self.root, examples, notes, [fault for part in parts.values() for fault in part.faults])
