"""Averages of a study's rows, with their spread over seeds."""

from collections import defaultdict
from collections.abc import Sequence

from swacal_ray.metrics import spread
from swacal_ray.store import Json
from swacal_ray.study.criteria import CRITERIA, MODELS

FIGURES = (*CRITERIA, "confidence", "noisy_confidence", "auroc")


def averages(rows: Sequence[Json]) -> Json:
    """By kind of data, then model, then figure. Each seed's data sets are averaged first, so `sd` is over seeds."""
    kinds = sorted({row["kind"] for row in rows})
    groups = {kind: [row for row in rows if row["kind"] == kind] for kind in kinds}
    return {
        kind: {model: _figures([row for row in group if row["model"] == model]) for model in MODELS}
        for kind, group in (groups | {"all": list(rows)} if len(kinds) > 1 else groups).items()
    }


def relative(rows: Sequence[Json]) -> list[Json]:
    """Each criterion less that of the plain model on the same data set and seed."""

    def problem(row: Json) -> tuple[object, ...]:
        return row["kind"], row["function"], row["degree"], row["seed"]

    plain = {problem(row): row for row in rows if row["model"] == "none"}
    return [row | {name: row[name] - plain[problem(row)][name] for name in CRITERIA} for row in rows]


def hardest(rows: Sequence[Json]) -> list[Json]:
    """The rows that the article charts: the highest degree, and the polynomial with coefficients if it was run."""
    functions = [row["function"] for row in rows]
    chosen = max(row["degree"] for row in rows), "coefficients" if "coefficients" in functions else functions[-1]
    return [row for row in rows if (row["degree"], row["function"]) == chosen]


def _figures(rows: Sequence[Json]) -> Json:
    figures = {}
    for name in FIGURES:
        by_seed = defaultdict(list)
        for row in rows:
            if row[name] is not None:
                by_seed[row["seed"]].append(row[name])
        figures[name] = spread([sum(values) / len(values) for values in by_seed.values()]) if by_seed else None
    return figures
