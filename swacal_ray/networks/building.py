"""From `model.name` to a network: `small_cnn`, a timm or torchvision name, or a user's `module:function`.

timm and torchvision take seconds to import, so each is imported only when its turn comes.
"""

import difflib
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.classifier import Classifier, blank
from swacal_ray.networks.dropout import DropoutLinear
from swacal_ray.networks.framewise import Framewise
from swacal_ray.networks.glimpses import GlimpseCnn
from swacal_ray.networks.quick_cnn import mirror_cnn, quick_cnn
from swacal_ray.networks.small_cnn import small_cnn, small_cnn3d
from swacal_ray.parts import imported

_OURS: dict[str, Callable[[int, float], nn.Module]] = {
    "glimpse_cnn": GlimpseCnn,
    **{make.__name__: make for make in (small_cnn, small_cnn3d, quick_cnn, mirror_cnn)},
}
_LEAST_FOR_PATCHES = 112  # pixels a side
DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


def describe(name: str, classes: int, size: int, dropout: float, frames: int | None = None) -> Architecture:
    """The architecture that `name` stands for. A bare name is looked up in timm, then in torchvision."""
    architecture = Architecture(name, classes, size, dropout, frames)
    if name.startswith(("hf-hub:", "hf_hub:")):
        return _of_hub(name.partition(":")[2], architecture)
    if name in _OURS or architecture.is_users:
        return architecture
    import timm
    import torchvision

    library, _, model = name.rpartition("/")
    in_torchvision = torchvision.models.list_models(torchvision.models)
    for_clips = torchvision.models.list_models(torchvision.models.video)
    if library in ("", "torchvision") and model in for_clips:
        return _of_torchvision(model, architecture)
    if library in ("", "timm") and timm.is_model(model):
        try:
            config = timm.get_pretrained_cfg(model)
        except RuntimeError as error:
            raise InputError(f"model.name={name}: {error}") from None
        normalisation = {"mean": tuple(config.mean), "std": tuple(config.std)} if config else {}
        return replace(architecture, name=f"timm/{model}", **normalisation)  # type: ignore[arg-type]
    if library in ("", "torchvision") and model in in_torchvision:
        return _of_torchvision(model, architecture)
    nearest = difflib.get_close_matches(
        model, [*_OURS, *timm.list_models(), *in_torchvision, *for_clips], n=1, cutoff=0
    )
    raise InputError(f"model.name={name} is not a timm or torchvision model. Did you mean {nearest[0]}?")


def with_whole_patches(architecture: Architecture) -> Architecture:
    """A pretrained transformer needs whole patches, and enough of them."""
    if not (found := re.match(r"timm/(?:vit|deit3)_.*patch(\d+)", architecture.name)):
        return architecture
    size = math.ceil(max(architecture.size, _LEAST_FOR_PATCHES) / int(found[1])) * int(found[1])
    return replace(architecture, enlarged=None if size == architecture.size else size)


def build(architecture: Architecture) -> Classifier:
    """A classifier with fresh weights, drawn from PyTorch's global generator."""
    library, _, model = architecture.name.partition("/")
    if architecture.name in _OURS:
        network = _OURS[architecture.name](architecture.classes, architecture.dropout)
    elif architecture.is_users:
        network = _users_network(architecture)
    elif architecture.is_framewise:
        network = _framewise(model, architecture)
    else:
        make = timm_network if library == "timm" else _torchvision_network
        network = _with_dropout(make(model, architecture), architecture.dropout)
    return Classifier(network, architecture)


def check_output(classifier: Classifier, architecture: Architecture, features: bool) -> None:
    """Find out now, and not on every worker, that the network does not fit the data."""
    size, expected = architecture.size, (2, architecture.classes)
    try:
        with torch.no_grad():
            output = classifier.eval()(blank(architecture, 2))
            if (features or classifier.confidence) and isinstance(output, torch.Tensor) and output.shape == expected:
                classifier.last_layer()(classifier.outputs(blank(architecture, 2), True)["features"])
    except (RuntimeError, AssertionError, ValueError, IndexError) as error:
        inputs = f"clips of data.frames={architecture.frames} and" if architecture.frames else "images of"
        raise InputError(f"model.name={architecture.name} fails on {inputs} data.size={size}: {error}") from None
    if not isinstance(output, torch.Tensor) or output.shape != expected:
        found = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
        raise InputError(f"model.name={architecture.name} must give logits of shape {expected}, not {found}.")


