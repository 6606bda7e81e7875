"""Ray Tune's Optuna searcher draws a sweep's points, and its ASHA scheduler stops the losers.

They are asked about whole trials and trunks, while Tune runs the pieces that those share. Neither needs a running Ray.
"""

from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from swacal_ray.config import Settings, fingerprint
from swacal_ray.store import Folder
from swacal_ray.sweeps.rungs import REDUCTION
from swacal_ray.sweeps.search import GoesOn, budget
from swacal_ray.sweeps.space import Point, Span, space

_METRIC, _TIME = "val_nll", "training_iteration"
_FAR_AHEAD = 0.9  # of the least NLL that has passed
_MOST_RANDOM = 10  # points before results guide the search


class Sampled:
    """The points are stored as they are drawn, so a resumed sweep first goes back to those."""

    learns = True

    def __init__(self, settings: Settings, folder: Folder) -> None:
        self._axes, self.left = space(settings), budget(settings)
        self._folder, self._file, self._asked = folder, f"{_name_of(self._axes)}.json", 0
        self._points: list[Point] = folder.read_json(self._file)["points"] if folder.has(self._file) else []
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # A new seed after a resume, or the sampler would draw its first points over again.
        seed, random = (settings.seed + len(self._points)) % 2**32, min(max(self.left // 3, 2), _MOST_RANDOM)
        self._searcher = OptunaSearch(
            {axis: _distribution(values) for axis, values in self._axes.items()},
            _METRIC,
            "min",
            [{axis: self._drawn_as(axis, value) for axis, value in point.items()} for point in self._points],
            optuna.samplers.TPESampler(seed=seed, n_startup_trials=random, constant_liar=True),
        )

    def ask(self) -> Point:
        drawn = self._searcher.suggest(str(self._asked))
        if self._asked == len(self._points):
            self._points.append({axis: self._value(axis, drawn[axis]) for axis in self._axes})
            self._folder.write_json(self._file, {"points": self._points})
        self.left, self._asked = self.left - 1, self._asked + 1
        return self._points[self._asked - 1]

    def tell(self, number: int, nll: float | None, stopped_at: int | None = None) -> None:
        result = {_METRIC: float("inf") if nll is None else nll, _TIME: stopped_at}  # it steers clear of failures
        if stopped_at:
            self._searcher.on_trial_result(str(number), result)
        self._searcher.on_trial_complete(str(number), None if stopped_at else result)

    def _drawn_as(self, axis: str, value: Any) -> Any:
        return value if isinstance(values := self._axes[axis], Span) else values.index(value)

    def _value(self, axis: str, drawn: Any) -> Any:
        """Three digits, so that a winner can be typed into `swacal train` as it is shown."""
        if not isinstance(values := self._axes[axis], Span):
            return values[drawn]
        return drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.3g}"), values.low), values.high)


def successive_halving(is_rationed: bool) -> GoesOn:
    """Points from a range keep getting a little better, so ASHA alone would pass nearly all. If rationed, at most half
    of the trunks that have begun pass the second rung, and a quarter the third, unless one is far ahead."""
    begun, passed = set[str](), defaultdict[int, list[float]](list)
    scheduler = ASHAScheduler(_TIME, _METRIC, "min", max_t=REDUCTION**3, grace_period=1, reduction_factor=REDUCTION)

    def goes_on(trunk: str, rung: int, nll: float) -> bool:
        trial = SimpleNamespace(trial_id=trunk)
        scheduler.on_trial_add(None, trial)
        word = scheduler.on_trial_result(None, trial, {_TIME: REDUCTION**rung, _METRIC: nll})
        begun.add(trunk)
        has_room = len(passed[rung]) < len(begun) / 2**rung or nll < _FAR_AHEAD * min(passed[rung])
        passes = word == scheduler.CONTINUE and (has_room or not is_rationed)
        passed[rung] += [nll] * passes
        return passes

    return goes_on


def _distribution(values: list[Any] | Span) -> BaseDistribution:
    if not isinstance(values, Span):
        return CategoricalDistribution(range(len(values)))
    kind: Any = IntDistribution if isinstance(values.low, int) else FloatDistribution
    return kind(values.low, values.high, log=values.low > 0)


def _name_of(axes: dict[str, list[Any] | Span]) -> str:
    """As format 1 spelled them, which had ranges of floats only."""
    spelled = (
        f"Range(low={v.low!r}, high={v.high!r})" if isinstance(v, Span) else repr(tuple(v)) for v in axes.values()
    )
    return fingerprint("{" + ", ".join(f"{axis!r}: {text}" for axis, text in zip(axes, spelled, strict=True)) + "}")
