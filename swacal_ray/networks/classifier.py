"""A network together with its normalisation: from pixels to logits."""

from collections.abc import Mapping
from contextlib import ExitStack, nullcontext, suppress

import torch
from torch import Tensor, nn

from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.confidence import ConfidenceNetwork
from swacal_ray.networks.dropout import DropoutLinear
from swacal_ray.networks.framewise import Framewise
from swacal_ray.networks.layers import depths
from swacal_ray.networks.transformer import back, front, is_plain_transformer, some_patches, speed_up
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.swa.weights import cpu_copy

CONFIDENCE = "swacal_confidence."  # before the keys of a confidence network, beside the plain network's


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network, self._classes, self.architecture = network, architecture.classes, architecture
        self._frozen_blocks, self._frozen = self._freeze(architecture.freeze)
        self._has_frozen = False
        """Whether the frozen tensors have been loaded."""
        self.has_tokens = architecture.is_framewise or (self._frozen_blocks > 0 and is_plain_transformer(network))
        """Whether it also takes what `tokens` gives, in place of pixels."""
        self._others = 0, 0
        for transformer in filter(is_plain_transformer, network.modules() if self.has_tokens else ()):
            speed_up(transformer)
        self.confidence: ConfidenceNetwork | None = None
        if architecture.confidence:
            self.confidence = ConfidenceNetwork(architecture.confidence, self.last_layer().in_features, self._classes)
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
        if isinstance(self.network, Framewise):
            return self.network(tokens)
        if self.training and self.architecture.patches < 1:
            draws = torch.rand(len(tokens) + sum(self._others), tokens.shape[1], device=tokens.device)
            tokens = some_patches(
                self.network, tokens, self.architecture.patches, draws[self._others[0] :][: len(tokens)]
            )
        return back(self.network, self._frozen_blocks, tokens)

    def tokens(self, pixels: Tensor) -> Tensor:
        """(n, tokens, width): what the frozen part makes of them."""
        if isinstance(self.network, Framewise):
            return self.network.front(self._normalised(pixels.flatten(0, 1))).unflatten(0, (-1, pixels.shape[1]))
        return front(self.network, self._frozen_blocks, self._normalised(pixels))

    def draw_as_part(self, rows: slice, batch_size: int) -> None:
        """In training, draw patches and dropout for the whole batch, and use those rows. Workers then need one seed."""
        self._others = rows.start, batch_size - rows.stop
        for layer in self.modules():
            if isinstance(layer, DropoutLinear):
                layer.others = self._others

    def outputs(self, pixels: Tensor, features: bool = False) -> dict[str, Tensor]:
        """Float32 `logits`, with a confidence network its `log_odds` that their answer is right, and if asked the
        `features`: what goes into the last layer, or the logits if no linear layer takes one row for each example."""
        if not (features or self.confidence):
            return {"logits": self(pixels).float()}
        tapped: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self._linear_layers()[-1:]:
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: tapped.append(inputs[0])))
            logits = self(pixels).float()
        is_tapped = bool(tapped) and tapped[0].ndim > 1 and tapped[0].shape[0] == logits.shape[0]
        result, seen = {"logits": logits}, tapped[0].flatten(1).float() if is_tapped else logits
        if self.confidence:
            device = pixels.device.type
            with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
                result["log_odds"] = self.confidence(seen, logits)
        return result | ({"features": seen} if features else {})

    def tensors(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, under the plain network's own keys, but for the frozen ones."""
        own = self.confidence.state_dict(prefix=CONFIDENCE, keep_vars=True) if self.confidence else {}
        return {k: v for k, v in self.network.state_dict(keep_vars=True).items() if k not in self._frozen} | own

    def frozen_tensors(self) -> dict[str, Tensor]:
        """They are stored once, with the first weights."""
        return {key: value for key, value in self.network.state_dict().items() if key in self._frozen}

    def weights(self) -> dict[str, Tensor]:
        return cpu_copy(self.tensors())

    def load(self, weights: Mapping[str, Tensor]) -> None:
        if self.confidence:
            own = {key.removeprefix(CONFIDENCE): v for key, v in weights.items() if key.startswith(CONFIDENCE)}
            self.confidence.load_state_dict(own, strict=True)
            weights = {key: value for key, value in weights.items() if not key.startswith(CONFIDENCE)}
        self.network.load_state_dict((self.frozen_tensors() if self._has_frozen else {}) | dict(weights), strict=True)
        self._has_frozen = True

    def linear_head(self) -> nn.Linear | None:
        """The last layer, if the logits are just its output."""
        with suppress(InputError, RuntimeError), evaluating(self):
            head, outputs = self.last_layer(), self.outputs(blank(self.architecture, 1).to(self.mean.device), True)
            return head if head.bias is not None and head(outputs["features"]).equal(outputs["logits"]) else None
        return None

    def _normalised(self, pixels: Tensor) -> Tensor:
        inputs, size = ((pixels - self.mean) / self.std).movedim(-1, 1), self.architecture.enlarged
        return nn.functional.interpolate(inputs, (size, size), mode="bicubic") if size else inputs

    def _freeze(self, share: float) -> tuple[int, set[str]]:
        """Returns the number of frozen blocks, and the names of their parameters. The last layer always trains."""
        parameters = dict(self.network.named_parameters())
        depth = depths(parameters)
        count = round(share * (max(depth.values(), default=1) - 1))
        frozen = {name for name in parameters if count and depth[name] <= count}
        if self.architecture.is_framewise:
            frozen = {name for name in parameters if name.startswith("image.")}
        for name in frozen:
            parameters[name].requires_grad = False
        return count, frozen

    def last_layer(self) -> nn.Linear:
        if not (layers := self._linear_layers()):
            raise InputError("The classifier's features are needed, so its last layer must be a Linear.")
        return layers[-1]

    def _linear_layers(self) -> list[nn.Linear]:
        return [m for m in self.network.modules() if isinstance(m, nn.Linear) and m.out_features == self._classes]


def blank(architecture: Architecture, count: int) -> Tensor:
    """A batch of black examples."""
    frames = [architecture.frames] if architecture.frames else []
    return torch.zeros(count, *frames, architecture.size, architecture.size, 3, dtype=torch.uint8)
