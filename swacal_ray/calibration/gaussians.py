"""Each class as a normal distribution of normalised features, all with one shrunk covariance."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_AXES = 512  # beyond which all directions share one variance


def fit_gaussians(features: Tensor, labels: Tensor, classes: int) -> dict[str, Tensor]:
    """A class without examples lies at the mean of all."""
    points = F.normalize(features)
    points, centre = points - points.mean(0), points.mean(0)
    counts = torch.bincount(labels, minlength=classes).clamp(min=1)
    means = points.new_zeros(classes, points.shape[1]).index_add_(0, labels, points) / counts[:, None]
    state = {"centre": centre} | fit_whitening(points - means[labels])
    return state | {"means": whitened(state, means)}


def distances(state: Mapping[str, Tensor], features: Tensor) -> Tensor:
    """(n, classes): squared Mahalanobis distances."""
    points, means = whitened(state, F.normalize(features) - state["centre"]), state["means"]
    return points.square().sum(1, keepdim=True) - 2 * points @ means.T + means.square().sum(1)


def fit_whitening(deviations: Tensor) -> dict[str, Tensor]:
    """For their covariance, shrunk towards a sphere as by Ledoit and Wolf (2004)."""
    count, width = deviations.shape
    if count < width:
        _, singular, rows = torch.linalg.svd(deviations, full_matrices=False)
        variances, axes = singular**2 / count, rows.T
    else:
        variances, axes = (part.flip(-1) for part in torch.linalg.eigh(deviations.T @ deviations / count))
    mean, energy = (variances.sum() / width).clamp(min=1e-12), variances.square().sum()
    noise = (deviations.square().sum(1).square().mean() - energy) / count
    shrinkage = (noise / (energy - width * mean**2).clamp(min=1e-30)).clamp(0.01, 1)
    kept, others = variances[:_MOST_AXES], variances[_MOST_AXES:].sum() / max(width - _MOST_AXES, 1)
    scales, rest = (one.clamp(min=0).lerp(mean, shrinkage).rsqrt() for one in (kept, others))
    return {"axes": axes[:, :_MOST_AXES].contiguous(), "scales": scales - rest, "rest": rest}


def whitened(state: Mapping[str, Tensor], deviations: Tensor) -> Tensor:
    return deviations * state["rest"] + (deviations @ state["axes"] * state["scales"]) @ state["axes"].T
