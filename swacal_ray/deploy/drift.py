"""Whether unlabelled inputs are like the held-out data, and what can still be said of the answers to them."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import nnls
from scipy.stats import ks_2samp
from torch import Tensor

from swacal_ray.calibration.base import Labelled, Outputs
from swacal_ray.calibration.gaussians import fit_whitening, whitened
from swacal_ray.deploy.predictor import NOT_FINITE, NOVELTY, Predictor
from swacal_ray.methods.reference import MOST
from swacal_ray.metrics import Floats
from swacal_ray.store import Json

FALSE_ALARMS = 0.01
_PERMUTATIONS = 1999
_NEAR, _SMALL_CHANGE, _LEAST_TO_ESTIMATE = 1.0, 0.04, 50
_QUANTILES = np.linspace(0, 1, 21)


@dataclass
class Seen:
    """What is kept of any number of inputs: sums, and a random sample. Those of several parts can be joined."""

    count: int = 0
    sums: dict[str, Floats] = field(default_factory=dict)
    sample: dict[str, Floats] = field(default_factory=dict)
    unread: int = 0
    first_error: str | None = None

    def add(self, other: Self) -> Self:
        self.count, self.unread = self.count + other.count, self.unread + other.unread
        self.first_error = self.first_error or other.first_error
        self.sums |= {name: self.sums.get(name, 0) + value for name, value in other.sums.items()}
        self.sample |= {
            name: np.concatenate([self.sample.get(name, new[:0]), new]) for name, new in other.sample.items()
        }
        kept = np.argsort(self.sample["lot"], kind="stable")[:MOST] if self.sample else ()
        self.sample = {name: values[kept] for name, values in self.sample.items()}
        return self


class Monitor:
    def __init__(self, model: Predictor, reference: Labelled) -> None:
        self.model, self._labels = model, reference.labels.numpy()
        self._probs, self._usual = self._measured(reference.outputs)
        self._accuracy = float(np.mean(self._probs.argmax(axis=1) == self._labels))
        self._threshold = np.quantile(self._usual["confidence"], 1 - self._accuracy)

    def look_at(self, ids: list[str], files: list[str], on_batch: Callable[[int], None] = lambda done: None) -> Seen:
        seen = Seen()

        def on_error(row: int, why: str) -> None:
            seen.add(Seen(unread=1, first_error=f"{ids[row]}: {why}"))

        for rows, outputs in self.model.outputs_of(files, on_error, on_batch):
            is_finite = outputs.logits.isfinite().all(1).numpy()
            for row in np.array(rows)[~is_finite]:
                on_error(row, NOT_FINITE)
            seen.add(self.summary(outputs.take(is_finite), [ids[row] for row in np.array(rows)[is_finite]]))
        return seen

    def summary(self, outputs: Outputs, ids: list[str]) -> Seen:
        probs, measured = self._measured(outputs)
        sums = {"probs": probs.sum(axis=0), "right": self._chances(measured["confidence"]).sum()}
        sums["unknown"] = measured["unknown"].sum()
        lots = [int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) for name in ids]
        return Seen(len(ids), sums, measured | {"lot": np.array(lots, float)})

    def findings(self, seen: Seen) -> Json:
        """Each of three tests is valid by itself, so the least p-value times three is too."""
        usual, new = self._usual, seen.sample
        p_value, distance = _compare_means(torch.from_numpy(usual["features"]), torch.from_numpy(new["features"]))
        tests: Json = {"features": {"p_value": p_value, "distance": distance}}
        for name in ("confidence", NOVELTY):
            tests[name] = {"p_value": float(ks_2samp(usual[name].round(5), new[name].round(5)).pvalue)}
            tests[name] |= {
                key: np.quantile(of[name], _QUANTILES).tolist() for key, of in (("usual", usual), ("now", new))
            }
        p_value, estimate = (
            min(len(tests) * min(test["p_value"] for test in tests.values()), 1),
            seen.sums["right"] / seen.count,
        )
        drifted = p_value < FALSE_ALARMS
        is_near = not drifted or (distance < _NEAR and abs(estimate - self._accuracy) < _SMALL_CHANGE)
        can_estimate = is_near and min(seen.count, len(self._labels)) >= _LEAST_TO_ESTIMATE
        usual_shares = np.bincount(self._labels, minlength=len(self.model.classes)) / len(self._labels)
        shares = zip(self.model.classes, usual_shares, self._class_shares(seen.sums["probs"] / seen.count), strict=True)
        return {
            "model_id": self.model.model_id,
            "n": seen.count,
            "drifted": bool(drifted),
            "p_value": p_value,
            "unknown_share": float(seen.sums["unknown"] / seen.count),
            "estimated_accuracy": float(np.clip(estimate, 0, 1)) if can_estimate else None,
            "class_shares": [{"class": name, "usual": float(was), "now": float(now)} for name, was, now in shares],
            "tests": tests,
            "usual": {"n": len(self._labels), "accuracy": self._accuracy} | self.model.module.spec.unknown,
            "unread": seen.unread,
        }

    def _measured(self, outputs: Outputs) -> tuple[Floats, dict[str, Floats]]:
        assert outputs.features is not None
        probs, columns = self.model.judged(outputs)
        measured = {name: columns[name] for name in ("confidence", NOVELTY, "unknown")}
        return probs, measured | {"features": F.normalize(outputs.features).float().numpy()}

    def _chances(self, confidence: Floats) -> Floats:
        """Of being right. Their mean joins two estimates: the share above a threshold that as many held-out examples
        pass as are right (Garg et al. 2022), and the change in mean confidence (Guillory et al. 2021)."""
        return ((confidence >= self._threshold) + self._accuracy + confidence - self._usual["confidence"].mean()) / 2

    def _class_shares(self, mean_probs: Floats) -> Floats:
        """The mix of classes whose usual probabilities come nearest to these (Lipton et al. 2018)."""
        typical = np.eye(len(mean_probs))  # as if one more example of each class had been sure and right
        np.add.at(typical, self._labels, self._probs)
        shares = nnls((typical / typical.sum(axis=1, keepdims=True)).T, mean_probs)[0]
        return shares / shares.sum()


def _compare_means(usual: Tensor, new: Tensor) -> tuple[float, float]:
    """Hotelling's test by permutation, and the distance of the means in standard deviations, less that of chance."""
    pooled = torch.cat([usual, new])
    points = whitened(fit_whitening(pooled - pooled.mean(0)), pooled - pooled.mean(0))
    contrast = np.r_[np.full(len(usual), 1 / len(usual)), np.full(len(new), -1 / len(new))].astype(np.float32)
    shuffled = np.random.default_rng(0).permuted(np.tile(contrast, (_PERMUTATIONS, 1)), axis=1)
    gaps = (torch.from_numpy(np.vstack([contrast, shuffled])) @ points).square().sum(1)
    squared = max(float(gaps[0] - gaps[1:].mean()), 0)
    between = squared * len(usual) * len(new) / len(pooled) ** 2  # the share of the pooled variance that the gap makes
    return float((gaps >= gaps[0] * (1 - 1e-5)).double().mean()), math.sqrt(squared / max(1 - between, 1e-3))
