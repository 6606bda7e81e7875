"""Which settings a sweep tries: every combination, or a budget of them chosen by Optuna."""

import itertools
from collections.abc import Mapping
from typing import Any, Protocol

from swacal_ray.config import Flat, Settings, changed, fingerprint
from swacal_ray.config.values import Range
from swacal_ray.errors import InputError
from swacal_ray.store import Folder

Point = dict[str, Any]
"""A value for each swept setting, under its name in the `sweep` section."""

AXES = {
    "seed": "seed",
    "start": "swa.start",
    "lr": "train.lr",
    "shape": "swa.shape",
    "peak_lr": "swa.peak_lr",
    "floor_lr": "swa.floor_lr",
    "cycle_epochs": "swa.cycle_epochs",
}
MOST_POINTS = 1000
_USUAL_CYCLES = (8, 4, 2)


def space(settings: Settings) -> dict[str, tuple[Any, ...] | Range]:
    """The values of each swept setting. If none is named, three cycle lengths."""
    named = {axis: values for axis in AXES if (values := getattr(settings.sweep, axis))}
    return named or {"cycle_epochs": tuple(settings.tail_epochs / cycles for cycles in _USUAL_CYCLES)}


def changes_at(point: Point) -> Flat:
    return {AXES[axis]: value for axis, value in point.items()}


def label(point: Mapping[str, Any]) -> str:
    return " ".join(
        f"{axis}={value:g}" if isinstance(value, float) else f"{axis}={value}" for axis, value in point.items()
    )


def grid(settings: Settings) -> list[Point]:
    """Every combination. One that is not a valid setting is refused now, before anything has been paid for."""
    axes = {axis: values for axis, values in space(settings).items() if isinstance(values, tuple)}
    points = [
        dict(zip(axes, values, strict=True))
        for values in itertools.islice(itertools.product(*axes.values()), MOST_POINTS + 1)
    ]
    if len(points) > MOST_POINTS:
        raise InputError(f"The grid has over {MOST_POINTS:,} points. Sample it with sweep.search=optuna.")
    for point in points:
        try:
            changed(settings, changes_at(point))
        except InputError as error:
            raise InputError(f"In the sweep, at {label(point)}: {error}") from None
    return points


class Search(Protocol):
    left: int
    """How many more points it will ask for."""
    learns: bool
    """Whether results guide it, so that it should be asked only as room comes free."""

    def ask(self) -> Point: ...

    def tell(self, number: int, nll: float | None) -> None:
        """The result of the point that was asked for as `number`, counting from 0. None if it failed."""


class Grid:
    learns = False

    def __init__(self, settings: Settings) -> None:
        self.points = grid(settings)
        self.left = len(self.points)

    def ask(self) -> Point:
        self.left -= 1
        return self.points[-self.left - 1]

    def tell(self, number: int, nll: float | None) -> None:
        pass


class Sampled:
    """Optuna's TPE. The points are stored as they are drawn, so a resumed sweep first goes back to those."""

    learns = True

    def __init__(self, settings: Settings, folder: Folder) -> None:
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        axes = space(settings)
        self.left = settings.sweep.trials
        self._folder, self._file = folder, f"{fingerprint(repr(axes))}.json"
        self._points: list[Point] = folder.read_json(self._file)["points"] if folder.has(self._file) else []
        self._distributions: dict[str, Any] = {
            axis: FloatDistribution(v.low, v.high, log=True) if isinstance(v, Range) else CategoricalDistribution(v)
            for axis, v in axes.items()
        }
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # A new seed after a resume, or the sampler would draw its first points over again.
        seed = (settings.seed + len(self._points)) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(self.left // 3, 2), constant_liar=True)
        self._study = optuna.create_study(sampler=sampler)
        for point in self._points:
            self._study.enqueue_trial(point)

    def ask(self) -> Point:
        trial = self._study.ask(self._distributions)
        if trial.number == len(self._points):
            self._points.append({axis: self._rounded(axis, value) for axis, value in trial.params.items()})
            self._folder.write_json(self._file, {"points": self._points})
        self.left -= 1
        return self._points[trial.number]

    def tell(self, number: int, nll: float | None) -> None:
        self._study.tell(number, float("inf") if nll is None else nll)  # so that it steers clear of failures

    def _rounded(self, axis: str, value: Any) -> Any:
        """Three digits, so that a winner can be typed into `swacal train` as it is shown."""
        span = self._distributions[axis]
        return min(max(float(f"{value:.3g}"), span.low), span.high) if hasattr(span, "low") else value
