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
from swacal_ray.data.dataset import UNKNOWN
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
from swacal_ray.stages.run_folder import RunFolder

READING = tuple(f"data.{name}" for name in ("path_column", "label_column", "split_column", "group_column"))
READING += "data.path", "data.image_column", "data.source", "data.skip_bad", "eval.bins"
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
        return _predicted(location, manifest, settings.data.skip_bad, run, model, emit, only_test)


def _predicted(
    location: str, manifest: Manifest, skip_bad: bool, run: RunFolder, model: Predictor, emit: Emit, only_test: bool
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

    digests, outputs, faults = _outputs(manifest, examples, model, emit)
    if faults and not (skip_bad and any(e.label in model.classes for e in digests)):
        raise refusal(faults, manifest.advice)
    notes += [f"Skipped {len(faults):,} bad {model.codec.noun}(s): {some(faults, 3)}."] * bool(faults)
    if seen := len(digests_in(run, but=("test", "open")) & set(digests.values())):
        notes.append(f"The model was trained or calibrated on {seen:,} of these files, which flatters results.")

    examples, index = list(digests), {name: number for number, name in enumerate(model.classes)}
    labels = np.array([index.get(example.label, UNKNOWN) for example in examples], np.int64)
    whole, units = Outputs.joined(outputs), find_units(examples, list(digests.values()))
    if not whole.logits.isfinite().all():
        raise SwacalError(f"{examples[whole.logits.isfinite().all(1).int().argmin()].id} has no answer: {NOT_FINITE}.")
    plain = Predictions([example.id for example in examples], labels, whole.logits.numpy(), units)
    content = [(e.id, e.label, e.split, e.group, digest) for e, digest in digests.items()]
    return NewData(examples, Evaluated(whole, plain), list(digests.values()), fingerprint(content), notes)


def _outputs(
    manifest: Manifest, examples: Sequence[Example], model: Predictor, emit: Emit
) -> tuple[dict[Example, str], list[Outputs], list[str]]:
    """The digest of each example that can be read, the outputs batch by batch, and what is wrong with the others."""
    assert manifest.read is not None
    record = partial(Pack(manifest.root, len(examples), model.codec).record, read=manifest.read)
    digests, outputs, faults = dict[Example, str](), [], list(manifest.faults)
    with ThreadPoolExecutor(cores() if manifest.root.is_local else 16) as threads:
        for start in range(0, len(examples), model.batch_size):
            emit(Counted("Predicting", start, len(examples)))
            batch = examples[start : start + model.batch_size]
            records = dict(zip(batch, threads.map(record, (example.source for example in batch)), strict=True))
            faults += [e.fault(one.fault) for e, one in records.items() if one.fault]
            if whole := {example: one for example, one in records.items() if not one.fault}:
                digests |= {example: one.digest for example, one in whole.items()}
                outputs.append(model.outputs(model.codec.decode([one.data for one in whole.values()])))
    return digests, outputs, faults


def digests_in(run: RunFolder, but: tuple[str, ...] = ()) -> set[str]:
    """Of the files in a run's splits."""
    digests: set[str] = set()
    for name in (name for name in run.root.names() if name.startswith("splits-")):
        with suppress(DamagedFileError):
            rows = run.root.read_table(name).to_pylist()
            digests |= {row["digest"] for row in rows if row["split"] not in but}
    return digests
