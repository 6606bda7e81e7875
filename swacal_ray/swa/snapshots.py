"""Keeps a model's weights at each minimum of the rate, on a disk or in S3."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch import nn

from swacal_ray.errors import SwacalError
from swacal_ray.store import Folder
from swacal_ray.store.steps import check_snapshots, step_file
from swacal_ray.store.tensors import read_tensors, write_tensors
from swacal_ray.store.uploads import Uploads
from swacal_ray.swa.scheduler import Scheduler
from swacal_ray.swa.weights import Weights, plain_weights
from swacal_ray.swa.world import World


class Snapshots:
    """Uploads run in the background. Under DDP every rank makes the same calls, and the first one stores."""

    def __init__(
        self, place: str | Path | Folder, scheduler: Scheduler, weights_of: Callable[[Any], Weights] = plain_weights
    ) -> None:
        self.folder, self.scheduler, self.uploads = Folder.at(place), scheduler, Uploads()
        self._weights_of = weights_of
        self._last_step: int | None = None

    def step(self, model: nn.Module) -> None:
        """Call after `scheduler.step()`. A place that cannot be written fails in the first steps, not in the last."""
        step, before = self.scheduler.last_epoch, self._last_step
        self._last_step = step
        if step == before or not World.current().is_first:
            return
        self.uploads.check()
        if before is None and self.scheduler.schedule.snapshot_steps:
            self.uploads.submit(self.folder.probe)
        if self.scheduler.ends_cycle:
            weights = self._weights_of(model)
            self.uploads.submit(lambda: write_tensors(self.folder, step_file(step), weights))

    def wait(self) -> None:
        """Return once all is stored. Call it before you save a checkpoint, or resuming from that may skip one."""
        self.uploads.wait()

    def __iter__(self) -> Iterator[Weights]:
        """Exactly the snapshots of the schedule, one in memory at a time."""
        self.wait()
        steps = self.scheduler.schedule.snapshot_steps
        if self._last_step is not None and self._last_step < steps[-1]:  # the later ones would be another training's
            raise SwacalError(f"Training ended after {self._last_step:,} of the scheduler's {steps[-1]:,} total_steps.")
        check_snapshots(self.folder, steps)
        return (read_tensors(self.folder, step_file(step))[0] for step in steps)
