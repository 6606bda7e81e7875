"""Finds resized, re-encoded, mirrored, turned and lightly changed copies, in time that grows about linearly.

A sketch holds a picture's lowest frequencies. Sorting by random projections puts like sketches side by side
(Charikar 2002). Two are copies if they are far nearer to each other than to the pictures that merely resemble them, so
that in a set of digits or X-rays, which all look alike, they must be all the nearer.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from swacal_ray.data.alignment import aligned_gaps

Sketches = NDArray[np.int8]
"""(n, 3, 8, 8). The three are the colours of an image, or the beginning, middle and end of a clip."""
Rows = NDArray[np.int64]
Vectors = NDArray[np.float32]

VERSION = 2
SHAPE = (3, 8, 8)
_TURNS = list(product((False, True), repeat=3))  # mirrored, upside down, transposed
_TABLES, _NEIGHBOURS, _MOST_BITS = 8, 3, 16
_LEAST_LIKENESS = 0.78
_NEARER, _CLIPS_NEARER = 0.15, 0.004  # the share of the usual gap that copies have; clips of one scene differ little
_CROWDING = 0.35  # and less, where the usual gap is small
_FINEST = 1e-3  # gap that a sketch can tell from none
_SAMPLE, _USUAL_SHARE, _MOST_COPIES = 1000, 0.02, 12
_CHUNK = 2**15
_MOST_ALIGNED = 20_000  # images in a set, as each is compared with all
_MIRRORED, _CANDIDATES = _TURNS.index((True, False, False)), 3
_STANDS_OUT, _ALIGNED_NEARER, _ALIGNED_CROWDING = 0.55, 0.25, 0.08


def sketch(pixels: NDArray[np.uint8]) -> Sketches:
    """Of an image (size, size, 3), or of three frames (3, size, size, 3). A flat picture's is all zeros."""
    planes = np.moveaxis(pixels, -1, 0) if pixels.ndim == 3 else pixels.mean(axis=-1)
    waves, weights = _waves(planes.shape[-1])
    spectrum = waves @ planes.astype(np.float32) @ waves.T * weights
    return np.rint(spectrum * (127 / top if (top := np.abs(spectrum).max()) > 0.01 else 0)).astype(np.int8)


@cache
def _waves(size: int) -> tuple[Vectors, Vectors]:
    """The cosine transform, and weights under which the coarsest shapes do not drown all others."""
    numbers = np.arange(SHAPE[-1])
    waves = np.cos(np.pi * numbers[:, None] * (np.arange(size) + 0.5) / size) * (numbers < size)[:, None] / size
    return waves.astype(np.float32), (np.hypot(numbers[:, None], numbers) ** 0.75).astype(np.float32)


def near_copies(sketches: Sketches, are_clips: bool = False) -> Rows:
    """(pairs, 2)."""
    rows = np.flatnonzero(sketches.any(axis=(1, 2, 3)))
    if len(rows) < 2:
        return np.empty((0, 2), np.int64)
    sketches, generator = sketches[rows], np.random.default_rng(0)
    pairs = np.concatenate([_alike(sketches, generator) for _ in range(_TABLES)])
    pairs = pairs[pairs[:, 2] == 0] if are_clips else pairs  # a mirrored swipe is another gesture
    pairs = pairs[np.unique((pairs[:, 0] * len(rows) + pairs[:, 1]) * len(_TURNS) + pairs[:, 2], return_index=True)[1]]
    suspects, places = np.unique(pairs[:, :2], return_inverse=True)
    usual = _usual_gap(sketches[suspects], sample := sketches[generator.permutation(len(rows))[:_SAMPLE]])
    gaps = np.maximum(1 - _likeness(sketches, pairs), _FINEST)
    usual = np.minimum(*usual[places.reshape(-1, 2)].T)
    pairs = pairs[gaps <= usual * np.minimum(usual * _CROWDING, _CLIPS_NEARER if are_clips else _NEARER), :2]
    if not are_clips and _MOST_COPIES < len(rows) <= _MOST_ALIGNED:
        pairs = np.concatenate([pairs, _cropped_or_tilted(sketches, sample, pairs)])
    return rows[pairs]


def _cropped_or_tilted(sketches: Sketches, sample: Sketches, known: Rows) -> Rows:
    """(pairs, 2) that match once aligned. Drawings of one shape all do, so a pair must match far better than others."""
    pairs, rivals = _coarsely_alike(sketches)
    _, firsts = np.unique(np.sort(np.concatenate([known, pairs[:, :2]])) @ [len(sketches), 1], return_index=True)
    pairs, rivals = (table[firsts[firsts >= len(known)] - len(known)] for table in (pairs, rivals))

    def gaps(some: Rows) -> Vectors:
        first, second = sketches[some[:, 0]].astype(np.float32), sketches[some[:, 1]].astype(np.float32)
        second = np.where((some[:, 2] == _MIRRORED)[:, None, None, None], _turned(second, _MIRRORED), second)
        return np.maximum(aligned_gaps(first, second, _waves(SHAPE[-1])[1]), _FINEST)

    found = []
    for start in range(0, len(pairs), 1024):
        own, others = pairs[start : start + 1024], rivals[start : start + 1024]
        usual = np.minimum(*(_usual_gap(sketches[side], sample) for side in own.T[:2]))
        close = (gap := gaps(own)) <= _ALIGNED_CROWDING * usual**2
        found.append(own[close][gap[close] <= _ALIGNED_NEARER * gaps(others[close]), :2])
    return np.concatenate([np.empty((0, 2), np.int64), *found])


