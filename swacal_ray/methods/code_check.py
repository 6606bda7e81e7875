"""A model does not carry a user's code, but a witness: what that code made of fixed inputs. Loading checks it."""

from collections.abc import Callable

import torch
from torch import Tensor

from swacal_ray.calibration.base import Outputs
from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.classifier import Classifier, blank
from swacal_ray.swa.batchnorm import evaluating

_MOST_NUMBERS = 64
_TOLERANCE = 1e-3  # of the largest number: other processors round otherwise


def network_witness(classifier: Classifier, architecture: Architecture) -> list[float]:
    """Its outputs for black, white, a slope and noise."""
    pixels = blank(architecture, 4)
    pixels[1], pixels[2] = 255, torch.linspace(0, 255, architecture.size).reshape(-1, 1, 1)
    pixels[3] = _noise(*pixels.shape[1:]) * 256
    with evaluating(classifier), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # some networks draw numbers even when they predict
        return _summed(torch.cat([values.flatten() for values in classifier.outputs(pixels).values()]))


def part_witness(fitted: Callable[[Outputs], Tensor], classes: int, width: int) -> list[float]:
    """What a calibrator or a scorer makes of eight examples, from doubtful to sure. `width` is that of the features."""
    logits = (_noise(8, classes) * torch.arange(1, 33, 4).reshape(-1, 1)).log_softmax(1)
    return _summed(fitted(Outputs(logits, _noise(8, width) if width else None, _noise(8))).flatten())


def check_witness(now: list[float], then: list[float], reference: str) -> None:
    ours, theirs = torch.tensor(now), torch.tensor(then)
    if ours.shape != theirs.shape or not ours.allclose(theirs, 0, _TOLERANCE * (theirs.abs().max().item() + 0.1)):
        raise changed_code(reference)


def changed_code(reference: str) -> InputError:
    return InputError(
        f"{reference} no longer computes what it did when this model was trained, so its weights and guarantees do "
        "not hold. Put back that code and all that it uses, or train again under another name."
    )


def _noise(*shape: int) -> Tensor:
    """From 0 to 1, and the same under every release of PyTorch, which its generators need not be."""
    steps = torch.arange(torch.Size(shape).numel()) % 65521
    return ((steps * steps * 40503 + steps * 7919) % 65521).double().reshape(shape) / 65521


def _summed(values: Tensor) -> list[float]:
    """A few sums with mixed signs, in which every value counts."""
    signed = values.nan_to_num(0, 0, 0) * (_noise(len(values)) - 0.5).sign()
    return [part.sum().item() for part in signed.tensor_split(min(len(values), _MOST_NUMBERS))]
