"""A method's figures, from its stored predictions."""

from collections.abc import Mapping, Sequence

from swacal_ray.data.corruptions import CORRUPTED
from swacal_ray.data.manifest import OPEN
from swacal_ray.data.shift import SHIFT
from swacal_ray.methods.selection import REFERENCE, Candidate
from swacal_ray.metrics.intervals import spread
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.metrics.scores import nll_difference, score
from swacal_ray.metrics.shift import open_set, under_corruption
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stored import branch_of, candidates_of, predictions_of, with_predictions
from swacal_ray.store.folder import Json

_OVER_SEEDS = ("accuracy", "confidence", "nll", "brier", "ece", "rmsce", "mce", "aurc", "auroc", "fpr_at_95")


def reference_of(plan: Plan) -> Predictions | None:
    """The test predictions that every method is compared with."""
    baseline = candidates_of(plan.baseline) if plan.baseline else []
    return next((predictions_of(plan, c, "test") for c in baseline if c.name == REFERENCE), None)


def figures_of(
    plan: Plan, candidate: Candidate, predictions: Mapping[str, Predictions], reference: Predictions | None
) -> Json:
    """A method's entry in the report."""
    bins = plan.settings.eval.bins
    figures = {
        "forward_passes": candidate.forward_passes,
        "temperature": candidate.calibration.temperature,
        "cv_nll": candidate.cv_nll,
        **_cost(plan, candidate),
        **{split: score(predictions[split], bins) for split in ("val", "test", SHIFT) if split in predictions},
        "nll_difference": reference and nll_difference(predictions["test"], reference),
    }
    if candidate.calibration.platt:
        figures["beats_softmax"] = candidate.beats_softmax
    if OPEN in predictions:
        figures[OPEN] = open_set(predictions["test"], predictions[OPEN])
    if plan.settings.eval.corruptions:
        table = branch_of(plan, candidate).files.predictions.read_table(f"{candidate.name}.{CORRUPTED}.parquet")
        figures[CORRUPTED] = under_corruption(table, bins)
    return figures


def over_seeds(plan: Plan, methods: Json) -> dict[str, Json]:
    """For each method that every seed has of its own, the mean and spread of its main figures."""
    entries = {name: [figures] for name, figures in methods.items()}
    for other in map(plan.for_seed, plan.seeds[1:]):
        reference = reference_of(other)
        own = candidates_of(*(branch for branch in other.branches if branch.kind != "deep_ensemble"))
        for candidate, predictions in with_predictions(other, own):
            entries.get(candidate.name, []).append(figures_of(other, candidate, predictions, reference))
    return {name: _spreads(seeds) for name, seeds in entries.items() if len(seeds) == len(plan.seeds)}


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


def _cost(plan: Plan, candidate: Candidate) -> Json:
    """The optimizer steps that this method alone would take, and what else there is to know of how it was made."""
    branch, blueprint = branch_of(plan, candidate), candidate.blueprint
    needed = branch.lineage
    if "teacher" in blueprint:  # of the ensembles that a student could have had, only its own counts
        teacher = next(c for c in candidates_of(*branch.parents) if c.name == blueprint["teacher"])
        needed = {branch} | plan.cycles.lineage | branch_of(plan, teacher).lineage
    facts = {key: blueprint[key] for key in ("rank", "teacher", "teacher_passes") if key in blueprint}
    return {"train_steps": sum(stage.steps for stage in needed)} | facts
