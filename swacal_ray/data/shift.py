"""A second test set, from somewhere else than the training data. Its classes are matched by name."""

from dataclasses import replace

from swacal_ray.config import Settings, fingerprint
from swacal_ray.data.dataset import Dataset, Split
from swacal_ray.data.manifest import OPEN
from swacal_ray.data.packing import Packer, pack_here, packed
from swacal_ray.data.sources import read_other
from swacal_ray.data.splits import find_units
from swacal_ray.errors import InputError, some

SHIFT = "shift"


def prepare_shift(settings: Settings, main: Dataset, write_shards: Packer = pack_here) -> Dataset | None:
    """A data set with the one split `shift`: all that `eval.shift_path` holds, or its test split if it has one."""
    if not (location := settings.eval.shift_path):
        return None
    manifest = read_other(location, settings)
    examples = [example for example in manifest.examples if example.split == "test"] or manifest.examples
    known = set(main.classes)
    strangers = sorted({example.label for example in examples} - known)
    examples = [example for example in examples if example.label in known]
    if not examples or (strangers and OPEN not in main.splits):
        found = f"classes that the model lacks: {some(strangers)}" if strangers else "no example that can be used"
        raise InputError(
            f"eval.shift_path={location} has {found}. It needs a folder for each class, or a table, with some of: "
            f"{some(main.classes, 10)}. {some(manifest.faults, 3)}".strip()
        )
    notes = [*manifest.notes, *[f"Left out classes that the model lacks: {some(strangers)}."] * bool(strangers)]
    manifest, pack, digests, spans, _ = packed(
        replace(manifest, examples=examples, notes=notes), settings, write_shards
    )

    split = Split.of(manifest.examples, main.classes, find_units(manifest.examples, digests), spans, digests)
    content = [(e.id, e.label, e.group, digest) for e, digest in zip(manifest.examples, digests, strict=True)]
    notes = [f"In the shifted data: {note}" for note in manifest.notes]
    if copies := len(set(digests) & set(main.cut.digests)):
        notes.append(f"{copies:,} file(s) of the shifted data are also in the main data, which flatters results.")
    return Dataset(pack, main.classes, {SHIFT: split}, fingerprint(content), notes, len(manifest.faults), main.cut)
