"""The training loop. The trunk, the SGD baseline and every cyclic tail are all this one function."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import torch.nn.functional as F
from torch import Tensor

from swacal_ray.errors import DivergedError
from swacal_ray.swa import Scheduler
from swacal_ray.swa.batchnorm import evaluating, refresh_batchnorm
from swacal_ray.swa.schedule import SNAPSHOT_EXAMPLES
from swacal_ray.training.batches import Batches
from swacal_ray.training.examples import Examples, Streamed
from swacal_ray.training.inference import outputs
from swacal_ray.training.state import TrainState
from swacal_ray.training.throughput import Throughput

if TYPE_CHECKING:  # so that a benchmark of the loop needs only PyTorch
    from swacal_ray.swa import Snapshots

_TEMPERATURES = [step / 4 for step in range(-6, 7)]  # their logarithms: the best gives about a calibrated NLL
SETTLE_EVERY = 20
"""Steps between looks at the loss. Looking waits for the device, so it is not done on every step."""


def train(
    state: TrainState,
    steps: Iterable[tuple[Tensor, Tensor]],
    scheduler: Scheduler,
    snapshots: "Snapshots | None",
    batches: Batches,
    val: Examples,
    settled: Callable[[bool], None] = lambda ends_epoch: None,
) -> Throughput:
    """Take the `steps`, with a snapshot at each minimum of the rate. `batches` and `val` serve the passes between them.

    `settled` is called whenever the state is sound and complete: a moment to show progress or to checkpoint.
    """
    throughput = Throughput(streamed=isinstance(batches.examples, Streamed))
    state.classifier.train()
    for pixels, targets in throughput.timing(steps):
        state.update(pixels, targets)
        scheduler.step()

        ends_epoch = state.step % batches.steps_per_epoch == 0
        if scheduler.ends_cycle or ends_epoch or state.step % SETTLE_EVERY == 0:
            if not state.settle():
                raise _diverged(state, batches, scheduler)
            if scheduler.ends_cycle:
                _refresh_statistics(state, batches)
            if snapshots:
                snapshots.step(state.classifier)
            if ends_epoch:
                _close_epoch(state, batches, val, scheduler)
            settled(ends_epoch)
    return throughput


def _refresh_statistics(state: TrainState, batches: Batches) -> None:
    """Else a snapshot would predict with the statistics of earlier weights. Training itself never reads them."""
    steps = min(-(-SNAPSHOT_EXAMPLES // batches.size), batches.steps_per_pass)
    with state.quick_precision():
        refresh_batchnorm(state.classifier, (pixels for pixels, _ in batches.between(0, steps)), state.world)


def validate(state: TrainState, val: Examples) -> dict[str, float]:
    with evaluating(state.classifier), state.quick_precision():
        logits = outputs(state.classifier.outputs, val, state.options.batch_size, state.world)["logits"].double()
    return {
        "val_loss": F.cross_entropy(logits, val.labels).item() if logits.isfinite().all() else math.nan,
        "val_nll": min(F.cross_entropy(logits / 2**power, val.labels).item() for power in _TEMPERATURES),
        "val_accuracy": (logits.argmax(1) == val.labels).double().mean().item(),
    }


def _close_epoch(state: TrainState, batches: Batches, val: Examples, scheduler: Scheduler) -> None:
    state.share_buffers()
    if math.isnan((figures := validate(state, val))["val_loss"]):
        raise _diverged(state, batches, scheduler)
    loss, right, seen = state.tally.tolist()
    state.tally.zero_()
    state.history.append(
        {
            "step": state.step,
            "epoch": state.step // batches.steps_per_epoch,
            "train_loss": loss / seen,
            "train_accuracy": right / seen,
            **figures,
        }
    )


def _diverged(state: TrainState, batches: Batches, scheduler: Scheduler) -> DivergedError:
    epoch = (state.step - 1) // batches.steps_per_epoch + 1
    return DivergedError(
        f"Training diverged: the loss was NaN or infinite by step {state.step:,} (epoch {epoch}, "
        f"rate {scheduler.schedule.lr(state.step - 1):.3g})."
    )
