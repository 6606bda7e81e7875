"""How fast training goes, and how much of its time it waits for data."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Throughput:
    streamed: bool = False
    steps: int = 0
    seconds: float = 0
    """With validation and snapshots."""
    waiting: float = 0
    """Seconds until batches came. A GPU may work off earlier steps meanwhile, so there this is an upper bound."""

    def timing(self, batches: Iterable[T]) -> Iterator[T]:
        """The first step does not count: it also starts the decoders, and compiles."""
        asked = None
        for batch in batches:
            came = time.perf_counter()
            yield batch
            done = time.perf_counter()
            if asked is not None:
                self.steps += 1
                self.seconds += done - asked
                self.waiting += came - asked
            asked = done
