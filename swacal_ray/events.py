"""What the workers tell the driver while they work. Events feed the display and MLflow; no result travels this way."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Status:
    """What is going on now."""

    text: str


@dataclass(frozen=True)
class Notice:
    """Something that should stay on the screen."""

    text: str


@dataclass
class Counted:
    what: str
    done: int
    total: int

    def add(self, count: int) -> "Counted":
        self.done += count
        return self


@dataclass(frozen=True)
class Stepped:
    stage: str
    """The stage's key."""
    step: int
    epoch: dict[str, float] | None = None
    """The record of the epoch that this step ended, if it ended one."""


@dataclass(frozen=True)
class Damaged:
    """A stored file that a worker could not use."""

    file: str


Event = Status | Notice | Counted | Stepped | Damaged
Emit = Callable[[Event], None]
