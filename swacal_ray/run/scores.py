"""A method's row in the report, from its stored outputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from swacal_ray.data.corruptions import CORRUPTED, VARIANTS
from swacal_ray.data.manifest import OPEN
from swacal_ray.data.shift import SHIFT
from swacal_ray.methods.model import load_fitted
from swacal_ray.methods.spec import Candidate, candidates_of
from swacal_ray.metrics import Predictions, nll_difference, score, spread
from swacal_ray.metrics.shift import corruption_table, open_set, under_corruption
from swacal_ray.run.graph import Graph
from swacal_ray.run.outputs import read_outputs
from swacal_ray.stages.plan import Plan
from swacal_ray.store import Json
from swacal_ray.store.tensors import read_tensors

_OVER_SEEDS = ("accuracy", "confidence", "nll", "brier", "ece", "rmsce", "mce", "aurc", "auroc", "fpr_at_95")


def with_predictions(
    plan: Plan, candidates: Iterable[Candidate], *splits: str
) -> Iterator[tuple[Candidate, dict[str, Predictions]]]:
    """Each with its predictions for those splits, or for all. A method's files are read once for all its candidates."""
    root, splits = plan.run.root, splits or (*plan.held_out, *[CORRUPTED] * plan.settings.eval.corruptions)
    for (branch, _), alike in groupby(candidates, lambda c: (c.branch, c.method)):
        fitted = [(candidate, *load_fitted(candidate.spec, partial(read_tensors, root))) for candidate in alike]
        parts = [one.part for _, calibrator, scorers in fitted for one in (calibrator, *scorers.values()) if one]
        features = any(part.needs_features for part in parts)
        stored = {split: read_outputs(root, branch, fitted[0][0].spec, split, features) for split in splits}
        for candidate, calibrator, scorers in fitted:
            scorer = scorers.get(candidate.spec.confidence or "")
            yield candidate, {split: outputs.predictions(calibrator, scorer) for split, outputs in stored.items()}


def reference_of(graph: Graph) -> Predictions | None:
    """The test predictions that every method is compared with."""
    rivals = [c for c in candidates_of(graph.baseline) if c.name == graph.reference] if graph.baseline else []
    return next((predictions["test"] for _, predictions in with_predictions(graph.plan, rivals, "test")), None)


def row_of(
    plan: Plan, candidate: Candidate, predicted: Mapping[str, Predictions], reference: Predictions | None
) -> Json:
    bins, calibrator = plan.settings.eval.bins, candidate.spec.calibrator
    row = {
        "forward_passes": candidate.spec.forward_passes,
        "temperature": calibrator and calibrator.numbers.get("temperature"),
        "cv_nll": candidate.cv_nll,
        **candidate.facts,
        **{split: score(predicted[split], bins) for split in ("val", "test", SHIFT) if split in predicted},
        "nll_difference": reference and nll_difference(predicted["test"], reference),
    }
    if OPEN in predicted:
        row[OPEN] = open_set(predicted["test"], predicted[OPEN])
    if CORRUPTED in predicted:
        row[CORRUPTED] = under_corruption(corruption_table(predicted[CORRUPTED], VARIANTS), bins)
    return row


def over_seeds(graph: Graph, methods: Json) -> dict[str, Json]:
    """For each method that every seed has of its own, the mean and spread of its main figures."""
    rows, shared = {name: [row] for name, row in methods.items()}, {stage.key for stage in graph.calibrations}
    for other in graph.other_seeds:
        reference, own = reference_of(other), candidates_of(*(s for s in other.calibrations if s.key not in shared))
        for candidate, predictions in with_predictions(other.plan, own):
            rows.get(candidate.name, []).append(row_of(other.plan, candidate, predictions, reference))
    return {name: _spreads(seeds) for name, seeds in rows.items() if len(seeds) == len(graph.plan.seeds) > 1}


def _spreads(seeds: Sequence[Json]) -> Json:
    parts = [part for part in ("val", "test", SHIFT, OPEN, CORRUPTED) if part in seeds[0]]
    spreads: Json = {
        part: {
            name: spread([seed[part][name] for seed in seeds])
            for name in _OVER_SEEDS
            if all(seed[part].get(name) is not None for seed in seeds)
        }
        for part in parts
    }
    paired = spread([seed["nll_difference"]["mean"] for seed in seeds])
    return spreads | {"n": len(seeds), "nll_difference": paired}
