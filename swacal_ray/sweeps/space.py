"""The settings that a sweep varies, and the values that each may take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from swacal_ray.config import Flat, Settings
from swacal_ray.config.load import typed
from swacal_ray.config.scopes import scope_of
from swacal_ray.config.values import Range
from swacal_ray.errors import InputError

Point = dict[str, Any]
"""A value for each axis: a name in the `sweep` section, or the key of a setting under `sweep.over`."""
AXES = {
    "seed": "seed",
    "start": "swa.start",
    "lr": "train.lr",
    "shape": "swa.shape",
    "peak_lr": "swa.peak_lr",
    "floor_lr": "swa.floor_lr",
    "cycle_epochs": "swa.cycle_epochs",
}
_USUAL_CYCLES = (8, 4, 2)
_OF_TRAINING = ("data", "trunk", "tail", "schedule")


class Span(NamedTuple):
    """Sampled evenly on a logarithmic scale, or from 0 on a linear one. Whole ends give whole values."""

    low: float
    high: float


def space(settings: Settings) -> dict[str, list[Any] | Span]:
    """If no setting is named, three cycle lengths."""
    named = {axis: values for axis in AXES if (values := getattr(settings.sweep, axis))}
    axes = {axis: Span(v.low, v.high) if isinstance(v, Range) else list(v) for axis, v in named.items()}
    for key, values in settings.sweep.over.items():
        if twice := [axis for axis in named if AXES[axis] == key]:
            raise InputError(f"sweep.{twice[0]} and sweep.over.{key} are the same setting. Give one.")
        axes[key] = _axis(key, values)
    return axes or {"cycle_epochs": [settings.tail_epochs / cycles for cycles in _USUAL_CYCLES]}


def _axis(key: str, values: str | tuple[Any, ...]) -> list[Any] | Span:
    if (scope_of(key) not in _OF_TRAINING and key != "train.soup") or key in ("train.minutes", "model.checkpoint"):
        raise InputError(f"sweep.over.{key}: a sweep varies how a network is trained, which that setting does not.")
    if not isinstance(values, str):
        given = [typed(key, value) for value in values]
        return [value for number, value in enumerate(given) if value not in given[:number]]
    low, high = (typed(key, end) for end in values.split(".."))
    if not all(type(end) in (int, float) for end in (low, high)) or not 0 <= low < high:
        raise InputError(f"sweep.over.{key}={values}: a range is LOW..HIGH, of a number, with the lower value first.")
    return Span(low, high)


def is_sampled(settings: Settings) -> bool:
    return settings.sweep.search != "grid" or any(isinstance(axis, Span) for axis in space(settings).values())


def changes_at(point: Point) -> Flat:
    return {AXES.get(axis, axis): value for axis, value in point.items()}


def label(point: Mapping[str, Any]) -> str:
    """As it would be typed."""
    return " ".join(f"{axis}={_word(value)}" for axis, value in point.items())


def _word(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_word, value))
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)
