"""A model's id: a hash of all that decides its probabilities and its confidence, however that is stored."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import astuple

import torch

from swacal_ray.methods.spec import ModelSpec
from swacal_ray.store import Json


def model_id(spec: ModelSpec, read: Callable[[str], tuple[dict[str, torch.Tensor], Json]]) -> str:
    """Thresholds are no part of it, so one model keeps its id under any decisions."""
    network, whole = spec.architecture, hashlib.sha256()
    plain = spec.classes, astuple(spec.framing), network.name, network.size, network.frames, network.mean, network.std
    whole.update(json.dumps([*plain, spec.combine, spec.dropout_samples]).encode())

    def add(tensors: Mapping[str, torch.Tensor]) -> None:
        for name, tensor in sorted(tensors.items()):
            whole.update(name.encode())
            whole.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)

    frozen = read(spec.frozen)[0] if spec.frozen else {}
    for file in spec.members:
        add(frozen | read(file)[0])
    for stored in filter(None, (spec.calibrator, spec.scorers.get(spec.confidence or ""), *spec.adaptations)):
        numbers = {name: torch.tensor(value, dtype=torch.float64) for name, value in stored.numbers.items()}
        add(numbers | (read(stored.file)[0] if stored.file else {}))
    return whole.hexdigest()[:16]
