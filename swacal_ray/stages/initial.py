"""The trunk's first weights. The driver makes them once, so that no worker needs a hub or the user's file."""

from dataclasses import asdict, replace

from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import IMAGENET_MEAN, IMAGENET_STD, Architecture
from swacal_ray.networks.building import describe, with_whole_patches
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.stages.train import ARCHITECTURE, INITIAL, Trunk
from swacal_ray.store.tensors import write_tensors
from swacal_ray.swa.weights import Weights


def make_initial(trunk: Trunk, features: bool = False) -> tuple[Architecture, Weights] | None:
    """Build the model, which also checks it, unless the run has it already. Nothing is stored yet."""
    if {ARCHITECTURE, INITIAL} <= set((trunk.plan.run.root / trunk.origin).names()):
        return None
    settings, data, model = trunk.plan.settings, trunk.plan.settings.data, trunk.plan.settings.model
    usual = describe(model.name, len(trunk.plan.dataset.classes), data.size, model.dropout, data.frames)
    mean, std = _normalisation(settings, usual)
    architecture = replace(usual, mean=mean, std=std, confidence=settings.confidence.in_network)
    architecture = replace(architecture, freeze=model.freeze, patches=settings.augment.patches)
    architecture = with_whole_patches(architecture) if settings.train.probe else architecture
    source = model.checkpoint or settings.pretrained
    return architecture, initial_weights(architecture, source, settings.seed, bool(model.checkpoint), features)


def _normalisation(settings: Settings, usual: Architecture) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Two of torchvision's networks may scale their input once more, which their weights do not record."""
    mean, std, model = settings.data.mean or usual.mean, settings.data.std or usual.std, settings.model
    may_transform = usual.name in ("torchvision/googlenet", "torchvision/inception_v3")
    if model.transform_input is None and may_transform and model.checkpoint and (mean, std) != (usual.mean, usual.std):
        raise InputError(
            f"{model.name} scales its input once more if it was built with transform_input=True, as it is from "
            "torchvision's weights. Say whether yours was: model.transform_input=true or false."
        )
    if not model.transform_input:
        return mean, std
    own = (settings.data.mean or IMAGENET_MEAN), (settings.data.std or IMAGENET_STD)
    scales = tuple(0.5 * ours / theirs for ours, theirs in zip(own[1], IMAGENET_STD, strict=True))
    return tuple(m - (2 * theirs - 1) * s for m, theirs, s in zip(own[0], IMAGENET_MEAN, scales, strict=True)), scales


def store_initial(trunk: Trunk, made: tuple[Architecture, Weights] | None = None) -> None:
    if made := made or make_initial(trunk):
        write_tensors(folder := trunk.plan.run.root / trunk.origin, INITIAL, made[1])
        folder.write_json(ARCHITECTURE, {"architecture": asdict(made[0])})
