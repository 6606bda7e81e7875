"""The one object that holds all that training changes. Resuming and branching both just restore it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from swacal_ray.training.acceleration import autocast_type, needs_sync_batchnorm
from swacal_ray.training.classifier import Classifier, cpu_copy
from swacal_ray.training.objective import Objective
from swacal_ray.training.world import World


@dataclass(frozen=True)
class Optimization:
    batch_size: int
    seed: int = 0
    momentum: float = 0.9
    weight_decay: float = 0
    precision: str = "auto"
    confidence_loss: str = "log"
    softness: float = 1
    compile: bool = False


class TrainState:
    def __init__(self, classifier: Classifier, options: Optimization, world: World) -> None:
        self.step = 0
        self.updates = 0
        """Optimizer steps taken in the current stage."""
        self.history: list[dict[str, float]] = []
        """The curves of the current stage: a record for each epoch."""
        self.tally = torch.zeros(3, dtype=torch.float64, device=world.device)
        """This epoch's summed loss, right answers and examples, over all workers, up to the last `settle`."""
        self._unsettled = torch.zeros_like(self.tally)

        self.options, self.world = options, world
        self.classifier = _synchronised(classifier, options, world).to(world.device)
        self._objective: nn.Module = Objective(self.classifier, options.confidence_loss, options.softness)
        if options.compile:  # on a GPU as CUDA graphs, which launch a whole pass at once
            self._objective.compile(mode="reduce-overhead" if world.device.type == "cuda" else None, dynamic=False)
        if world.size > 1:
            # Running statistics play no part in a step, so they are not sent on every one; see `share_buffers`.
            self._objective = DistributedDataParallel(
                self._objective, forward_sync_buffers=False, gradient_as_bucket_view=True, static_graph=True
            )
        names = {tensor: name for name, tensor in self.classifier.tensors().items()}  # tied weights count once
        self._parameters = {name: tensor for tensor, name in names.items() if tensor.requires_grad}
        self._optimizer = torch.optim.SGD(
            self._parameters.values(), lr=0, momentum=options.momentum, weight_decay=options.weight_decay, fused=True
        )
        for parameter in self._parameters.values():  # so that the state has the same shape at every step
            self._optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        self._dtype = autocast_type(options.precision, world)
        self._scaler = torch.amp.GradScaler(world.device.type, enabled=self._dtype == torch.float16)

    def update(self, pixels: Tensor, targets: Tensor, lr: float) -> None:
        """One optimizer step on this worker's share of the batch. Nothing in it waits for the device."""
        self._seed_dropout()
        self._optimizer.param_groups[0]["lr"] = lr
        with torch.autocast(self.world.device.type, self._dtype, enabled=self._dtype is not None):
            loss, tally = self._objective(pixels, targets)
        self._unsettled += tally
        # DDP averages over workers, so this gives the mean over the global batch even where the shares differ.
        self._scaler.scale(loss * (self.world.size / self.options.batch_size)).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()

        self.step += 1
        self.updates += 1

    def quick_precision(self) -> torch.autocast:
        """For passes between steps: bfloat16 if training uses it. An overflow of float16 would look like divergence."""
        return torch.autocast(self.world.device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16)

    def settle(self) -> bool:
        """Pool the workers' tallies, and say whether the loss is still finite. This waits for the device."""
        self.tally += self.world.sum(self._unsettled)
        self._unsettled.zero_()
        return bool(self.tally.isfinite().all())

    def share_buffers(self) -> None:
        """Give every worker the first one's BatchNorm statistics, which are the ones that get stored."""
        self.world.copy_first(self.classifier.network.buffers())

    def begin_stage(self) -> None:
        self.updates, self.history = 0, []

    def capture(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """A copy of a settled state: its tensors, and the rest as plain values."""
        tensors = {f"weights.{key}": value for key, value in self.classifier.tensors().items()}
        notes: dict[str, Any] = {"step": self.step, "updates": self.updates, "history": list(self.history)}
        notes["scaler"] = self._scaler.state_dict()
        return cpu_copy(tensors | self._momenta() | {"tally": self.tally}), notes

    def restore(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        self.classifier.load({k.removeprefix("weights."): v for k, v in tensors.items() if k.startswith("weights.")})
        for key, tensor in (self._momenta() | {"tally": self.tally}).items():
            tensor.copy_(tensors[key])
        self.step, self.updates, self.history = notes["step"], notes["updates"], list(notes["history"])
        if notes["scaler"]:
            self._scaler.load_state_dict(notes["scaler"])

    def _momenta(self) -> dict[str, Tensor]:
        return {f"momentum.{name}": self._optimizer.state[p]["momentum_buffer"] for name, p in self._parameters.items()}

    def _seed_dropout(self) -> None:
        device = self.world.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        seeds = np.random.SeedSequence(self.options.seed, spawn_key=(self.step, self.world.rank))
        generator.manual_seed(int(seeds.generate_state(1)[0]))


def _synchronised(classifier: Classifier, options: Optimization, world: World) -> Classifier:
    if needs_sync_batchnorm(options.batch_size, world):
        from timm.layers import convert_sync_batchnorm  # PyTorch's own drops the activation that timm fuses in

        classifier.network = convert_sync_batchnorm(classifier.network)
    return classifier
