"""Files of weights as people save them: safetensors or a state dict, also from DDP, `torch.compile` or Lightning."""

import io
import pickletools
import re
import zipfile
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from swacal_ray.errors import InputError, some
from swacal_ray.store import read_input

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # what DDP and torch.compile put into keys
_AUXILIARY = re.compile(r"aux(\d*|logits|_?head|_?classifier)\.", re.IGNORECASE)  # heads that serve only in training
_LUMA = (0.299, 0.587, 0.114)


def read_weights(file: str) -> dict[str, Tensor]:
    """Every tensor in the file, by its dotted path. No code in the file is run."""
    data = read_input(file)
    try:
        content = safetensors.torch.load(data) if file.lower().endswith(".safetensors") else _unpickled(data)
    except Exception:  # on a file of another kind the unpickler raises almost anything
        content = None
    if not (weights := dict(_tensors(content, ""))):
        raise InputError(
            f"{file} is not a file of weights, or holds objects that cannot be read without running code. Give a "
            ".safetensors file, or one from torch.save(model.state_dict(), …)."
        )
    return weights


def fitted_to(network: Mapping[str, Tensor], weights: Mapping[str, Tensor], file: str) -> dict[str, Tensor]:
    """The part of `weights` that is meant for this network, under its keys. What cannot be matched is left as it is."""
    own_keys = {_WRAPPERS.sub("", key): key for key in network}
    weights = {_WRAPPERS.sub("", key): value for key, value in weights.items()}
    # A training checkpoint holds the network under some prefix, beside an optimizer, a loss, or an averaged copy.
    first = next(iter(own_keys))
    prefixes = {key.removesuffix(first) for key in weights if f".{key}".endswith(f".{first}")}
    matches = {prefix: sum(prefix + key in weights for key in own_keys) for prefix in prefixes}
    best = sorted(prefix for prefix in prefixes if matches[prefix] == max(matches.values())) or [""]
    if len(best) > 1:
        raise InputError(f"{file} holds several networks, under {some(best)}. Save the state dict of one by itself.")
    weights = {key.removeprefix(best[0]): value for key, value in weights.items() if key.startswith(best[0])}

    weights.pop("n_averaged", None)  # the counter of PyTorch's `AveragedModel`
    weights = {key: value for key, value in weights.items() if key in own_keys or not _AUXILIARY.match(key)}

    fitted = {}
    for key, value in weights.items():
        lone = re.sub(r"\.\d+(?=\.\w+$)", "", key)  # `fc = Sequential(Dropout(), Linear(…))` has `fc.1.weight`
        is_lone = (
            key not in own_keys
            and lone in own_keys
            and sum(k.startswith(lone.rpartition(".")[0] + ".") for k in weights) <= 2
        )
        key = own_keys.get(lone if is_lone else key, key)
        fitted[key] = _widened(value, network[key].shape) if key in network else value
    return fitted


def _widened(value: Tensor, shape: torch.Size) -> Tensor:
    """The same function for a network that takes colour, or has an output for each of two classes."""
    if value.ndim >= 4 and (value.shape[1], shape) == (1, (len(value), 3, *value.shape[2:])):
        return torch.cat([share * value for share in _LUMA], dim=1)
    if value.ndim and (len(value), shape) == (1, (2, *value.shape[1:])):
        return torch.cat([torch.zeros_like(value), value])  # a sigmoid is a softmax against 0
    return value


def _unpickled(data: bytes) -> object:
    """Whatever else was saved beside the weights, such as a `Namespace` of arguments, becomes an inert object."""

    class Inert:
        def __init__(self, *arguments: object) -> None:
            pass

        def __setstate__(self, state: object) -> None:
            pass

    class Entries:  # the safe unpickler fills only a plain dict, and not such as Lightning's `AttributeDict`
        def __new__(cls, *arguments: object) -> Any:
            return OrderedDict()

    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(_zipped(data)))
    with torch.serialization.safe_globals(
        [(Entries if re.search(r"\.\w+dict$", name, re.IGNORECASE) else Inert, name) for name in names]
    ):
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def _zipped(data: bytes) -> bytes:
    """PyTorch lists the classes only of its present format. In that before 1.6, the content is the fourth pickle."""
    if data.startswith(b"PK"):
        return data
    file, ends = io.BytesIO(data), []
    for _ in range(4):
        deque(pickletools.genops(file), 0)  # reads to its end, and runs nothing
        ends.append(file.tell())
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", data[ends[2] : ends[3]])
        archive.writestr("archive/version", "3")
    return zipped.getvalue()


def _tensors(content: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in content.items() if isinstance(content, Mapping) else ():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        else:
            yield from _tensors(value, f"{prefix}{key}.")
