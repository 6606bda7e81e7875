"""A frozen image network on each frame of a clip, and a small network across the frames."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from swacal_ray.networks.dropout import DropoutLinear

_WIDTH = 128


class Framewise(nn.Module):
    def __init__(self, image: Any, classes: int, dropout: float) -> None:
        """`image` is one of timm's."""
        super().__init__()
        self.image = image.eval()
        width = image.head_hidden_size + 3 * image.feature_info[-1]["num_chs"]
        self.temporal = nn.Sequential(
            nn.Conv1d(width, _WIDTH, 1),
            nn.GELU(),
            nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1),
            nn.GELU(),
        )
        self.head = DropoutLinear(2 * width + _WIDTH, classes, dropout)

    def train(self, mode: bool = True) -> Self:
        super().train(mode).image.eval()
        return self

    def front(self, frames: Tensor) -> Tensor:
        """(n, width) for n frames: the usual features, which hardly say where things are, and three sums that do."""
        last, (grid,) = self.image.forward_intermediates(frames, indices=1, norm=True)
        down, across = _trend(grid.mean(3), 2), _trend(grid.mean(2), 2)
        return torch.cat([self.image.forward_head(last, pre_logits=True), grid.mean((2, 3)), down, across], 1)

    def forward(self, tokens: Tensor) -> Tensor:
        """From (n, frames, width). The trend changes its sign with the order of the frames, so a probe sees that."""
        tokens = tokens.float()
        learned = self.temporal(tokens.mT).mean(2).float()
        return self.head(torch.cat([tokens.mean(1), _trend(tokens, 1), learned], 1))


def _trend(values: Tensor, axis: int) -> Tensor:
    """How much they rise along that axis."""
    ramp = torch.linspace(-2, 2, values.shape[axis], device=values.device)
    return (values.movedim(axis, -1) * ramp).mean(-1)
