"""How alike two sketches are once one is shifted, zoomed and turned onto the other (Lucas and Kanade 1981)."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_SIDE, _WINDOW = 10, 0.74  # points across the middle of a picture, which a crop or a turn leaves in it
_SHARPNESS = (-0.5, -0.5, 0, 0.75, 0.75)  # of each step: coarse shapes lead from afar, and fine ones decide
_MOST_WARP = 0.2
_NUMBERS = np.arange(8, dtype=np.float32)
_FREQUENCY = np.hypot(_NUMBERS[:, None], _NUMBERS)
_ACROSS = ((np.arange(_SIDE) + 0.5) / _SIDE - 0.5).astype(np.float32) * _WINDOW
_POINTS = np.stack([np.repeat(_ACROSS, _SIDE), np.tile(_ACROSS, _SIDE), np.ones(_SIDE**2, np.float32)])
_WAVES = np.cos(np.pi * _NUMBERS[:6, None] * (np.arange(_SIDE, dtype=np.float32) + 0.5) / _SIDE)


def aligned_gaps(first: Vectors, second: Vectors, weights: Vectors) -> Vectors:
    """One less the cosine of each pair of (n, 3, 8, 8) spectra, which were multiplied by `weights`."""
    doubling = np.where(_NUMBERS > 0, 2, 1).astype(np.float32)
    scale = (np.outer(doubling, doubling) / np.maximum(weights, 1)).astype(np.float32)
    spectra = [one * scale for one in (first, second)]
    warp = np.zeros((len(first), 2, 3), np.float32)  # each picture goes half of the way
    for sharpness in _SHARPNESS:
        (ours, our_slopes), (theirs, their_slopes) = (
            _seen(*half, sharpness) for half in zip(spectra, (warp, -warp), strict=True)
        )
        slopes = our_slopes + their_slopes
        step = np.linalg.solve(
            slopes @ slopes.mT + 0.3 * np.eye(6, dtype=np.float32), slopes @ (theirs - ours)[..., None]
        )
        warp = (warp + step.reshape(-1, 2, 3)).clip(-_MOST_WARP, _MOST_WARP)
    ours, theirs = (_seen(*half, _SHARPNESS[-1])[0] for half in zip(spectra, (warp, -warp), strict=True))
    return 1 - np.einsum("nd,nd->n", ours, theirs)


def _seen(spectra: Vectors, warp: Vectors, sharpness: float) -> tuple[Vectors, Vectors]:
    """The unit spectrum of each warped window, (n, d), and how that changes with each number of the warp, (n, 6, d)."""
    angles = np.pi * _NUMBERS[:, None] * (0.5 + _POINTS[:2] + warp @ _POINTS)[:, :, None]  # (n, 2, 8, points)
    waves, slopes = np.cos(angles), -np.pi * _NUMBERS[:, None] * np.sin(angles)
    rows, row_slopes = (spectra @ one[:, None, 1] for one in (waves, slopes))
    values, down, across = (
        np.einsum("ncup,nup->ncp", a, b[:, 0]) for a, b in ((rows, waves), (rows, slopes), (row_slopes, waves))
    )
    changes = np.stack([down, across], 1)[:, :, None] * _POINTS[:, None]
    both = np.concatenate([values[:, None], changes.reshape(-1, 6, 3, _SIDE**2)], 1)
    transform = np.kron(_WAVES, _WAVES)[1:] * _FREQUENCY[:6, :6].reshape(-1, 1)[1:] ** sharpness
    seen = (both.reshape(-1, _SIDE**2) @ transform.T.astype(np.float32)).reshape(-1, 7, 3 * len(transform))
    seen /= np.linalg.norm(seen[:, :1], axis=2, keepdims=True) + 1e-9
    return seen[:, 0], seen[:, 1:]
