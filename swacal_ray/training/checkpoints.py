"""The states from which an unfinished stage of training picks up."""

import time
from concurrent.futures import Future
from typing import Any

from swacal_ray.errors import DamagedFileError
from swacal_ray.events import Emit, Notice
from swacal_ray.store import Folder
from swacal_ray.store.steps import step_file, steps_in
from swacal_ray.store.tensors import read_tensors, write_tensors
from swacal_ray.store.uploads import Uploads
from swacal_ray.training.state import Captured, TrainState

_KEPT = 2  # the newest, and one to fall back on if that turns out damaged


class Checkpoints:
    def __init__(self, folder: Folder, seconds: float) -> None:
        self.folder, self._seconds = folder, seconds
        self._taken = time.monotonic()
        self._upload: Future[None] | None = None

    def newest(self, before: int, emit: Emit) -> Captured | None:
        """The newest that is whole, of those before that step."""
        for step in reversed([step for step in steps_in(self.folder) if step < before]):
            try:
                return read_tensors(self.folder, step_file(step))
            except DamagedFileError:
                emit(Notice(f"The checkpoint of step {step:,} is damaged, so training goes back before it."))
        return None

    def step(self, state: TrainState, ends_epoch: bool, uploads: Uploads) -> None:
        """Take one after each epoch and on a timer, unless the last is still on its way."""
        is_due = ends_epoch or time.monotonic() - self._taken >= self._seconds
        if is_due and (self._upload is None or self._upload.done()):
            tensors, notes = state.capture()
            self._upload, self._taken = uploads.submit(lambda: self._write(tensors, notes)), time.monotonic()

    def pause(self, state: TrainState) -> None:
        """Take one now, from which training will go on as planned."""
        tensors, notes = state.capture()
        self._write(tensors, notes | {"paused": True})

    def _write(self, tensors: dict[str, Any], notes: dict[str, Any]) -> None:
        write_tensors(self.folder, step_file(notes["step"]), tensors, notes)
        for old in [step for step in steps_in(self.folder) if step <= notes["step"]][:-_KEPT]:
            self.folder.remove(step_file(old))
