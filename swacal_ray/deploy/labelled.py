"""New labelled data, in any layout that training reads, as a finished model sees it. Nothing is stored."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from swacal_ray.calibration.base import Outputs
from swacal_ray.calibration.fitted import Evaluated
from swacal_ray.config import Flat, Settings, build, changed, fingerprint, flatten
from swacal_ray.config.sections import Data
from swacal_ray.data.dataset import UNKNOWN
from swacal_ray.data.duplicates import SHAPE, near_copies
from swacal_ray.data.manifest import Example, Manifest
from swacal_ray.data.pack import Pack
from swacal_ray.data.packing import refusal
from swacal_ray.data.sources import read_other
from swacal_ray.data.splits import find_units
from swacal_ray.deploy.predictor import NOT_FINITE, Predictor
from swacal_ray.environment import cores
from swacal_ray.errors import DamagedFileError, InputError, SwacalError, some
from swacal_ray.events import Counted, Emit
from swacal_ray.metrics import Ints, Predictions
from swacal_ray.stages.run_folder import USED, RunFolder

READING = tuple(f"data.{name}" for name in ("path_column", "label_column", "split_column", "group_column"))
READING += "data.path", "data.image_column", "data.source", "data.skip_bad", "data.find_copies", "eval.bins"
"""The settings that still matter once a model is trained."""


@dataclass(frozen=True)
class NewData:
    examples: list[Example]
    evaluated: Evaluated
    """The label of a class that the model lacks is `UNKNOWN`."""
    digests: list[str]
    fingerprint: str
    notes: list[str]

    @property
    def known(self) -> Ints:
        return np.flatnonzero(self.evaluated.plain.labels != UNKNOWN)


def settings_for(run: RunFolder, model: Predictor, given: Flat, *further: str) -> Settings:
    """A table has the columns of the run's own, unless told. `further` are the starts of other allowed keys."""
    build(given)  # a typing error gets its usual message
    if useless := [key for key in given if not key.startswith((*READING, *further))]:
        raise InputError(f"{some(useless)} would change nothing here. It takes {', '.join((*READING, *further))}.")
    recorded = flatten(
        {name: section for name, section in run.config().items() if name in ("data", "eval", "tracking")}
    )
    inherited = {k: v for k, v in recorded.items() if k.startswith((*READING, *further)) and "***" not in str(v)}
    own: Flat = dict.fromkeys(("data.path", "data.manifest", "data.split_column")) | {"data.skip_bad": False}
    if ":" not in str(inherited.get("data.source")):  # else it is the user's own
        own["data.source"] = None
    return build(inherited | own | {"data.frames": model.codec.frames} | given)


def read_new(
    location: str, settings: Settings, run: RunFolder, model: Predictor, emit: Emit, only_test: bool
) -> NewData:
    """With `only_test`, data that has a test split gives only that."""
    with tempfile.TemporaryDirectory(prefix="swacal-") as scratch:  # for what is known of an archive
        settings, root = changed(settings, {"data.cache": scratch}), settings.data.path
        manifest = read_other(
            location, settings, path=None if root == location else root, split_column=settings.data.split_column
        )
        return _predicted(location, manifest, settings.data, run, model, emit, only_test)


def _predicted(
    location: str, manifest: Manifest, data: Data, run: RunFolder, model: Predictor, emit: Emit, only_test: bool
) -> NewData:
    tested = [example for example in manifest.examples if example.split == "test" and only_test]
    examples, notes = tested or manifest.examples, list(manifest.notes)
    if len(examples) < len(manifest.examples):
        notes.append(f"Only the test split is used: {len(examples):,} of {len(manifest.examples):,} examples.")
    if not {example.label for example in examples} & set(model.classes):
        raise InputError(
            f"{location} has no example of a class that the model knows. It needs a folder for each class, or a table, "
            f"with some of: {some(model.classes, 10)}. {some(manifest.faults, 3)}".strip()
        )

    digests, sketches, outputs, faults = _outputs(manifest, examples, model, emit)
    if faults and not (data.skip_bad and any(e.label in model.classes for e in digests)):
        raise refusal(faults, manifest.advice)
    notes += [f"Skipped {len(faults):,} bad {model.codec.noun}(s): {some(faults, 3)}."] * bool(faults)
    splits = splits_in(run)
    if seen := sum(splits.get(digest, "test") not in ("test", "open") for digest in set(digests.values())):
        notes.append(f"The model was trained or calibrated on {seen:,} of these files, which flatters results.")

    examples, index = list(digests), {name: number for number, name in enumerate(model.classes)}
    labels = np.array([index.get(example.label, UNKNOWN) for example in examples], np.int64)
    looks = np.frombuffer(sketches, np.int8).reshape(-1, *SHAPE)
    copies = near_copies(looks, bool(model.codec.frames)).tolist() if data.find_copies else []
    whole, units = Outputs.joined(outputs), find_units(examples, list(digests.values()), copies)
    if not whole.logits.isfinite().all():
        raise SwacalError(f"{examples[whole.logits.isfinite().all(1).int().argmin()].id} has no answer: {NOT_FINITE}.")
    plain = Predictions([example.id for example in examples], labels, whole.logits.numpy(), units)
    content = [(e.id, e.label, e.split, e.group, digest) for e, digest in digests.items()]
    return NewData(examples, Evaluated(whole, plain), list(digests.values()), fingerprint(content), notes)


def _outputs(
    manifest: Manifest, examples: Sequence[Example], model: Predictor, emit: Emit
) -> tuple[dict[Example, str], bytes, list[Outputs], list[str]]:
    """The digest and the sketch of each example that can be read, the outputs by batch, and the others' faults."""
    assert manifest.read is not None
    pack, sketches = Pack(manifest.root, len(examples), model.codec), list[bytes]()
    record = partial(pack.record, read=manifest.read)
    digests, outputs, faults = dict[Example, str](), [], list(manifest.faults)
    with ThreadPoolExecutor(cores() if manifest.root.is_local else 16) as threads:
        for start in range(0, len(examples), model.batch_size):
            emit(Counted("Predicting", start, len(examples)))
            batch = examples[start : start + model.batch_size]
            records = dict(zip(batch, threads.map(record, (example.source for example in batch)), strict=True))
            faults += [e.fault(one.fault) for e, one in records.items() if one.fault]
            if whole := {example: one for example, one in records.items() if not one.fault}:
                digests |= {example: one.digest for example, one in whole.items()}
                sketches += [pack.look(one.data)[0] for one in whole.values()]
                outputs.append(model.outputs(model.codec.decode([one.data for one in whole.values()])))
    return digests, b"".join(sketches), outputs, faults


def splits_in(run: RunFolder) -> dict[str, str]:
    """The split of each file that a run has used, or one that it was made from, by its digest."""
    splits: dict[str, str] = run.root.read_json(USED)["splits"] if run.root.has(USED) else {}
    for name in (name for name in run.root.names() if name.lstrip(".").startswith("splits-")):
        with suppress(DamagedFileError):  # it has a twin
            splits |= {row["digest"]: row["split"] for row in run.root.read_table(name).to_pylist()}
    return splits
