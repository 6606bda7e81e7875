"""The trunk's first weights. The driver makes them once, so that no worker needs a hub or the user's file."""

from dataclasses import asdict, replace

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
    settings, data, model = plan.settings, plan.settings.data, plan.settings.model
    architecture = describe(model.name, len(plan.dataset.classes), data.size, model.dropout, data.frames)
    architecture = replace(architecture, mean=data.mean or architecture.mean, std=data.std or architecture.std)
    if settings.confidence.kind == "separate":  # joins only after training, but must fit
        initial_weights(replace(architecture, confidence="separate"), pretrained=False, seed=0)
    elif settings.confidence.kind != "none":
        architecture = replace(architecture, confidence=settings.confidence.kind)
    source = model.checkpoint or settings.pretrained
    return architecture, initial_weights(architecture, source, settings.seed, keep_head=bool(model.checkpoint))


def store_initial(plan: Plan, made: tuple[Architecture, Weights] | None = None) -> None:
    """For every seed. `made` is what `make_initial(plan)` gave, if it was called before."""
    for own in map(plan.for_seed, plan.seeds or [plan.settings.seed]):
        if initial := made if made and own is plan else make_initial(own):
            write_tensors(own.trunk.files.home, INITIAL, initial[1])
            own.trunk.files.home.write_json(ARCHITECTURE, {"architecture": asdict(initial[0])})
