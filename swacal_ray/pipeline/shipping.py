"""Writes `model/` for the selected method, and certifies the decisions that the settings ask for."""

from collections.abc import Mapping
from dataclasses import asdict

from swacal_ray.methods.decisions import certify, with_outcomes
from swacal_ray.methods.guarantees import Evidence
from swacal_ray.methods.selection import Candidate
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.pipeline.plan import Plan
from swacal_ray.store.folder import Json
from swacal_ray.store.model import write_model


def ship(plan: Plan, selected: Candidate, predictions: Mapping[str, Predictions]) -> tuple[Json, list[str]]:
    """Returns the decisions with how they fare on the test split, and why any that was asked for is missing."""
    val, calib, classes = Evidence.of(predictions["val"]), Evidence.of(predictions.get("calib")), plan.dataset.classes
    rules, refusals = certify(plan.settings.decide, calib, val, classes)
    decisions = with_outcomes(rules, predictions["test"], classes)

    card = selected.blueprint | {"method": selected.name, "classes": classes, "decisions": decisions}
    card |= {"architecture": plan.trunk.files.architecture(), "framing": asdict(plan.dataset.pack.codec.framing)}
    members = (plan.run.root.read(member) for member in selected.blueprint["members"])
    write_model(plan.run.model, card, members, {"val": val.to_table(), "calib": calib.to_table()})
    return decisions, refusals
