"""A sweep's trials, arranged for the terminal, the page and the verdict."""

from collections.abc import Iterator
from typing import NamedTuple

from swacal_ray.run.selection import merit
from swacal_ray.store import Json
from swacal_ray.sweeps.space import label


class Result(NamedTuple):
    setting: str
    """The swept values, as a label."""
    cycle_epochs: float
    method: str
    figures: Json


def results(report: Json) -> Iterator[Result]:
    """Every trial's every method, without and with a calibration."""
    for row in report["trials"]:
        setting = label({axis: row[axis] for axis in report["sweep"]["axes"]})
        yield Result(setting, row["cycle_epochs"], row["method"], row)
        yield Result(setting, row["cycle_epochs"], row["scaled"]["name"], row["scaled"])


def leaders(report: Json) -> list[Result]:
    """For each setting its best method within the budget of forward passes, the best setting first."""
    budget = report["settings"]["eval.max_forward_passes"]
    best: dict[str, Result] = {}
    for result in sorted(
        results(report), key=lambda r: merit(r.figures["forward_passes"], r.figures["cv_nll"], budget)
    ):
        best.setdefault(result.setting, result)
    return list(best.values())
