"""What one MLflow run is to hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from swacal_ray.store import Folder


class Point(NamedTuple):
    metric: str
    step: int
    value: float


class Data(NamedTuple):
    name: str
    digest: str
    place: str
    sizes: Mapping[str, int]


@dataclass(frozen=True)
class Record:
    """One MLflow run. The keys of one run folder's records have its id before their first hyphen."""

    key: str
    name: str
    params: Mapping[str, object]
    tags: Mapping[str, object] = field(default_factory=dict)
    points: Sequence[Point] = ()
    files: Callable[[], Mapping[str, bytes]] = dict
    model: Folder | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    """The model's."""
    data: Data | None = None
    status: str = "FINISHED"
