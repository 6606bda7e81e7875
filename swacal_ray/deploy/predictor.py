"""A stored model, ready to predict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from swacal_ray.config.load import build
from swacal_ray.data.codec import Codec
from swacal_ray.data.framing import Framing
from swacal_ray.data.images import UnreadableError
from swacal_ray.errors import InputError
from swacal_ray.methods.calibrated import Calibrated
from swacal_ray.methods.decisions import Rules, certify, decide
from swacal_ray.methods.guarantees import Evidence
from swacal_ray.metrics.predictions import SOFTMAX, Floats, Predictions
from swacal_ray.store.folder import Folder, Json, StorageError
from swacal_ray.store.model import CARD, evidence_file
from swacal_ray.store.run import REPORT
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.inference import evaluating

Source = str | Path | bytes
"""A file or a folder of frames, on a disk or in S3; or a file's content."""

_BATCH_BYTES = 2**23


@dataclass(frozen=True)
class Predictor:
    method: str
    classes: list[str]
    architecture: Architecture
    framing: Framing
    module: Calibrated
    """Move it to a GPU with `module.to("cuda")`."""
    val: Evidence
    calib: Evidence
    decisions: Rules
    """The certified rules that `predict` applies."""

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
            card, home = card | methods[method]["blueprint"] | {"method": method, "decisions": {}}, root
            val, calib = (_evidence(root / "predictions", f"{method}.{split}.parquet") for split in ("val", "calib"))

        architecture, framing = Architecture(**card["architecture"]), Framing(**card["framing"])
        module = Calibrated(card, architecture, (read_tensors(home, name)[0] for name in card["members"]))
        return cls(card["method"], card["classes"], architecture, framing, module, val, calib, card["decisions"])

    @property
    def codec(self) -> Codec:
        return Codec(self.architecture.size, self.architecture.frames, self.framing)

    def deciding(
        self,
        max_error: float | None = None,
        coverage: float | None = None,
        *,
        by_class: bool = False,
        sensitivity: float | None = None,
        positive: str | None = None,
    ) -> "Predictor":
        """The same model, which also abstains, gives sets, or flags a class. These are the `decide` settings."""
        if any(share is not None and not 0 < share < 1 for share in (max_error, coverage, sensitivity)):
            raise InputError("An error rate, a coverage and a sensitivity are fractions between 0 and 1, such as 0.9.")
        wanted: Json = {"max_error": max_error, "coverage": coverage, "by_class": by_class}
        wanted |= {"sensitivity": sensitivity, "positive": positive}
        options = build({f"decide.{name}": value for name, value in wanted.items()}).decide
        rules, refusals = certify(options, self.calib, self.val, self.classes)
        if refusals:
            raise InputError("\n".join(refusals))
        return replace(self, decisions=self.decisions | rules)

    def preprocess(self, sources: Sequence[Source]) -> NDArray[np.uint8]:
        """The pixels that `module` and an exported model take."""
        return self.codec.decode([self._record(source) for source in sources])

    def probabilities(self, pixels: NDArray[np.uint8]) -> Floats:
        """(n, classes), calibrated."""
        return self._judged(pixels)[0]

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
        learned = np.full(len(sources), np.nan)
        errors: list[str | None] = [None] * len(sources)
        for start in range(0, len(sources), size):
            records = {}
            for row in range(start, min(start + size, len(sources))):
                try:
                    records[row] = self._record(sources[row])
                except (UnreadableError, OSError, StorageError) as error:
                    errors[row] = str(error.__cause__ or error)
            if records:
                probs[list(records)], learned[list(records)] = self._judged(self.codec.decode(list(records.values())))
            on_batch(row + 1)
        ids = ids or [str(row if isinstance(source, bytes) else source) for row, source in enumerate(sources)]
        return self._table(ids, probs, learned, errors)

    def _judged(self, pixels: NDArray[np.uint8]) -> tuple[Floats, Floats | float]:
        device = next(self.module.parameters()).device
        with evaluating(self.module):
            logits, log_odds = self.module.judged(torch.from_numpy(pixels).to(device))
        learned = np.nan if log_odds is None else log_odds.double().sigmoid().cpu().numpy()
        return logits.double().softmax(-1).cpu().numpy(), learned

    def _record(self, source: Source) -> bytes:
        if isinstance(source, bytes):
            return self.codec.pack(source)
        return self.codec.encode(*Folder.holding(str(source)))[1]

    def _table(self, ids: Sequence[str], probs: Floats, learned: Floats, errors: list[str | None]) -> pa.Table:
        unread, names = np.array([error is not None for error in errors], bool), np.array(self.classes, object)
        confidence = learned if self.module.blueprint["learned"] else probs.max(axis=1)
        columns = {
            "id": pa.array(ids, pa.string()),
            "prediction": pa.array(names[probs.argmax(axis=1)], pa.string(), mask=unread),
            "confidence": pa.array(confidence, mask=unread),
        }
        if self.module.blueprint["platt"]:
            columns[SOFTMAX] = pa.array(probs.max(axis=1), mask=unread)
            columns["learned_confidence"] = pa.array(learned, mask=unread)
        outcomes = decide(self.decisions, probs, confidence, self.classes)
        if "answer" in outcomes:
            columns["answered"] = pa.array(outcomes["answer"])
        if "set" in outcomes:
            order = np.argsort(-probs, axis=1)
            sets = [names[ranks[kept[ranks]]].tolist() for kept, ranks in zip(outcomes["set"], order, strict=True)]
            columns["set"] = pa.array(sets, pa.list_(pa.string()), mask=unread)
        if "flag" in outcomes:
            columns["flagged"] = pa.array(outcomes["flag"], mask=unread)
        columns |= {f"prob_{name}": pa.array(probs[:, k], mask=unread) for k, name in enumerate(self.classes)}
        return pa.table(columns | {"error": pa.array(errors, pa.string())})


def _evidence(predictions: Folder, name: str) -> Evidence:
    return Evidence.of(Predictions.from_table(predictions.read_table(name)) if predictions.has(name) else None)
