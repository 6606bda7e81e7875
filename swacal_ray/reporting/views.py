"""Which rows of a report are worth showing where there is no room for all."""

from swacal_ray.metrics.classes import IMBALANCED
from swacal_ray.store import Json

_MOST_CLASSES = 12


def best_of_each(report: Json) -> list[str]:
    """The first method as it is, and each method with the calibration that did best on validation data."""
    methods = report["methods"]
    best: dict[str, str] = {}
    for name in sorted(methods, key=lambda name: methods[name]["cv_nll"]):
        best.setdefault(name.partition("+")[0], name)
    return [name for name in methods if name in (next(iter(methods)), report["selected"], *best.values())]


def rarest(report: Json) -> list[Json]:
    return sorted((row for row in report["by_class"] if row["count"]), key=lambda row: row["count"])[:_MOST_CLASSES]


def has_rare_classes(report: Json) -> bool:
    return max(row["count"] for row in report["by_class"]) >= IMBALANCED * rarest(report)[0]["count"]
