"""The trunk's first weights. The driver makes them once, so that no worker needs a hub or the user's file."""

from dataclasses import asdict

from swacal_ray.pipeline.plan import Plan
from swacal_ray.store.stage import ARCHITECTURE, INITIAL
from swacal_ray.store.tensors import Weights, write_tensors
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.models import describe
from swacal_ray.training.pretrained import initial_weights


def make_initial(plan: Plan) -> tuple[Architecture, Weights] | None:
    """Build the model, which also checks it, unless the run has it already. Nothing is stored yet."""
    if {ARCHITECTURE, INITIAL} <= set(plan.trunk.files.home.names()):
        return None
    settings, data = plan.settings, plan.settings.data
    architecture = describe(
        settings.model.name, len(plan.dataset.classes), data.size, settings.model.dropout, data.frames
    )
    return architecture, initial_weights(architecture, settings.pretrained, settings.seed)


def store_initial(plan: Plan, architecture: Architecture, weights: Weights) -> None:
    write_tensors(plan.trunk.files.home, INITIAL, weights)
    plan.trunk.files.home.write_json(ARCHITECTURE, {"architecture": asdict(architecture)})
