"""A network together with its normalisation: from pixels to logits."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress

import torch
from torch import Tensor, nn

from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.confidence import ConfidenceNetwork
from swacal_ray.networks.layers import depths
from swacal_ray.networks.transformer import back, front, is_plain_transformer
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.swa.weights import cpu_copy

_CONFIDENCE = "swacal_confidence."  # before the keys of a confidence network, beside the plain network's


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network, self._classes, self._architecture = network, architecture.classes, architecture
        self._frozen = self._freeze(architecture.freeze)
        self.has_tokens = self._frozen > 0 and is_plain_transformer(network)
        """Whether it also takes what `tokens` gives, in place of pixels."""
        self.confidence: ConfidenceNetwork | None = None
        if architecture.confidence:
            self.confidence = ConfidenceNetwork(architecture.confidence, self._last_layer().in_features, self._classes)
        self.register_buffer("mean", 255 * torch.tensor(architecture.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(architecture.std), persistent=False)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                module.to(memory_format=torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d)

    def forward(self, pixels: Tensor) -> Tensor:
        """(n, [frames,] height, width, 3) bytes to (n, classes). Moving the last axis gives channels-last for free."""
        if not self.has_tokens:
            return self.network(self._normalised(pixels))
        tokens = pixels if pixels.ndim == 3 else self.tokens(pixels)
        return back(self.network, self._frozen, tokens, self._architecture.patches)

    def tokens(self, pixels: Tensor) -> Tensor:
        """What a transformer's frozen blocks make of them."""
        return front(self.network, self._frozen, self._normalised(pixels))

    def outputs(self, pixels: Tensor, features: bool = False) -> dict[str, Tensor]:
        """Float32 `logits`, with a confidence network its `log_odds` that their answer is right, and if asked the
        `features`: what goes into the last layer."""
        if not (features or self.confidence):
            return {"logits": self(pixels).float()}
        tapped: list[Tensor] = []
        with self._last_layer().register_forward_pre_hook(lambda _, inputs: tapped.append(inputs[0].flatten(1))):
            result = {"logits": self(pixels).float()}
        if self.confidence:
            device = pixels.device.type
            with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
                result["log_odds"] = self.confidence(tapped[0].float(), result["logits"])
        return result | ({"features": tapped[0].float()} if features else {})

    def tensors(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, under the plain network's own keys."""
        own = self.confidence.state_dict(prefix=_CONFIDENCE, keep_vars=True) if self.confidence else {}
        return self.network.state_dict(keep_vars=True) | own

    def weights(self) -> dict[str, Tensor]:
        return cpu_copy(self.tensors())

    def load(self, weights: Mapping[str, Tensor]) -> None:
        if self.confidence:
            own = {key.removeprefix(_CONFIDENCE): v for key, v in weights.items() if key.startswith(_CONFIDENCE)}
            self.confidence.load_state_dict(own, strict=True)
            weights = {key: value for key, value in weights.items() if not key.startswith(_CONFIDENCE)}
        self.network.load_state_dict(weights, strict=True)

    def linear_head(self) -> nn.Linear | None:
        """The last layer, if the logits are just its output."""
        with suppress(InputError), evaluating(self):
            head, outputs = self._last_layer(), self.outputs(blank(self._architecture, 1).to(self.mean.device), True)
            return head if head.bias is not None and head(outputs["features"]).equal(outputs["logits"]) else None
        return None

    def _normalised(self, pixels: Tensor) -> Tensor:
        inputs, size = ((pixels - self.mean) / self.std).movedim(-1, 1), self._architecture.enlarged
        return nn.functional.interpolate(inputs, (size, size), mode="bicubic") if size else inputs

    def _freeze(self, share: float) -> int:
        """Returns the number of frozen blocks. The last layer always trains."""
        parameters = dict(self.network.named_parameters())
        depth = depths(parameters)
        count = round(share * (max(depth.values(), default=1) - 1))
        for name, parameter in parameters.items() if count else ():
            parameter.requires_grad &= depth[name] > count
        return count

    def _last_layer(self) -> nn.Linear:
        layers = [m for m in self.network.modules() if isinstance(m, nn.Linear) and m.out_features == self._classes]
        if not layers:
            raise InputError("The classifier's features are needed, so its last layer must be a Linear.")
        return layers[-1]


class DropoutLinear(nn.Linear):
    """A last layer with dropout before it, and the same keys as one without."""

    def __init__(self, in_features: int, out_features: int, dropout: float, bias: bool = True) -> None:
        super().__init__(in_features, out_features, bias)
        self.dropout = nn.Dropout(dropout)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.dropout(input))


def blank(architecture: Architecture, count: int) -> Tensor:
    """A batch of black examples."""
    frames = [architecture.frames] if architecture.frames else []
    return torch.zeros(count, *frames, architecture.size, architecture.size, 3, dtype=torch.uint8)
