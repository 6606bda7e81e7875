"""What an evaluated branch has stored: its candidates, and their predictions."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from swacal_ray.methods.selection import Candidate
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage


def candidates_of(*branches: Stage) -> list[Candidate]:
    return [Candidate.from_json(values) for branch in branches for values in branch.files.evaluation()["candidates"]]


def branch_of(plan: Plan, candidate: Candidate) -> Stage:
    return next(branch for branch in plan.branches if branch.key == candidate.branch)


def predictions_of(plan: Plan, candidate: Candidate, split: str) -> Predictions:
    return candidate.calibration.apply(uncalibrated(branch_of(plan, candidate), candidate.method, split))


def with_predictions(plan: Plan, candidates: Iterable[Candidate]) -> Iterator[tuple[Candidate, dict[str, Predictions]]]:
    """Each with its predictions for every held-out split. A method's files are read once for all its calibrations."""
    for (branch, method), alike in groupby(candidates, lambda c: (branch_of(plan, c), c.method)):
        stored = {split: uncalibrated(branch, method, split) for split in plan.held_out}
        for candidate in alike:
            yield candidate, {split: candidate.calibration.apply(values) for split, values in stored.items()}


def uncalibrated(branch: Stage, method: str, split: str) -> Predictions:
    return Predictions.from_table(branch.files.predictions.read_table(f"{method}.{split}.parquet"))
