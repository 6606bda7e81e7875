"""What an evaluated branch has stored: its candidates, their predictions, and how to make each again."""

from collections.abc import Iterable
from dataclasses import asdict

from swacal_ray.methods.selection import Candidate
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.pipeline.stage import Stage
from swacal_ray.store.folder import Json


def candidates_of(*branches: Stage) -> list[Candidate]:
    methods = (method for branch in branches for method in branch.files.evaluation()["methods"].values())
    return [Candidate.from_json(values) for method in methods for values in method["candidates"]]


def branch_of(branches: Iterable[Stage], candidate: Candidate) -> Stage:
    return next(branch for branch in branches if branch.key == candidate.branch)


def uncalibrated(branch: Stage, method: str, split: str) -> Predictions:
    return Predictions.from_table(branch.files.predictions.read_table(f"{method}.{split}.parquet"))


def predictions_of(branches: Iterable[Stage], candidate: Candidate, split: str) -> Predictions:
    return candidate.calibration.apply(uncalibrated(branch_of(branches, candidate), candidate.method, split))


def recipe_of(branches: Iterable[Stage], candidate: Candidate) -> Json:
    """How to make the candidate from the run's files.

    A confidence network goes along wherever it fits the answers; `learned` says whether it gives the confidence.
    """
    method = branch_of(branches, candidate).files.evaluation()["methods"][candidate.method]
    platt = None if candidate.calibration.bias else method["candidates"][-1]["calibration"]["platt"]
    learned = {"platt": platt, "learned": candidate.calibration.platt is not None}
    return method["recipe"] | asdict(candidate.calibration) | learned
