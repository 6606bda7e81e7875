"""A stored model, ready to predict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from swacal_ray.data.images import UnreadableError
from swacal_ray.data.records import Codec
from swacal_ray.deploy.calibrated import Calibrated
from swacal_ray.errors import InputError
from swacal_ray.methods.decisions import (
    NO_EVIDENCE,
    Evidence,
    UnsupportedError,
    answer_threshold,
    prediction_sets,
    set_threshold,
)
from swacal_ray.metrics.predictions import Floats, Predictions
from swacal_ray.store.folder import Folder, Json, StorageError
from swacal_ray.store.model import CARD, evidence_file
from swacal_ray.store.run import REPORT
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.inference import evaluating
from swacal_ray.training.models import build

Source = str | Path | bytes
"""A file or a folder of frames, on a disk or in S3; or a file's content."""

_BATCH_BYTES = 2**23


@dataclass(frozen=True)
class Predictor:
    method: str
    classes: list[str]
    architecture: Architecture
    module: Calibrated
    """Move it to a GPU with `module.to("cuda")`."""
    val: Evidence
    calib: Evidence
    answer: Json | None = None
    """The certified confidence below which `predict` abstains, if one was asked for."""
    sets: Json | None = None

    @classmethod
    def load(cls, run: str | Path, method: str | None = None) -> "Predictor":
        root = Folder.at(run).impatient()
        model = root / "model" if root.has(f"model/{CARD}") else root
        if not model.has(CARD):
            raise InputError(f"{root} is neither a finished run nor its model/ folder: it has no {CARD}.")
        card, home = model.read_json(CARD), model
        if method in (None, card["method"]):
            val, calib = (Evidence.from_table(model.read_table(evidence_file(split))) for split in ("val", "calib"))
        else:
            methods: Json = root.read_json(REPORT)["methods"] if root.has(REPORT) else {card["method"]: {}}
            if method not in methods:
                raise InputError(f"{root} has no method {method}. It has {', '.join(methods)}.")
            # The stored decisions were certified for the selected method alone.
            card, home = card | methods[method]["recipe"] | {"method": method, "decisions": {}}, root
            val, calib = (_evidence(root / "predictions", f"{method}.{split}.parquet") for split in ("val", "calib"))

        architecture = Architecture(**card["architecture"])
        with torch.random.fork_rng(devices=[]):  # building draws numbers, which are the caller's
            members = [build(architecture) for _ in card["members"]]
        for member, name in zip(members, card["members"], strict=True):
            member.load(read_tensors(home, name)[0])
        module = Calibrated(members, card["combine"], card["dropout_samples"], card["temperature"]).eval()
        answer, sets = card["decisions"].get("answer"), card["decisions"].get("set")
        return cls(card["method"], card["classes"], architecture, module, val, calib, answer, sets)

    @property
    def codec(self) -> Codec:
        return Codec(self.architecture.size, self.architecture.frames)

    def deciding(self, max_error: float | None = None, coverage: float | None = None) -> "Predictor":
        """The same model, which also abstains to keep its errors under `max_error`, or gives sets with `coverage`."""
        if any(share is not None and not 0 < share < 1 for share in (max_error, coverage)):
            raise InputError("An error rate and a coverage are fractions between 0 and 1, such as 0.02 and 0.9.")
        try:
            answer = answer_threshold(self.calib, self.val, max_error) if max_error else self.answer
            return replace(self, answer=answer, sets=set_threshold(self.calib, coverage) if coverage else self.sets)
        except UnsupportedError as reason:
            raise InputError(str(reason)) from None

    def preprocess(self, sources: Sequence[Source]) -> NDArray[np.uint8]:
        """The pixels that `module` and an exported model take."""
        return self.codec.decode([self._record(source) for source in sources])

    def probabilities(self, pixels: NDArray[np.uint8]) -> Floats:
        """(n, classes), calibrated."""
        device = next(self.module.parameters()).device
        with evaluating(self.module):
            return self.module.logits(torch.from_numpy(pixels).to(device)).double().softmax(-1).cpu().numpy()

    def predict(
        self,
        sources: Source | Sequence[Source],
        ids: Sequence[str] | None = None,
        on_batch: Callable[[int], None] = lambda done: None,
    ) -> pa.Table:
        """A row for each source, in order. One that cannot be read has its reason in `error`, and nothing else."""
        sources = [sources] if isinstance(sources, Source) else list(sources)
        size = min(max(_BATCH_BYTES // math.prod(self.codec.shape), 1), 256)
        probs = np.full((len(sources), len(self.classes)), np.nan)
        errors: list[str | None] = [None] * len(sources)
        for start in range(0, len(sources), size):
            records = {}
            for row in range(start, min(start + size, len(sources))):
                try:
                    records[row] = self._record(sources[row])
                except (UnreadableError, OSError, StorageError) as error:
                    errors[row] = str(error.__cause__ or error)
            if records:
                probs[list(records)] = self.probabilities(self.codec.decode(list(records.values())))
            on_batch(row + 1)
        ids = ids or [str(row if isinstance(source, bytes) else source) for row, source in enumerate(sources)]
        return self._table(ids, probs, errors)

    def _record(self, source: Source) -> bytes:
        if isinstance(source, bytes):
            return self.codec.pack(source)
        return self.codec.encode(*Folder.holding(str(source)))[1]

    def _table(self, ids: Sequence[str], probs: Floats, errors: list[str | None]) -> pa.Table:
        unread, names = np.array([error is not None for error in errors], bool), np.array(self.classes, object)
        confidence = probs.max(axis=1)
        columns = {
            "id": pa.array(ids, pa.string()),
            "prediction": pa.array(names[probs.argmax(axis=1)], pa.string(), mask=unread),
            "confidence": pa.array(confidence, mask=unread),
        }
        if self.answer:
            columns["answered"] = pa.array(confidence >= self.answer["threshold"])
        if self.sets:
            inside, order = prediction_sets(probs, self.sets["threshold"]), np.argsort(-probs, axis=1)
            sets = [names[ranks[: kept.sum()]].tolist() for kept, ranks in zip(inside, order, strict=True)]
            columns["set"] = pa.array(sets, pa.list_(pa.string()), mask=unread)
        columns |= {f"prob_{name}": pa.array(probs[:, k], mask=unread) for k, name in enumerate(self.classes)}
        return pa.table(columns | {"error": pa.array(errors, pa.string())})


def _evidence(predictions: Folder, name: str) -> Evidence:
    return Evidence.of(Predictions.from_table(predictions.read_table(name))) if predictions.has(name) else NO_EVIDENCE
