"""A stored model, ready to predict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from swacal_ray.calibration.decisions import Rules, certify, decide
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.config import build
from swacal_ray.data.codec import Codec, read_example
from swacal_ray.data.images import UnreadableError
from swacal_ray.errors import InputError, StorageError
from swacal_ray.methods.model import Model, build_model
from swacal_ray.methods.spec import CARD, ModelSpec
from swacal_ray.metrics import SOFTMAX, Floats, Predictions
from swacal_ray.stages import upgrade
from swacal_ray.stages.run_folder import REPORT
from swacal_ray.store import Folder, Json
from swacal_ray.store.tensors import read_tensors
from swacal_ray.swa.batchnorm import evaluating

Source = str | Path | bytes
"""A file or a folder of frames, on a disk or in S3; or a file's content."""

_BATCH_BYTES = 2**23


@dataclass(frozen=True)
class Predictor:
    module: Model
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
            val, calib = (
                Evidence.from_table(model.read_table(f"evidence-{split}.parquet")) for split in ("val", "calib")
            )
        else:
            methods: Json = root.read_json(REPORT)["methods"] if root.has(REPORT) else {card["method"]: {}}
            if method not in methods:
                raise InputError(f"{root} has no method {method}. It has {', '.join(methods)}.")
            # The stored decisions were certified for the selected method alone.
            card, home = card | methods[method]["blueprint"] | {"method": method, "decisions": {}}, root
            val, calib = (_evidence(root / "predictions", f"{method}.{split}.parquet") for split in ("val", "calib"))

        spec = ModelSpec(**upgrade.spec(card))
        return cls(build_model(spec, partial(read_tensors, home)), val, calib, spec.decisions)

    @property
    def method(self) -> str:
        return self.module.spec.method

    @property
    def classes(self) -> list[str]:
        return self.module.spec.classes

    @property
    def codec(self) -> Codec:
        spec = self.module.spec
        return Codec(spec.architecture.size, spec.architecture.frames, spec.framing)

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
        learned = {column: np.full(len(sources), np.nan) for column in self.module.scorers}
        errors: list[str | None] = [None] * len(sources)
        for start in range(0, len(sources), size):
            records = {}
            for row in range(start, min(start + size, len(sources))):
                try:
                    records[row] = self._record(sources[row])
                except (UnreadableError, OSError, StorageError) as error:
                    errors[row] = str(error.__cause__ or error)
            if records:
                probs[list(records)], confidences = self._judged(self.codec.decode(list(records.values())))
                for column, values in confidences.items():
                    learned[column][list(records)] = values
            on_batch(row + 1)
        ids = ids or [str(row if isinstance(source, bytes) else source) for row, source in enumerate(sources)]
        return self._table(ids, probs, learned, errors)

    def _judged(self, pixels: NDArray[np.uint8]) -> tuple[Floats, dict[str, Floats]]:
        with evaluating(self.module):
            probs, learned = self.module.judge(torch.from_numpy(pixels).to(next(self.module.parameters()).device))
        return probs.cpu().numpy(), {column: values.cpu().numpy() for column, values in learned.items()}

    def _record(self, source: Source) -> bytes:
        codec = self.codec
        return codec.pack(
            source if isinstance(source, bytes) else read_example(*Folder.holding(str(source)), codec.frames)
        )

    def _table(
        self, ids: Sequence[str], probs: Floats, learned: dict[str, Floats], errors: list[str | None]
    ) -> pa.Table:
        unread, names = np.array([error is not None for error in errors], bool), np.array(self.classes, object)
        confidence = learned.get(self.module.spec.confidence or "", probs.max(axis=1))
        columns = {
            "id": pa.array(ids, pa.string()),
            "prediction": pa.array(names[probs.argmax(axis=1)], pa.string(), mask=unread),
            "confidence": pa.array(confidence, mask=unread),
        }
        for column, values in ({SOFTMAX: probs.max(axis=1)} | learned).items() if learned else ():
            columns[column] = pa.array(values, mask=unread)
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
