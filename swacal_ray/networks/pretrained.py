"""The weights that a trunk starts from: random, from a hub, from a file, or a finished model's."""

from collections.abc import Mapping

import torch
from torch import Tensor

from swacal_ray.errors import InputError, some
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build, check_output, timm_network
from swacal_ray.networks.weight_files import fitted_to, read_weights
from swacal_ray.swa.weights import cpu_copy

_HUB_FILES = ("model.safetensors", "pytorch_model.bin")


def initial_weights(
    architecture: Architecture, pretrained: bool | str, seed: int, keep_head: bool = False, features: bool = False
) -> dict[str, Tensor]:
    """A last layer for another number of classes is replaced, or with `keep_head` refused like any other mismatch."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        classifier = build(architecture)
        check_output(classifier, architecture, features)
        if pretrained:
            is_part = architecture.is_framewise and not keep_head
            network = classifier.network.get_submodule("image" if is_part else "")
            fresh = network.state_dict()
            file = None if pretrained is True else pretrained
            source = fitted_to(fresh, read_weights(file), file) if file else _from_hub(architecture)
            origin = f"model.{'checkpoint' if keep_head else 'pretrained'}={pretrained}"
            _check_fit(source, fresh, architecture, keep_head, origin)
            network.load_state_dict(fresh | {k: v for k, v in source.items() if v.shape == fresh[k].shape})
    return cpu_copy(classifier.frozen_tensors()) | classifier.weights()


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
        raise _not_fetched(architecture, error) from None


def look_for_weights(architecture: Architecture) -> str:
    """Says where they are. Those of timm are not downloaded for that."""
    if not (repository := _repository(architecture)):
        _from_hub(architecture)
        return f"those of {architecture.name} are in the cache"
    import huggingface_hub as hub

    if any(isinstance(hub.try_to_load_from_cache(repository, file), str) for file in _HUB_FILES):
        return f"those of {repository} are in the cache"
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, "config.json"), timeout=10)
    except Exception as error:  # likewise
        raise _not_fetched(architecture, error) from None
    return f"those of {repository} can be downloaded"


def _repository(architecture: Architecture) -> str | None:
    import timm

    library, _, model = architecture.name.partition("/")
    config = timm.get_pretrained_cfg(model) if library == "timm" else None
    found = architecture.hub or (config and config.hf_hub_id)
    return found.partition("@")[0] if found else None


def _not_fetched(architecture: Architecture, error: Exception) -> InputError:
    repository = _repository(architecture)
    fetch = f"Fetch them with `hf download {repository}`, and copy the folder HF_HOME here. Or set"
    return InputError(
        f"The weights of {architecture.name} could not be fetched: {(str(error) or repr(error)).splitlines()[0]}\n"
        f"{fetch if repository else 'Set'} model.pretrained to a file of weights, or to false to train from scratch."
    )


def _check_fit(
    source: Mapping[str, Tensor], fresh: Mapping[str, Tensor], architecture: Architecture, keep_head: bool, origin: str
) -> None:
    needed = {key for key in fresh if not key.endswith("num_batches_tracked")}  # older files lack this counter
    reshaped = {key for key in needed & source.keys() if source[key].shape != fresh[key].shape}
    head = {key for key in reshaped if fresh[key].shape == (architecture.classes, *source[key].shape[1:])}
    problems = {
        "missing": needed - source.keys(),
        "unexpected": source.keys() - fresh.keys(),
        "of another shape": reshaped - head,
    }
    if any(problems.values()):
        found = "; ".join(f"{kind}: {some(sorted(keys), 3)}" for kind, keys in problems.items() if keys)
        raise InputError(
            f"{origin} does not fit {architecture.name}. Keys {found}. For torchvision's network of a name, write "
            "model.name=torchvision/NAME; for one of your own, such as with another head, module:function."
        )
    if head and keep_head:
        raise InputError(
            f"{origin} has {len(source[min(head)])} outputs, and the data {architecture.classes} classes. "
            "Look for a mistyped label, or name the checkpoint's classes in their order as data.classes."
        )
    if broken := [key for key, value in source.items() if value.isnan().any()]:
        raise InputError(f"{origin} holds NaN, in {some(broken, 3)}. Its training has diverged; give earlier weights.")
