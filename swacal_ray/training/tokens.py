"""What a network's frozen part makes of each example, computed once. Every stage then runs only the rest."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from swacal_ray.config import fingerprint
from swacal_ray.environment import memory_limit
from swacal_ray.events import Counted, Emit
from swacal_ray.networks.classifier import Classifier
from swacal_ray.store import Folder
from swacal_ray.store.seal import checksum
from swacal_ray.store.tensors import read_tensors, write_tensors
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.swa.world import World
from swacal_ray.training.examples import Examples, InMemory, Phases, Rows, Subset
from swacal_ray.training.inference import outputs

_HOST_SHARE = 0.4  # of the machine's memory, for all its workers together
_PER_FILE, _PICTURES = 256, 16


@dataclass(frozen=True)
class Tokens:
    """A split whose first rows are `kept`. The others are computed whenever they are read."""

    kept: InMemory
    pixels: Examples
    compute: Callable[[Tensor], Tensor]

    @property
    def labels(self) -> Tensor:
        return self.pixels.labels

    def read(self, rows: Rows, size: int, phases: Phases = None) -> Iterator[Tensor]:
        """A clip always has its middle frames."""
        is_kept = rows < len(self.kept.pixels)
        if is_kept.all():
            yield from self.kept.read(rows, size)
            return
        kept, pixels = self.kept.read(rows[is_kept], 1), self.pixels.read(rows[~is_kept], 1)
        for start in range(0, len(rows), size):
            flags = is_kept[start : start + size].tolist()
            fresh = iter(() if all(flags) else self.compute(torch.cat([*islice(pixels, flags.count(False))])).split(1))
            yield torch.cat([next(kept if flag else fresh) for flag in flags])


@dataclass(frozen=True)
class TokenCache:
    classifier: Classifier
    cache: Folder
    inputs: object
    """Plain values that say which pixels it gets."""
    world: World
    is_quick: bool
    """Whether the training split is computed in bfloat16. All others are float32, as evaluation is."""

    def replace(self, splits: Mapping[str, Examples], neighbours: int, emit: Emit) -> dict[str, Examples]:
        """The splits as tokens. The first ones are read most often, and have the first claim on memory."""
        example = self._computed(torch.float32, next(splits["val"].read(np.arange(1), 1)))
        room, result = self._memory(neighbours), dict[str, Examples]()
        progress = Counted("Running the frozen blocks", 0, sum(len(split.labels) for split in splits.values()))
        for name, examples in splits.items():
            kind, count = torch.bfloat16 if name == "train" and self.is_quick else torch.float32, len(examples.labels)
            fitting = room // (example.numel() * kind.itemsize)
            tokens = torch.empty(
                count if count <= fitting else fitting // _PER_FILE * _PER_FILE, *example.shape[1:], dtype=kind
            )
            for start in range(0, len(tokens), _PER_FILE):
                rows = np.arange(start, min(start + _PER_FILE, count))
                emit(Counted(**vars(progress)))
                tokens[rows] = self._stored(f"{name}-{start:09d}.safetensors", Subset(examples, rows), kind)
                progress.add(len(rows))
            room -= tokens.nbytes
            result[name] = Tokens(InMemory(tokens, examples.labels), examples, partial(self._computed, kind))
        return result

    @cached_property
    def _folder(self) -> Folder:
        frozen = checksum(*(t.cpu().contiguous().numpy().data for t in self.classifier.frozen_tensors().values()))
        return self.cache / f"tokens-{fingerprint(self.inputs, frozen, self.is_quick)}"

    def _memory(self, neighbours: int) -> int:
        """Bytes, on the machine that has the least."""
        each = torch.zeros(self.world.size, dtype=torch.int64, device=self.world.device)
        each[self.world.rank] = int(_HOST_SHARE * memory_limit() / neighbours)
        return int(self.world.sum(each).min())

    def _computed(self, kind: torch.dtype, pixels: Tensor) -> Tensor:
        with evaluating(self.classifier), torch.autocast(self.world.device.type, kind, enabled=kind != torch.float32):
            return self.classifier.tokens(pixels).to(kind)

    def _stored(self, file: str, examples: Examples, kind: torch.dtype) -> Tensor:
        if self.world.on_first(partial(self._folder.has, file)):
            return read_tensors(self._folder, file)[0]["tokens"]
        size = max(_PICTURES // (self.classifier.architecture.frames or 1), 4)
        made = outputs(lambda pixels: {"tokens": self._computed(kind, pixels).float()}, examples, size, self.world)
        tokens = made["tokens"].to("cpu", kind)
        self.world.on_first(partial(write_tensors, self._folder, file, {"tokens": tokens}))
        return tokens
