"""Stores snapshots and checkpoints behind the training loop's back, in the order in which they were taken."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from swacal_ray.store.folder import Json
from swacal_ray.store.stage import StageFiles, step_file, steps_in
from swacal_ray.store.tensors import Weights, write_tensors

KEPT_CHECKPOINTS = 2  # the newest, and one to fall back on if that turns out damaged
_MAX_PENDING = 4  # copies of the model held in memory before training waits for storage


class Uploads:
    """A checkpoint is written only after every earlier snapshot, so resuming from it can never skip one."""

    def __init__(self, files: StageFiles) -> None:
        self._files = files
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._pending: deque[Future[None]] = deque()
        self._checkpoint: Future[None] | None = None

    def snapshot(self, step: int, weights: Weights) -> None:
        self._submit(lambda: write_tensors(self._files.snapshots, step_file(step), weights))

    def checkpoint(self, step: int, capture: Callable[[], tuple[Weights, Json]]) -> None:
        """Store what `capture` returns, unless the last checkpoint is still on its way."""
        if self._checkpoint is None or self._checkpoint.done():
            tensors, notes = capture()
            self._checkpoint = self._submit(lambda: self._write_checkpoint(step, tensors, notes))

    def close(self) -> None:
        """Wait until everything is stored, and raise if anything was not."""
        self._thread.shutdown()
        while self._pending:
            self._pending.popleft().result()

    def _write_checkpoint(self, step: int, tensors: Weights, notes: Json) -> None:
        folder = self._files.checkpoints
        write_tensors(folder, step_file(step), tensors, notes)
        for old in [stored for stored in steps_in(folder) if stored <= step][:-KEPT_CHECKPOINTS]:
            folder.remove(step_file(old))

    def _submit(self, write: Callable[[], None]) -> Future[None]:
        while self._pending and (self._pending[0].done() or len(self._pending) >= _MAX_PENDING):
            self._pending.popleft().result()
        before = self._pending[-1] if self._pending else None

        def in_order() -> None:
            if before:
                before.result()  # a failed upload fails all that follow it
            write()

        self._pending.append(self._thread.submit(in_order))
        return self._pending[-1]
