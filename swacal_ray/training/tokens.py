"""What a transformer's frozen blocks make of each example, computed once. Every stage then runs only the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil
import torch
from torch import Tensor

from swacal_ray.events import Counted, Emit
from swacal_ray.networks.classifier import Classifier
from swacal_ray.store import Folder
from swacal_ray.store.tensors import read_tensors, write_tensors
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.swa.world import World
from swacal_ray.training.examples import Examples, InMemory, Subset
from swacal_ray.training.inference import outputs

_HOST_SHARE = 0.3  # of the machine's memory, for all its workers together
_PER_FILE, _BATCH = 256, 16


@dataclass(frozen=True)
class TokenCache:
    classifier: Classifier
    folder: Folder
    world: World
    training_type: torch.dtype
    """For the training split. All others are float32, as evaluation is."""

    def replace(self, splits: Mapping[str, Examples], neighbours: int, emit: Emit) -> Mapping[str, Examples]:
        """The splits as tokens, or as they are if those would take too much memory on any worker's machine."""
        with evaluating(self.classifier):
            shape = self.classifier.tokens(next(splits["val"].read(np.arange(1), 1))).shape[1:]
        types = {name: self.training_type if name == "train" else torch.float32 for name in splits}
        needed = sum(len(splits[name].labels) * shape.numel() * kind.itemsize for name, kind in types.items())
        is_too_much = needed * neighbours > _HOST_SHARE * psutil.virtual_memory().total
        if self.world.sum(torch.tensor(int(is_too_much), device=self.world.device)):
            return splits

        result, progress = {}, Counted("Running the frozen blocks", 0, sum(len(s.labels) for s in splits.values()))
        for name, examples in splits.items():
            tokens = torch.empty(len(examples.labels), *shape, dtype=types[name])
            for start in range(0, len(tokens), _PER_FILE):
                rows = np.arange(start, min(start + _PER_FILE, len(tokens)))
                emit(Counted(**vars(progress)))
                tokens[rows] = self._stored(f"{name}-{start:09d}.safetensors", Subset(examples, rows), types[name])
                progress.add(len(rows))
            result[name] = InMemory(tokens, examples.labels)
        return result

    def _stored(self, file: str, examples: Examples, kind: torch.dtype) -> Tensor:
        if self.world.on_first(partial(self.folder.has, file)):
            return read_tensors(self.folder, file)[0]["tokens"]
        with evaluating(self.classifier), torch.autocast(self.world.device.type, kind, enabled=kind != torch.float32):
            made = outputs(lambda pixels: {"tokens": self.classifier.tokens(pixels)}, examples, _BATCH, self.world)
        tokens = made["tokens"].to("cpu", kind)
        self.world.on_first(partial(write_tensors, self.folder, file, {"tokens": tokens}))
        return tokens
