"""What a sweep asks of a search, and the simplest: every combination. Tune's are in `cluster/search.py`."""

import itertools
from collections.abc import Callable
from typing import Protocol

from swacal_ray.config import Settings, changed
from swacal_ray.errors import InputError
from swacal_ray.sweeps.space import Point, changes_at, label, space

MOST_POINTS = 1000
GoesOn = Callable[[str, int, float], bool]
"""Says whether a trunk trains on, from its key, the number of the rung that it has reached, and its NLL there."""


class Search(Protocol):
    left: int
    """How many more points it will ask for."""
    learns: bool
    """Whether results guide it, so that it should be asked only as room comes free."""

    def ask(self) -> Point: ...

    def tell(self, number: int, nll: float | None, stopped_at: int | None = None) -> None:
        """The result of the point that was asked for as `number`, counting from 0. None if it failed."""


def grid(settings: Settings) -> list[Point]:
    """Every combination. One that is not a valid setting is refused now, before anything has been paid for."""
    axes = space(settings)
    combinations = itertools.islice(itertools.product(*axes.values()), MOST_POINTS + 1)
    points = [dict(zip(axes, values, strict=True)) for values in combinations]
    if len(points) > MOST_POINTS:
        raise InputError(f"The grid has over {MOST_POINTS:,} points. Sample it with sweep.search=optuna.")
    for point in points:
        try:
            changed(settings, changes_at(point))
        except InputError as error:
            raise InputError(f"In the sweep, at {label(point)}: {error}") from None
    return points


def budget(settings: Settings) -> int:
    """The most points that a sampler draws."""
    return MOST_POINTS if settings.sweep.minutes else settings.sweep.trials


class Grid:
    learns = False

    def __init__(self, settings: Settings) -> None:
        self.points = grid(settings)
        self.left = len(self.points)

    def ask(self) -> Point:
        self.left -= 1
        return self.points[-self.left - 1]

    def tell(self, number: int, nll: float | None, stopped_at: int | None = None) -> None:
        pass
