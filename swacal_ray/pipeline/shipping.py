"""Writes `model/` for the selected method, and certifies the decisions that the settings ask for."""

from collections.abc import Mapping

import numpy as np

from swacal_ray.methods.decisions import (
    NO_EVIDENCE,
    Evidence,
    UnsupportedError,
    answer_threshold,
    prediction_sets,
    set_threshold,
)
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.pipeline.plan import Plan
from swacal_ray.store.folder import Json
from swacal_ray.store.model import write_model


def ship(plan: Plan, method: str, recipe: Json, predictions: Mapping[str, Predictions]) -> tuple[Json, list[str]]:
    """Returns the decisions with how they fare on the test split, and why any that was asked for is missing."""
    val = Evidence.of(predictions["val"])
    calib = Evidence.of(predictions["calib"]) if "calib" in predictions else NO_EVIDENCE
    wanted, test = plan.settings.decide, predictions["test"]
    decisions: Json = {}
    notes = []
    try:
        if wanted.max_error:
            rule = answer_threshold(calib, val, wanted.max_error)
            answered = test.confidence >= rule["threshold"]
            error = float(1 - test.correct[answered].mean()) if answered.any() else None
            decisions["answer"] = rule | {"test": {"answered": float(answered.mean()), "error": error}}
    except UnsupportedError as reason:
        notes.append(str(reason))
    try:
        if wanted.coverage:
            rule = set_threshold(calib, wanted.coverage)
            sets = prediction_sets(test.probs, rule["threshold"])
            covered = float(sets[np.arange(len(sets)), test.labels].mean())
            decisions["set"] = rule | {"test": {"coverage": covered, "size": float(sets.sum(axis=1).mean())}}
    except UnsupportedError as reason:
        notes.append(str(reason))

    card = recipe | {"method": method, "classes": plan.dataset.classes, "architecture": plan.trunk.files.architecture()}
    card |= {"decisions": decisions}
    members = (plan.run.root.read(member) for member in recipe["members"])
    write_model(plan.run.model, card, members, {"val": val.to_table(), "calib": calib.to_table()})
    return decisions, notes
