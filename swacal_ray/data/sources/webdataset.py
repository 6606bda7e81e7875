"""WebDataset: tar shards in which `KEY.jpg` has its label beside it, as `KEY.cls` or in `KEY.json`."""

import json
import posixpath
from collections import defaultdict
from contextlib import suppress

from swacal_ray.data.clips import VIDEO_SUFFIXES
from swacal_ray.data.codec import suffix
from swacal_ray.data.companions import companions
from swacal_ray.data.images import SUFFIXES
from swacal_ray.data.manifest import Manifest, build_manifest
from swacal_ray.data.sources.archive import Archive
from swacal_ray.data.sources.label_table import labelled_rows, with_class_names
from swacal_ray.data.sources.members import Member
from swacal_ray.data.tables import text_lines
from swacal_ray.errors import InputError

_CLASS_FILES = ("classnames.txt", "classes.txt", "labels.txt")
_KEY = "__key__"


class WebDataset(Archive):
    name = "webdataset"

    def fits(self) -> bool:
        """Class folders with a file of notes beside each picture are not."""
        samples = self._samples(min(self.files)).values() if self.files else ()
        return any({"label", "cls", self.data.label_column} & _fields(sample).keys() for sample in samples)

    def manifest(self) -> Manifest:
        kinds, found, faults = VIDEO_SUFFIXES if self.data.frames else SUFFIXES, {}, []
        for file, split in self.splits.items():
            for key, sample in self._samples(file).items():
                paths, fields = [member.path for member in sample if suffix(member.path) in kinds], _fields(sample)
                own = [member for member in sample if member.path in set(paths) - companions(paths)]
                if len(own) == 1 and fields:
                    found[f"{file}/{own[0].path}"] = own[0], ({"split": split} if split else {}) | fields
                elif own or "label" in fields:
                    faults.append(f"{file}: {key}: it has {len(own)} picture(s), and {'a' if fields else 'no'} label")
        if not found:
            raise InputError(f"The shards in {self.root} hold no example with a label. {' '.join(faults[:3])}")

        titles = {title: "" for _, fields in found.values() for title in fields}
        rows = [(name, {_KEY: name} | titles | fields) for name, (_, fields) in found.items()]
        labelled, notes = labelled_rows(str(self.root), rows, self.data, _KEY)
        examples = [e._replace(source=found[e.id][0].source, stamp=found[e.id][0].stamp, origin="") for e in labelled]
        names = next((text_lines(self.root.read(name)) for name in _CLASS_FILES if self.root.has(name)), [])
        return build_manifest(
            self.root, with_class_names(examples, [name.strip() for name in names], notes), notes, faults
        )

    def _samples(self, file: str) -> dict[str, list[Member]]:
        """A key is a path up to the first dot of its name."""
        samples = defaultdict(list)
        for member in self.members(file):
            folder, name = posixpath.split(member.path)
            samples[posixpath.join(folder, name.partition(".")[0])].append(member)
        return samples


def _fields(sample: list[Member]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for member in (member for member in sample if member.text is not None):
        if suffix(member.path) != ".json":
            fields["label"] = str(member.text).strip()
            continue
        with suppress(ValueError, AttributeError):
            plain = {k: str(v) for k, v in json.loads(str(member.text)).items() if isinstance(v, str | int | float)}
            fields = {"label" if key == "cls" else key: value for key, value in plain.items()} | fields
    return fields
