"""Forward passes of a network, and the one place where several are combined."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from swacal_ray.networks.building import active_dropouts
from swacal_ray.networks.classifier import Classifier
from swacal_ray.networks.dropout import DropoutLinear

Pass = dict[str, Tensor]
"""What one network gives for some examples: `logits`, and where they apply `sampled`, `features` and `log_odds`."""


class Ensemble:
    """Running means of the probabilities and of the logits of passes, so that one network at a time is enough."""

    def __init__(self, dtype: torch.dtype = torch.float64) -> None:
        self.last: Pass = {}
        self._dtype, self._count = dtype, 0
        self._sums: dict[str, tuple[Tensor, Tensor]] = {}

    def add(self, *passes: Pass) -> "Ensemble":
        for source in sorted(passes[0].keys() & {"logits", "sampled"}):
            each = torch.stack([one[source] for one in passes]).to(self._dtype)
            sums = each.log_softmax(-1).logsumexp(0), each.sum(0)
            before = self._sums.get(source)
            self._sums[source] = (torch.logaddexp(before[0], sums[0]), before[1] + sums[1]) if before else sums
        self.last, self._count = passes[-1], self._count + len(passes)
        return self

    def logits(self, combine: str = "probs", sampled: bool = False) -> Tensor:
        """(n, classes), whose softmax is the mean of the `probs`, or that of the mean `logits`."""
        of_probs, of_logits = self._sums["sampled" if sampled else "logits"]
        return of_probs if combine == "probs" and self._count > 1 else of_logits / self._count


def forward_pass(classifier: Classifier, pixels: Tensor, dropout_samples: int = 0, features: bool = False) -> Pass:
    """Call in evaluation mode. `sampled` is Monte Carlo dropout: the mean probabilities of thinned copies, as logits.

    A sample drops the same units for every image. Each image still gets an ordinary dropout sample, but its prediction
    does not depend on the batch or the worker that it fell to.
    """
    layers = active_dropouts(classifier) if dropout_samples else []
    heads = (
        [m for m in classifier.modules() if isinstance(m, DropoutLinear) and [m.dropout] == layers] if layers else []
    )
    calls: list[tuple[Tensor, Tensor]] = []
    with ExitStack() as hooks:
        for head in heads:
            hooks.enter_context(head.register_forward_hook(lambda _, inputs, output: calls.append((inputs[0], output))))
        result = classifier.outputs(pixels, features)
    if not layers:
        return result | ({"sampled": result["logits"]} if dropout_samples else {})
    # Where only the last layer has dropout, all that comes before it is computed once.
    only_head = len(calls) == 1 and calls[0][1] is result["logits"]
    forward, samples = partial(heads[0], calls[0][0]) if only_head else partial(classifier, pixels), Ensemble()
    for sample in range(dropout_samples):
        with _thinned(layers, seed=sample):
            samples.add({"logits": forward()})
    return result | {"sampled": samples.logits()}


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
