"""The trunk's first weights. The driver makes them once, so that no worker needs a hub or the user's file."""

from dataclasses import asdict, replace

from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import describe, with_whole_patches
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.stages.train import ARCHITECTURE, INITIAL, Trunk
from swacal_ray.store.tensors import write_tensors
from swacal_ray.swa.weights import Weights


def make_initial(trunk: Trunk, features: bool = False) -> tuple[Architecture, Weights] | None:
    """Build the model, which also checks it, unless the run has it already. Nothing is stored yet."""
    if {ARCHITECTURE, INITIAL} <= set(trunk.origin.home.names()):
        return None
    settings, data, model = trunk.plan.settings, trunk.plan.settings.data, trunk.plan.settings.model
    usual = describe(model.name, len(trunk.plan.dataset.classes), data.size, model.dropout, data.frames)
    mean, std = data.mean or usual.mean, data.std or usual.std
    architecture = replace(usual, mean=mean, std=std, confidence=settings.confidence.in_network)
    architecture = replace(architecture, freeze=model.freeze, patches=settings.augment.patches)
    architecture = with_whole_patches(architecture) if settings.train.probe else architecture
    source = model.checkpoint or settings.pretrained
    return architecture, initial_weights(architecture, source, settings.seed, bool(model.checkpoint), features)


def store_initial(trunk: Trunk, made: tuple[Architecture, Weights] | None = None) -> None:
    if made := made or make_initial(trunk):
        write_tensors(trunk.origin.home, INITIAL, made[1])
        trunk.origin.home.write_json(ARCHITECTURE, {"architecture": asdict(made[0])})