def timm_network(model: str, architecture: Architecture, **options: Any) -> nn.Module:
    import timm

    config = timm.get_pretrained_cfg(model)
    if config and (
        config.fixed_input_size or architecture.enlarged
    ):  # transformers: timm resizes their position embeddings
        options["img_size"] = architecture.enlarged or architecture.size
    model = f"hf-hub:{architecture.hub}" if architecture.hub and options.get("pretrained") else model
    return timm.create_model(model, num_classes=architecture.classes, **(architecture.options or {}) | options)


def active_dropouts(network: nn.Module) -> list[nn.Module]:
    return [module for module in network.modules() if isinstance(module, DROPOUTS) and module.p > 0]


def _framewise(model: str, architecture: Architecture) -> nn.Module:
    image = timm_network(model, architecture)
    if architecture.freeze < 1 or not hasattr(image, "forward_intermediates"):
        raise InputError(
            f"model.name={architecture.name} fails on clips of data.frames={architecture.frames}. A network for images "
            "takes clips only with model.freeze=1, and if timm gives its feature maps."
        )
    return Framewise(image, architecture.classes, architecture.dropout)


def _of_hub(repository: str, architecture: Architecture) -> Architecture:
    """All that it takes to build the network is kept, so that a finished model needs no hub."""
    from timm.models import load_model_config_from_hf

    try:
        config, model, options = load_model_config_from_hf(repository)
    except Exception as error:  # the hub's errors share no base class
        raise InputError(
            f"model.name={architecture.name} is no timm model on the hub: {error}".splitlines()[0]
        ) from None
    own = {name: tuple(config[name]) for name in ("mean", "std") if name in config}
    options = {name: value for name, value in options.items() if name != "num_classes"}
    return replace(architecture, name=f"timm/{model}", hub=repository, options=options, **own)  # type: ignore[arg-type]


def _of_torchvision(model: str, architecture: Architecture) -> Architecture:
    import torchvision

    inputs = torchvision.models.get_model_weights(model).DEFAULT.transforms()
    # These two expect inputs from -1 to 1. torchvision makes up for that inside them, which `build` leaves off.
    mean, std = [(0.5, 0.5, 0.5)] * 2 if model in ("googlenet", "inception_v3") else (inputs.mean, inputs.std)
    return replace(architecture, name=f"torchvision/{model}", mean=tuple(mean), std=tuple(std))


def _torchvision_network(model: str, architecture: Architecture) -> nn.Module:
    import torchvision

    options = {"aux_logits": False, "init_weights": True} if model in ("googlenet", "inception_v3") else {}
    return torchvision.models.get_model(model, num_classes=architecture.classes, **options)


def _with_dropout(network: nn.Module, dropout: float) -> nn.Module:
    """Give a network that has no dropout some before its last layer, so that MC dropout has something to sample."""
    from timm.layers import Linear

    linears = [(name, module) for name, module in network.named_modules() if type(module) in (nn.Linear, Linear)]
    if dropout and linears and not active_dropouts(network):
        name, last = linears[-1]
        head = DropoutLinear(last.in_features, last.out_features, dropout, bias=last.bias is not None)
        head.load_state_dict(last.state_dict())
        network.set_submodule(name, head)
    return network


def _users_network(architecture: Architecture) -> nn.Module:
    function = imported(architecture.name)
    try:
        inspect.signature(function).bind(architecture.classes)
    except (TypeError, ValueError) as error:
        raise InputError(f"model.name={architecture.name} must be a function of the class count: {error}") from None
    network = function(architecture.classes)
    if not isinstance(network, nn.Module):
        raise InputError(f"model.name={architecture.name} returned {type(network).__name__}, not a torch.nn.Module.")
    return network