def _coarsely_alike(sketches: Sketches) -> tuple[Rows, Rows]:
    """(pairs, 3) that stand out by their coarse shapes, and for each a rival: near, yet surely no copy."""
    frequency, count = np.hypot(*np.indices(SHAPE[1:])), len(sketches)
    coarse = (frequency < 6.1) / np.sqrt(np.maximum(frequency, 1))
    both = _unit(np.concatenate([sketches * coarse, _turned(sketches, _MIRRORED) * coarse]) + 1e-9)
    pairs, rivals = list[Rows](), list[Rows]()
    for rows in np.array_split(np.arange(count), -(-count // 512)):
        gaps = 1 - both[rows] @ both.T
        np.put_along_axis(gaps, np.column_stack([rows, rows + count]), np.inf, axis=1)
        nearest = np.argpartition(gaps, _MOST_COPIES, axis=1)[:, : _MOST_COPIES + 1]
        nearest = np.take_along_axis(nearest, np.take_along_axis(gaps, nearest, 1).argsort(axis=1), 1)
        gaps = np.take_along_axis(gaps, nearest, 1)
        row, rank = np.nonzero(gaps[:, :_CANDIDATES] <= _STANDS_OUT * gaps[:, -1:])
        for found, others in ((pairs, nearest[row, rank]), (rivals, nearest[row, -1])):
            found.append(np.column_stack([rows[row], others % count, others // count * _MIRRORED]))
    return np.concatenate(pairs), np.concatenate(rivals)


def _alike(sketches: Sketches, generator: np.random.Generator) -> Rows:
    """(pairs, 3): two rows, and the turn of the second that makes it like the first."""
    planes, count = generator.standard_normal((64, *SHAPE), np.float32), len(sketches)
    turned = np.concatenate([_turned(planes, turn).reshape(64, -1) for turn in range(len(_TURNS))])
    parts = (sketches[i : i + _CHUNK].reshape(-1, turned.shape[1]).astype(np.float32) for i in range(0, count, _CHUNK))
    keys = np.concatenate([np.packbits(part @ turned.T > 0, axis=1).view(">u8") for part in parts]).ravel()
    keys = (keys := keys.astype(np.uint64))[order := np.argsort(keys)]
    found = []
    for gap in range(1, _NEIGHBOURS + 1):
        near = np.flatnonzero(np.bitwise_count(keys[gap:] ^ keys[:-gap]) <= _MOST_BITS)
        (first, one), (second, other) = (np.divmod(order[near + step], len(_TURNS)) for step in (0, gap))
        found.append(np.column_stack([first, second, _between()[one, other]])[first != second])
    pairs = np.concatenate(found)
    return pairs[_likeness(sketches, pairs) >= _LEAST_LIKENESS]


def _turned(values: NDArray[np.generic], turn: int) -> Vectors:
    """A mirror image has the same spectrum, but for the signs of its odd frequencies."""
    (across, down, transposed), signs = _TURNS[turn], np.resize([1, -1], SHAPE[-1]).astype(np.float32)
    result = values.astype(np.float32) * (signs if across else 1) * (signs[:, None] if down else 1)
    return result.swapaxes(-1, -2) if transposed else result


@cache
def _between() -> Rows:
    """At [a, b], the turn of a sketch that makes it like another, if they have the same keys under those turns."""
    marker = np.arange(1, 65).reshape(8, 8)
    images = [_turned(marker, turn) for turn in range(len(_TURNS))]
    return np.array([[next(t for t in range(8) if (_turned(b, t) == a).all()) for b in images] for a in images])


def _likeness(sketches: Sketches, pairs: Rows) -> Vectors:
    """The cosine of each pair."""
    result = np.empty(len(pairs), np.float32)
    for turn in range(len(_TURNS)):
        own = np.flatnonzero(pairs[:, 2] == turn)
        for rows in (own[start : start + _CHUNK] for start in range(0, len(own), _CHUNK)):
            first, second = sketches[pairs[rows, 0]], _turned(sketches[pairs[rows, 1]], turn)
            result[rows] = np.einsum("nd,nd->n", _unit(first), _unit(second))
    return result


def _usual_gap(sketches: Sketches, sample: Sketches) -> Vectors:
    """For each, one less its cosine with a picture that is among the nearest, and yet surely no copy."""
    rank, others = max(round(_USUAL_SHARE * len(sample)), min(_MOST_COPIES, len(sample) // 2)), _unit(sample)
    parts = (_unit(sketches[start : start + 4096]) for start in range(0, len(sketches), 4096))
    return np.concatenate(
        [np.empty(0, np.float32), *(np.partition(1 - part @ others.T, rank)[:, rank] for part in parts)]
    )


def _unit(sketches: NDArray[np.generic]) -> Vectors:
    vectors = sketches.reshape(len(sketches), np.prod(SHAPE)).astype(np.float32)
    return vectors / np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None]
