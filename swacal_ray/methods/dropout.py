"""Monte Carlo dropout: the mean probabilities of several thinned copies of one network.

A sample drops the same units for every image. Each image still gets an ordinary dropout sample, but its prediction
does not depend on the batch or the worker that it fell to. BatchNorm stays in evaluation mode.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from swacal_ray.methods.ensembles import Ensemble
from swacal_ray.training.classifier import Classifier, DropoutLinear
from swacal_ray.training.models import active_dropouts


def sample_dropout(classifier: Classifier, pixels: Tensor, samples: int) -> tuple[Tensor, Tensor, Tensor | None]:
    """The logits without dropout, the log of the mean probabilities with it, and the log-odds of `judged`.

    Call in evaluation mode.
    """
    layers = active_dropouts(classifier)
    heads = [m for m in classifier.modules() if isinstance(m, DropoutLinear) and [m.dropout] == layers]
    calls: list[tuple[Tensor, Tensor]] = []
    with ExitStack() as hooks:
        for head in heads:
            hooks.enter_context(head.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output))))
        logits, log_odds = classifier.judged(pixels)
    if not (layers and samples):
        return logits, logits.double().log_softmax(1), log_odds
    # Where only the last layer has dropout, all that comes before it is computed once.
    only_head = len(calls) == 1 and calls[0][1] is logits
    forward = partial(heads[0], calls[0][0]) if only_head else partial(classifier, pixels)

    ensemble = Ensemble()
    for sample in range(samples):
        with _thinned(layers, seed=sample):
            ensemble.add(forward())
    return logits, ensemble.log_probs("probs"), log_odds


@contextmanager
def _thinned(layers: list[nn.Module], seed: int) -> Iterator[None]:
    generator = np.random.default_rng(seed)

    def drop(layer: nn.Module, _: object, output: Tensor) -> Tensor:
        keep = 1 - float(layer.p)  # type: ignore[arg-type]
        by_channel = not isinstance(layer, nn.Dropout)
        shape = (output.shape[1], *[1] * (output.ndim - 2)) if by_channel else output.shape[1:]
        return output * torch.tensor((generator.random(shape) < keep) / keep, dtype=output.dtype, device=output.device)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(drop))
        yield
