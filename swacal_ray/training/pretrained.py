"""The weights that a trunk starts from: random, from a hub, or from a file."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from swacal_ray.errors import InputError, some
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.models import build, check_output, timm_network

_WRAPPERS = ("module.", "_orig_mod.")  # what DDP and torch.compile put before every key


def initial_weights(architecture: Architecture, pretrained: bool | str, seed: int) -> dict[str, Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        classifier = build(architecture)
        check_output(classifier, architecture)
        if pretrained:
            source = _from_hub(architecture) if pretrained is True else read_weights(pretrained)
            classifier.load(
                _with_new_head(source, classifier.weights(), architecture, f"model.pretrained={pretrained}")
            )
    return classifier.weights()


def read_weights(file: str) -> dict[str, Tensor]:
    """A safetensors file or a saved state dict, under the plain network's keys. No code in the file is run."""
    path = Path(file).expanduser()
    try:
        if path.suffix == ".safetensors":
            weights = safetensors.torch.load_file(path)
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError, safetensors.SafetensorError):
        weights = None
    if not isinstance(weights, Mapping) or not weights or not all(isinstance(v, Tensor) for v in weights.values()):
        raise InputError(
            f"{file} is not a file of weights. Give a .safetensors file, or one from torch.save(model.state_dict(), …)."
        )
    while wrapper := next((w for w in _WRAPPERS if all(key.startswith(w) for key in weights)), None):
        weights = {key.removeprefix(wrapper): value for key, value in weights.items()}
    return dict(weights)


def _from_hub(architecture: Architecture) -> dict[str, Tensor]:
    library, _, model = architecture.name.partition("/")
    try:
        if library == "timm":
            return timm_network(model, architecture, pretrained=True).state_dict()
        import torchvision

        weights = torchvision.models.get_model_weights(model).DEFAULT.get_state_dict(progress=False, weights_only=True)
        # Loading them into their own network renames keys that torchvision has changed since.
        if model.startswith("densenet"):
            weights = torchvision.models.get_model(model, weights="DEFAULT").state_dict()
        return {key: value for key, value in weights.items() if not key.lower().startswith("aux")}
    except Exception as error:  # the hubs' clients share no base class
        raise InputError(
            f"The weights of {architecture.name} could not be fetched: {str(error).splitlines()[0]}\n"
            "Set model.pretrained to a file of weights, or to false to train from scratch."
        ) from None


def _with_new_head(
    source: Mapping[str, Tensor], fresh: dict[str, Tensor], architecture: Architecture, origin: str
) -> dict[str, Tensor]:
    """`source`, except where it was shaped by another number of classes. Any other mismatch is an error."""

    def fits(key: str) -> bool:
        old, new = source[key].shape, fresh[key].shape
        return old == new or (new[:1] == (architecture.classes,) and old[1:] == new[1:])

    needed = {key for key in fresh if not key.endswith("num_batches_tracked")}  # older files lack this counter
    problems = {
        "missing": sorted(needed - source.keys()),
        "unexpected": sorted(source.keys() - fresh.keys()),
        "of another shape": sorted(key for key in needed & source.keys() if not fits(key)),
    }
    if any(problems.values()):
        found = "; ".join(f"{kind}: {some(keys, 3)}" for kind, keys in problems.items() if keys)
        raise InputError(f"{origin} does not fit {architecture.name}. Keys {found}.")
    return fresh | {key: value for key, value in source.items() if value.shape == fresh[key].shape}
