"""An optimizer's state as one tensor of bytes, so that it is stored with the weights. Loading it runs no code."""

import io
import pickle
from operator import methodcaller

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from swacal_ray.errors import InputError

_NUMPY = np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0], np.ndarray, np.dtype
_HARMLESS = [*_NUMPY, *(getattr(np.dtypes, name) for name in np.dtypes.__all__)]


def saved_state(optimizer: torch.optim.Optimizer) -> Tensor:
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)


def load_state(optimizer: torch.optim.Optimizer, saved: Tensor) -> None:
    try:
        with torch.serialization.safe_globals(_HARMLESS):  # type: ignore[arg-type]
            whole = torch.load(io.BytesIO(saved.numpy().data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            "An optimizer's state may hold tensors, arrays, numbers and text, in dicts, lists and tuples."
        ) from None
    if type(optimizer).load_state_dict is not torch.optim.Optimizer.load_state_dict:
        optimizer.load_state_dict(whole)
        return
    # PyTorch's own would cast every tensor to its parameter's type, and garble text and arrays.
    states = {number: state for number, state in whole["state"].items() if isinstance(number, int)}
    simple = {n: {k: v for k, v in state.items() if isinstance(v, Tensor | int | float)} for n, state in states.items()}
    optimizer.load_state_dict(whole | {"state": whole["state"] | simple})
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for number, state in states.items():
        own = {name: value for name, value in state.items() if name != "step"}  # PyTorch places that itself
        optimizer.state[parameters[number]] |= tree_map_only(Tensor, methodcaller("to", parameters[number].device), own)
