"""The training loop. The trunk, the SGD baseline and every cyclic tail are all this one function."""

import torch.nn.functional as F

from swacal_ray.errors import DivergedError
from swacal_ray.training.batches import Batches
from swacal_ray.training.batchnorm import refresh_batchnorm
from swacal_ray.training.examples import Examples
from swacal_ray.training.inference import evaluating, outputs
from swacal_ray.training.pace import Pace
from swacal_ray.training.schedule import Schedule
from swacal_ray.training.state import TrainState

SNAPSHOT_EXAMPLES = 1024
SETTLE_EVERY = 20
"""Steps between looks at the loss. Looking waits for the device, so it is not done on every step."""


class Recorder:
    """What the loop tells the outside. By itself it keeps nothing."""

    def snapshot(self, state: TrainState) -> None:
        """Keep the weights: the rate is at a minimum."""

    def settled(self, state: TrainState, ends_epoch: bool) -> None:
        """The state is sound and complete, so this is a moment to show progress or to checkpoint."""

    def drain(self) -> None:
        """Wait until all that was to be kept is stored."""


def train(state: TrainState, batches: Batches, schedule: Schedule, val: Examples, recorder: Recorder) -> Pace:
    """Advance `state` to the end of `schedule`, with a snapshot at each minimum of the rate."""
    minima, pace = frozenset(schedule.snapshot_steps), Pace()
    state.classifier.train()
    for pixels, targets in pace.timing(batches.between(state.step, schedule.stop)):
        state.update(pixels, targets, lr=schedule.lr(state.step))

        ends_cycle, ends_epoch = state.step in minima, state.step % batches.steps_per_epoch == 0
        if ends_cycle or ends_epoch or state.step % SETTLE_EVERY == 0:
            if not state.settle():
                raise _diverged(state, batches, schedule)
            if ends_cycle:
                _refresh_statistics(state, batches)
                recorder.snapshot(state)
            if ends_epoch:
                _close_epoch(state, batches, val, schedule)
            recorder.settled(state, ends_epoch)
    return pace


def _refresh_statistics(state: TrainState, batches: Batches) -> None:
    """Else a snapshot would predict with the statistics of earlier weights. Training itself never reads them."""
    steps = min(-(-SNAPSHOT_EXAMPLES // batches.size), batches.steps_per_epoch)
    with state.quick_precision():
        refresh_batchnorm(state.classifier, (pixels for pixels, _ in batches.between(0, steps)), state.world)


def _close_epoch(state: TrainState, batches: Batches, val: Examples, schedule: Schedule) -> None:
    state.share_buffers()
    with evaluating(state.classifier), state.quick_precision():
        logits = outputs(lambda pixels: state.classifier(pixels).double(), val, batches.size, state.world)
    if not logits.isfinite().all():
        raise _diverged(state, batches, schedule)
    loss, right, seen = state.tally.tolist()
    state.tally.zero_()
    state.history.append(
        {
            "step": state.step,
            "epoch": state.step // batches.steps_per_epoch,
            "train_loss": loss / seen,
            "train_accuracy": right / seen,
            "val_loss": F.cross_entropy(logits, val.labels).item(),
            "val_accuracy": (logits.argmax(1) == val.labels).double().mean().item(),
        }
    )


def _diverged(state: TrainState, batches: Batches, schedule: Schedule) -> DivergedError:
    epoch = (state.step - 1) // batches.steps_per_epoch + 1
    return DivergedError(
        f"Training diverged: the loss was NaN or infinite by step {state.step:,} (epoch {epoch}, "
        f"rate {schedule.lr(state.step - 1):.3g})."
    )
