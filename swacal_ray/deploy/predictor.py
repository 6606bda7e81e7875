"""A stored model, ready to predict."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from swacal_ray.calibration.base import Outputs
from swacal_ray.calibration.decisions import Rules, certify, decide, with_counts
from swacal_ray.calibration.fitted import Evaluated
from swacal_ray.calibration.guarantees import Evidence, seem_to_differ
from swacal_ray.config import build
from swacal_ray.data.codec import Codec
from swacal_ray.data.images import UnreadableError, reason
from swacal_ray.deploy.loading import load_model
from swacal_ray.deploy.sources import Source, listed, name_of, record_of
from swacal_ray.environment import cores, keep_freed_memory
from swacal_ray.errors import InputError, StorageError, SwacalError
from swacal_ray.methods.card import Card
from swacal_ray.methods.model import Model
from swacal_ray.metrics import SOFTMAX, Floats, Predictions
from swacal_ray.metrics.predictions import with_model_id
from swacal_ray.store import Folder, Json
from swacal_ray.swa.batchnorm import evaluating

NOVELTY = "novelty"
COLUMNS = {"answer": "answered", "set": "set", "flag": "flagged"}
"""That of each decision."""
NOT_FINITE = "the model's outputs for it are not finite"

_BATCH_BYTES, _ON_A_CPU = 2**23, 5 * 2**19  # a CPU is slower once the activations outgrow its caches and its heap
_REQUESTS = 16


@dataclass(frozen=True)
class Predictor:
    module: Model
    """Move it to a GPU with `module.to("cuda")`."""
    val: Evidence
    calib: Evidence
    decisions: Rules
    """The rules that `predict` applies."""

    @classmethod
    def load(cls, run: str | Path, method: str | None = None) -> "Predictor":
        keep_freed_memory()
        module, val, calib = load_model(Folder.at(run).impatient(), method)
        return cls(module, val, calib, with_counts(module.spec.decisions, calib, module.spec.classes))

    @property
    def method(self) -> str:
        return self.module.spec.method

    @property
    def model_id(self) -> str:
        return self.module.spec.model_id

    @property
    def classes(self) -> list[str]:
        return self.module.spec.classes

    @property
    def codec(self) -> Codec:
        spec = self.module.spec
        return Codec(spec.architecture.size, spec.architecture.frames, spec.framing)

    @property
    def lacks_novelty(self) -> bool:
        """Whether it is a shipped model of format 1."""
        return isinstance(self.module.spec, Card) and not self.module.novelty

    @property
    def has_guarantees(self) -> bool:
        return any("examples" in rule for rule in self.decisions.values())

    def on_best_device(self) -> "Predictor":
        self.module.to("cuda" if torch.cuda.is_available() else "cpu")  # a task sees only a GPU that it was given
        return self

    def deciding(
        self,
        max_error: float | None = None,
        coverage: float | None = None,
        *,
        by_class: bool = False,
        sensitivity: float | None = None,
        positive: str | Sequence[str] | None = None,
        min_confidence: float | None = None,
    ) -> "Predictor":
        """The same model, which also abstains, gives sets, or flags a class. These are the `decide` settings."""
        if any(share is not None and not 0 < share < 1 for share in (max_error, coverage, sensitivity)):
            raise InputError("An error rate, a coverage and a sensitivity are fractions between 0 and 1, such as 0.9.")
        wanted: Json = {"max_error": max_error, "coverage": coverage, "by_class": by_class}
        wanted |= {"sensitivity": sensitivity, "positive": positive or None, "min_confidence": min_confidence}
        options = build({f"decide.{name}": value for name, value in wanted.items()}).decide
        rules, refusals = certify(options, self.calib, self.val, self.classes)
        if refusals:
            raise InputError("\n".join(refusals))
        return replace(self, decisions=self.decisions | rules)

    def preprocess(self, sources: Sequence[Source]) -> NDArray[np.uint8]:
        """The pixels that `module` and an exported model take."""
        return self.codec.decode([record_of(source, self.codec) for source in listed(sources, self.codec)])

    def probabilities(self, pixels: NDArray[np.uint8]) -> Floats:
        """(n, classes), calibrated."""
        pixels, shape = np.asarray(pixels), ", ".join(map(str, self.codec.shape))
        if pixels.dtype != np.uint8 or pixels.shape[1:] != self.codec.shape:
            raise InputError(
                f"This model takes uint8 pixels of shape (n, {shape}), as `preprocess` gives them, and not "
                f"{pixels.dtype} of shape {pixels.shape}."
            )
        if not np.isfinite(probs := self.judged(self.outputs(np.ascontiguousarray(pixels)))[0]).all():
            raise SwacalError(f"Example {np.isfinite(probs).all(axis=1).argmin()} has no answer: {NOT_FINITE}.")
        return probs

    def seem_unlike_calib(self, predicted: pa.Table) -> bool:
        """Whether the rows that `predict` gave are seen to differ from the held-out data, so no guarantee holds."""
        return seem_to_differ(predicted["confidence"].drop_null().to_numpy(), self.val, self.calib)

    def predict(
        self,
        sources: Source | Sequence[Source],
        ids: Sequence[str] | None = None,
        on_batch: Callable[[int], None] = lambda done: None,
    ) -> pa.Table:
        """A row for each source, in order. One that gets no answer has the reason in `error`, and nothing else."""
        sources = listed(sources, self.codec)
        if ids is not None and len(ids) != len(sources):
            raise InputError(f"There are {len(ids):,} ids for {len(sources):,} inputs.")
        probs = np.full((len(sources), len(self.classes)), np.nan)
        names = ["confidence", *[SOFTMAX] * bool(self.module.scorers), *self.module.scorers]
        columns: dict[str, NDArray[Any]] = {name: np.full(len(sources), np.nan) for name in names}
        if self.module.novelty:
            columns |= {NOVELTY: np.full(len(sources), np.nan), "unknown": np.zeros(len(sources), bool)}
        errors: dict[int, str] = {}
        for rows, outputs in self.outputs_of(sources, errors.__setitem__, on_batch):
            probs[rows], judged = self.judged(outputs)
            for name, values in judged.items():
                columns[name][rows] = values
        for broken in np.flatnonzero(~np.isfinite(np.column_stack([probs, *columns.values()])).all(axis=1)):
            errors.setdefault(int(broken), NOT_FINITE)
        return self._table(ids or [name_of(source, row) for row, source in enumerate(sources)], probs, columns, errors)

    @property
    def batch_size(self) -> int:
        budget = _ON_A_CPU if self._device.type == "cpu" else _BATCH_BYTES
        return min(max(budget // math.prod(self.codec.shape), 1), 256)

    def outputs_of(
        self, sources: Sequence[Source], on_error: Callable[[int, str], None], on_batch: Callable[[int], None]
    ) -> Iterator[tuple[list[int], Outputs]]:
        """Batch by batch, the rows that can be read and what the networks make of them."""
        codec, size, is_on_cpu = self.codec, self.batch_size, self._device.type == "cpu"

        def record(source: Source) -> bytes | Exception:
            try:
                return record_of(source, codec)
            except (UnreadableError, OSError, StorageError, InputError) as error:
                return error

        is_remote = bool(sources) and "://" in name_of(sources[0], 0)
        with ThreadPoolExecutor(_REQUESTS if is_remote else cores()) as threads:
            each = threads.map if len(sources) > 1 else map
            batches = (each(record, sources[start : start + size]) for start in range(0, len(sources), size))
            # One batch is read ahead, unless that would take the cores from the network.
            ahead = list(islice(batches, 0 if is_on_cpu and not is_remote else 1))
            for start in range(0, len(sources), size):
                ahead += islice(batches, 1)
                found = dict(enumerate(ahead.pop(0), start))
                records = {row: one for row, one in found.items() if isinstance(one, bytes)}
                for row in sorted(found.keys() - records.keys()):
                    on_error(row, reason(cast(Exception, found[row])))
                if records:
                    yield list(records), self.outputs(codec.decode(list(records.values())))
                on_batch(start + len(found))

    @property
    def _device(self) -> torch.device:
        return next(self.module.parameters()).device

    def outputs(self, pixels: NDArray[np.uint8]) -> Outputs:
        """Before any calibration, and on the CPU."""
        with evaluating(self.module):
            outputs = self.module.outputs(torch.from_numpy(pixels).to(self._device))
        return outputs.map(torch.Tensor.cpu)

    def judged(self, outputs: Outputs) -> tuple[Floats, dict[str, NDArray[Any]]]:
        """The probabilities, and the columns that say how sure the model is and how strange each input."""
        with torch.no_grad():
            logits, confidences, novelty, unknown = self.module.judge(outputs)
        top = (probs := logits.softmax(-1)).amax(1)
        columns = {"confidence": confidences.get(self.module.spec.confidence or "", top)}
        columns |= {SOFTMAX: top} | confidences if confidences else {}
        columns |= {} if novelty is None or unknown is None else {NOVELTY: novelty, "unknown": unknown}
        return probs.numpy(), {name: values.numpy() for name, values in columns.items()}

    def predictions(self, evaluated: Evaluated) -> Predictions:
        with torch.no_grad():
            log_probs = self.module.calibrated(evaluated.outputs).log_softmax(-1).numpy()
        columns = self.judged(evaluated.outputs)[1]
        learned = columns["confidence"] if self.module.spec.confidence else None
        strange = {name: columns.get(name) for name in (NOVELTY, "unknown")}
        return replace(evaluated.plain, log_probs=log_probs, learned=learned, **strange)  # type: ignore[arg-type]

    def _table(
        self, ids: Sequence[str], probs: Floats, judged: dict[str, NDArray[Any]], errors: dict[int, str]
    ) -> pa.Table:
        unread, names = np.isin(np.arange(len(ids)), list(errors)), np.array(self.classes, object)
        mask = unread if errors else None
        columns = {
            "id": pa.array(ids, pa.string()),
            "prediction": pa.array(names[probs.argmax(axis=1)], pa.string(), mask=mask),
        }
        columns |= {name: pa.array(values, mask=mask) for name, values in judged.items()}
        outcomes = decide(self.decisions, probs, judged["confidence"], judged.get("unknown"), self.classes)
        if "answer" in outcomes:
            columns[COLUMNS["answer"]] = pa.array(outcomes["answer"] & ~unread)
        if "set" in outcomes:
            order = np.argsort(-probs, axis=1)
            sets = [names[ranks[kept[ranks]]].tolist() for kept, ranks in zip(outcomes["set"], order, strict=True)]
            columns[COLUMNS["set"]] = pa.array(sets, pa.list_(pa.string()), mask=mask)
        if "flag" in outcomes:
            columns[COLUMNS["flag"]] = pa.array(outcomes["flag"], mask=mask)
        columns |= {f"prob_{name}": pa.array(probs[:, k], mask=mask) for k, name in enumerate(self.classes)}
        columns["error"] = pa.array(map(errors.get, range(len(ids))), pa.string())
        return with_model_id(pa.table(columns), self.model_id)
