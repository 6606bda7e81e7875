"""The one object that holds all that training changes. Resuming and branching both just restore it."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from swacal_ray.networks.classifier import Classifier
from swacal_ray.networks.layers import depths
from swacal_ray.swa.weights import Weights, cpu_copy
from swacal_ray.swa.world import World
from swacal_ray.training.acceleration import autocast_type, needs_sync_batchnorm
from swacal_ray.training.objective import Objective
from swacal_ray.training.optimizers import Optimizer, Sgd
from swacal_ray.training.optimizers.storing import load_state, saved_state

Captured = tuple[Weights, dict[str, Any]]
"""A copy of a state: its tensors, and the rest as plain values."""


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
    optimizer: type[Optimizer] = Sgd
    layer_decay: float = 1
    label_smoothing: float = 0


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
        if classifier.has_tokens:
            classifier.draw_as_part(world.share(options.batch_size), options.batch_size)
        self._objective: nn.Module = Objective(
            self.classifier, options.confidence_loss, options.softness, options.label_smoothing
        )
        if options.compile:  # on a GPU as CUDA graphs, which launch a whole pass at once
            self._objective.compile(mode="reduce-overhead" if world.device.type == "cuda" else None, dynamic=False)
        if world.size > 1:
            # Running statistics play no part in a step, so they are not sent on every one; see `share_buffers`.
            self._objective = DistributedDataParallel(
                self._objective, forward_sync_buffers=False, gradient_as_bucket_view=True, static_graph=True
            )
        names = {tensor: name for name, tensor in self.classifier.tensors().items()}  # tied weights count once
        self._parameters = {name: tensor for tensor, name in names.items() if tensor.requires_grad}
        part = options.optimizer()
        groups = [{"lr": 1.0} | group for group in part.groups(self._parameters)]
        if options.layer_decay < 1:
            groups = _by_depth(groups, self._parameters, options.layer_decay)
        groups = [group | {"initial_lr": group["lr"]} for group in groups]  # which the scheduler multiplies
        self.optimizer = part.build(groups, options.momentum, options.weight_decay)
        self._dtype = autocast_type(options.precision, world)
        self._scaler = torch.amp.GradScaler(world.device.type, enabled=self._dtype == torch.float16)

    def update(self, pixels: Tensor, targets: Tensor) -> None:
        """One optimizer step on this worker's share of the batch. Nothing in it waits for the device."""
        stream = 0 if self.classifier.has_tokens else self.world.rank
        seeds = np.random.SeedSequence(self.options.seed, spawn_key=(self.step, stream))
        self.world.seed(int(seeds.generate_state(1)[0]))  # for dropout
        with torch.autocast(self.world.device.type, self._dtype, enabled=self._dtype is not None):
            loss, tally = self._objective(pixels, targets)
        self._unsettled += tally
        # DDP averages over workers, so this gives the mean over the global batch even where the shares differ.
        self._scaler.scale(loss * (self.world.size / self.options.batch_size)).backward()
        with self.quick_precision() if self.options.optimizer.autocasts else nullcontext():
            self._scaler.step(self.optimizer)
        self._scaler.update()
        self.optimizer.zero_grad()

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

    def capture(self) -> Captured:
        """Call it on a settled state."""
        tensors = {f"weights.{key}": value for key, value in self.classifier.tensors().items()}
        notes: dict[str, Any] = {"step": self.step, "updates": self.updates, "history": list(self.history)}
        notes["scaler"] = self._scaler.state_dict()
        return cpu_copy(tensors | {"tally": self.tally}) | {"optimizer": saved_state(self.optimizer)}, notes

    def restore(self, tensors: Weights, notes: dict[str, Any]) -> None:
        self.classifier.load({k.removeprefix("weights."): v for k, v in tensors.items() if k.startswith("weights.")})
        if "optimizer" in tensors:
            load_state(self.optimizer, tensors["optimizer"])
        else:  # format 1 stored only SGD's momenta
            for name, parameter in self._parameters.items():
                self.optimizer.state[parameter]["momentum_buffer"].copy_(tensors[f"momentum.{name}"])
        self.tally.copy_(tensors["tally"])
        self.step, self.updates, self.history = notes["step"], notes["updates"], list(notes["history"])
        if notes["scaler"]:
            self._scaler.load_state_dict(notes["scaler"])


def _by_depth(groups: list[dict[str, Any]], parameters: Weights, decay: float) -> list[dict[str, Any]]:
    """Each block's rate is `decay` times that of the next."""
    depth = {parameters[name]: number for name, number in depths(parameters).items()}
    top = max(depth.values())
    return [
        group
        | {"params": [one for one in group["params"] if depth[one] == own], "lr": group["lr"] * decay ** (top - own)}
        for group in groups
        for own in sorted({depth[one] for one in group["params"]})
    ]


def _synchronised(classifier: Classifier, options: Optimization, world: World) -> Classifier:
    if needs_sync_batchnorm(options.batch_size, world):
        from timm.layers import convert_sync_batchnorm  # PyTorch's own drops the activation that timm fuses in

        classifier.network = convert_sync_batchnorm(classifier.network)
    return classifier
