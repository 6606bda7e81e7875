"""A network for clips in which one small subject moves, such as a hand. It reads its looks and its path apart."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from swacal_ray.networks.dropout import DropoutLinear

_SIDE, _REACH = 32, 2.8  # of a glimpse: its pixels, and half its side in spreads of the subject
_FAINT = 0.05  # the weight of a subject that counts as half seen
_JITTER = 0.2, 0.2, 0.15, 0.15, 0.15, 0.15  # at most: turn, zoom of the path, and a glimpse's width, size and place
_PATH, _WIDTH = 10, 128


class GlimpseCnn(nn.Module):
    def __init__(self, classes: int, dropout: float) -> None:
        super().__init__()
        self.looks = nn.Sequential(
            *_halving(3, 16, kernel=4),
            *_halving(16, 32),
            *_halving(32, 64),
            nn.Flatten(),
            nn.Linear(64 * (_SIDE // 8) ** 2, _WIDTH, bias=False),
            nn.BatchNorm1d(_WIDTH),
            nn.ReLU(),
        )
        self.path = nn.Sequential(nn.BatchNorm1d(_PATH, affine=False), *_in_time(_PATH, 64), _Residual(64))
        self.both = nn.Sequential(
            *_in_time(_WIDTH + 64, _WIDTH), _Residual(_WIDTH), nn.MaxPool1d(2, ceil_mode=True), _Residual(_WIDTH)
        )
        self.head = DropoutLinear(_WIDTH, classes, dropout)

    def forward(self, clips: Tensor) -> Tensor:
        """From (n, 3, frames, height, width). In training each clip is also turned and stretched a little."""
        frames, jitter = clips.movedim(1, 2), clips.new_zeros(6, clips.shape[0], 1)
        if self.training:
            jitter = (2 * torch.rand_like(jitter) - 1) * clips.new_tensor(_JITTER)[:, None, None]
        places = track(frames)
        looks = self.looks(_glimpses(frames, places, jitter)).unflatten(0, (-1, frames.shape[1])).mT
        return self.head(self.both(torch.cat([looks, self.path(_path(places, jitter))], 1)).amax(2))


def track(frames: Tensor) -> Tensor:
    """(4, n, frames): the subject's place across and down, from -1 to 1, its spread, and how surely it is seen.

    The subject is what differs both from the rest of its frame and from the rest of the clip. Where nothing does, or
    everything, that is the whole frame.
    """
    small = F.avg_pool2d(frames.flatten(0, 1), 2, ceil_mode=True).unflatten(0, (-1, frames.shape[1])).contiguous()
    in_frame, in_clip = ((small - small.mean(axes, keepdim=True)).square().sum(2) for axes in ((3, 4), (1,)))
    contrast = in_frame.minimum(in_clip)
    weights = (contrast - 2 * contrast.mean((2, 3), keepdim=True)).relu() + _FAINT / contrast[0, 0].numel()
    total = weights.sum((2, 3))
    (across, width), (down, height) = (_moments(weights.sum(axis) / total[..., None]) for axis in (2, 3))
    return torch.stack([across, down, ((width + height) / 2).sqrt(), 1 - _FAINT / total])


def _moments(shares: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance along the last axis, with each share spread over its cell."""
    places = _centres(shares.shape[-1], shares.device)
    mean = (shares * places).sum(-1)
    return mean, (shares * (places - mean[..., None]).square()).sum(-1) + 1 / (3 * len(places) ** 2)


def _glimpses(frames: Tensor, places: Tensor, jitter: Tensor) -> Tensor:
    """(n × frames, 3, side, side): a window around the subject."""
    (across, down, spread, _), (turn, _, width, size, right, lower) = places[..., None, None], jitter[..., None, None]
    reach, steps = (_REACH * spread).clamp(0.1, 1.0) * size.exp(), _centres(_SIDE, frames.device)
    x, y = _turned(steps * width.exp(), steps[:, None], turn)
    grid = torch.stack([across + reach * (x + right), down + reach * (y + lower)], -1).flatten(0, 1)
    return F.grid_sample(frames.flatten(0, 1), grid, padding_mode="border", align_corners=False)


def _path(places: Tensor, jitter: Tensor) -> Tensor:
    """(n, `_PATH`, frames): place and size as they are, against their means, and against the frame before."""
    (across, down, spread, seen), (turn, zoom) = places, jitter[:2]
    absolute, seen = torch.stack([across, down, spread.log()], 1), seen[:, None]
    x, y, size = (absolute - (absolute * seen).sum(2, keepdim=True) / (seen.sum(2, keepdim=True) + 1e-3)).unbind(1)
    relative = torch.stack([*_turned(x * zoom.exp(), y * zoom.exp(), -turn), size], 1)
    steps = F.pad((relative[..., 1:] - relative[..., :-1]) * seen[..., 1:] * seen[..., :-1], (1, 0))
    return torch.cat([absolute * seen, relative * seen, steps, seen], 1)


def _turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def _centres(cells: int, device: torch.device) -> Tensor:
    return (2 * torch.arange(cells, device=device) + 1) / cells - 1


def _halving(inputs: int, outputs: int, kernel: int = 3) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _in_time(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv1d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm1d(outputs), nn.ReLU()]


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(*_in_time(width, width))

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)
