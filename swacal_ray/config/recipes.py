"""Which recipe serves a command. One that has moved on from SGD names the former settings as `otherwise`."""

import math

from swacal_ray.config.load import Flat, build, read_recipe
from swacal_ray.config.schema import Settings
from swacal_ray.errors import InputError

_RATES = {"train.lr", "train.momentum", "swa.peak_lr", "swa.floor_lr", "distill.lr"}
_RATES |= {"sweep.lr", "sweep.peak_lr", "sweep.floor_lr"}
_NEVER_SET = (None, "", "auto", "null", "~")
_USUAL_START = Settings().swa.start
_OTHERWISE, _ON_GPU = "otherwise", "on_gpu"


def suited(shipped: Flat, given: Flat) -> Flat:
    """The values of the shipped recipe, or of the one that stands in for it with these words."""
    given = {key: value for key, value in given.items() if value not in _NEVER_SET}
    own = {key: value for key, value in shipped.items() if key not in (_OTHERWISE, _ON_GPU)}
    if "swa.start" in own and not _built(own | given) and _built((usual := _with_last_quarter(own)) | given):
        own = usual
    if shipped.get(_OTHERWISE) and not _fits(own, given):
        other = shipped[_OTHERWISE]
    else:
        other = given.get("cluster.device") == "gpu" and shipped.get(_ON_GPU)
    return suited(read_recipe(other)[0], given) | {"recipe": shipped["recipe"]} if other else own


def _with_last_quarter(own: Flat) -> Flat:
    """For words that the recipe's own tail is too short for. A quarter of these epochs is whole."""
    return own | {"swa.start": _USUAL_START, "train.epochs": 4 * math.ceil(build(own).train.epochs / 4)}


def _fits(own: Flat, given: Flat) -> bool:
    """A rate belongs to its optimizer, a probe to pretrained weights, and Muon's rate to weights that are not."""
    optimizer = given.get("train.optimizer", "sgd" if _RATES & given.keys() else own["train.optimizer"])
    if optimizer != own["train.optimizer"]:
        return False
    if {"train.probe", "train.optimizer"} & given.keys():
        return True
    if not (settings := _built(own | given)):
        return False
    model, has_own_network = settings.model, "model.name" in given
    if not settings.train.probe:
        return not (has_own_network or model.pretrained or model.checkpoint)
    if isinstance(model.pretrained, str) and not has_own_network:
        return False
    is_for_clips = has_own_network if "data.frames" in own else "data.frames" in given
    return bool(settings.pretrained) and model.from_library and not is_for_clips


def _built(values: Flat) -> Settings | None:
    """None if they are not valid, by themselves or with the longest cycle that they sweep."""
    try:
        if isinstance(swept := (settings := build(values)).sweep.cycle_epochs, tuple) and swept:
            build(values | {"swa.cycle_epochs": max(swept)})
        return settings
    except InputError:
        return None
