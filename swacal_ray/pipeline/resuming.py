"""Where a stage picks up, and what it leaves behind as it goes."""

import time
from dataclasses import asdict

from swacal_ray.pipeline.events import Emit, Notice, Stepped
from swacal_ray.pipeline.stage import Stage
from swacal_ray.store.folder import Json
from swacal_ray.store.stage import EVALUATION, FINAL, STATE, TRAINING, step_file, steps_in
from swacal_ray.store.tensors import DamagedFileError, Weights, read_tensors, write_tensors
from swacal_ray.store.uploads import Uploads
from swacal_ray.training.loop import Recorder
from swacal_ray.training.pace import Pace
from swacal_ray.training.state import TrainState


def last_checkpoint(stage: Stage, emit: Emit) -> tuple[Weights, Json] | None:
    """The newest checkpoint that is whole and has every snapshot before it."""
    files = stage.files
    stored = set(steps_in(files.snapshots))
    first_missing = min(set(stage.schedule.snapshot_steps) - stored, default=stage.schedule.stop + 1)
    for step in reversed([step for step in steps_in(files.checkpoints) if step < first_missing]):
        try:
            checkpoint = read_tensors(files.checkpoints, step_file(step))
        except DamagedFileError:
            emit(Notice(f"The checkpoint of step {step:,} is damaged, so training goes back before it."))
        else:
            emit(Notice(f"Resuming {stage.kind} at step {step:,}."))
            return checkpoint
    return None


class StageRecorder(Recorder):
    """The first worker's record of a stage: snapshots, a checkpoint each epoch and on a timer, and progress."""

    def __init__(self, stage: Stage, checkpoint_seconds: float, emit: Emit) -> None:
        self._stage, self._interval, self._emit = stage, checkpoint_seconds, emit
        self._uploads = Uploads(stage.files)
        self._last_checkpoint = time.monotonic()
        for marker in (EVALUATION, TRAINING):  # left over where a lost snapshot makes the stage train again
            stage.files.home.remove(marker)

    def snapshot(self, state: TrainState) -> None:
        self._uploads.snapshot(state.step, state.classifier.weights())

    def settled(self, state: TrainState, ends_epoch: bool) -> None:
        due = ends_epoch or time.monotonic() - self._last_checkpoint >= self._interval
        if due and state.step < self._stage.schedule.stop:
            self._uploads.checkpoint(state.step, state.capture)
            self._last_checkpoint = time.monotonic()
        self._emit(Stepped(self._stage.key, state.step, state.history[-1] if ends_epoch else None))

    def drain(self) -> None:
        self._uploads.close()


def store_result(stage: Stage, state: TrainState, pace: Pace, is_streamed: bool) -> None:
    """Store what the stage trained, mark it as trained, and only then let its checkpoints go."""
    if stage.kind == "trunk":
        write_tensors(stage.files.home, STATE, *state.capture())
    elif stage.kind != "cycles":
        write_tensors(stage.files.home, FINAL, state.classifier.weights())
    record: Json = {"steps": state.updates, "workers": state.world.size, "device": state.world.device.type}
    record |= {"history": state.history, "pace": asdict(pace) | {"streamed": is_streamed}}
    stage.files.home.write_json(TRAINING, record)
    stage.files.checkpoints.remove("")
