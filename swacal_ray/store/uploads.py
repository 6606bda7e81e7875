"""Stores files behind the training loop's back, in the order in which they were handed over."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_MOST_PENDING = 4  # copies of the model held in memory before training waits for storage


class Uploads:
    """A failed upload fails all that follow it. So a checkpoint that is stored has every snapshot before it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._pending: deque[Future[None]] = deque()

    def submit(self, write: Callable[[], None]) -> Future[None]:
        self.wait(leaving=_MOST_PENDING - 1)
        before = self._pending[-1] if self._pending else None

        def in_order() -> None:
            if before:
                before.result()
            write()

        self._pending.append(self._thread.submit(in_order))
        return self._pending[-1]

    def check(self) -> None:
        self.wait(leaving=_MOST_PENDING)

    def wait(self, leaving: int = 0) -> None:
        """Return once at most that many are on their way. Raises if one has failed."""
        while self._pending and (len(self._pending) > leaving or self._pending[0].done()):
            self._pending.popleft().result()
