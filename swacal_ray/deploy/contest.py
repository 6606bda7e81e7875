"""A challenger against a champion, on examples that both have held out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import bdtr

from swacal_ray.deploy.pairing import Pairs
from swacal_ray.deploy.ranking import LEAST
from swacal_ray.errors import some
from swacal_ray.metrics.folds import one_of_each

_RISK = 0.025  # for each of two tests


@dataclass(frozen=True)
class Outcome:
    passes: bool
    reason: str


def contest(ours: pa.Table, theirs: pa.Table, lacking: set[str]) -> Outcome:
    """It passes unless its NLL or its accuracy is worse beyond noise. `lacking` are classes of the champion."""
    if lacking:
        return Outcome(False, f"it does not know the champion's classes {some(sorted(lacking))}")
    pairs = Pairs.of(ours, theirs)
    if (count := len(np.unique(pairs.units))) < LEAST:
        reason = f"the two share {count:,} independent held-out examples, and a test takes {LEAST}"
        return Outcome(False, f"{reason}. Give labelled data that is new to both, as data.path")
    nll, right, (low, high) = pairs.nll, pairs.right, pairs.differences()["nll"]["interval"]
    alone = right[one_of_each(pairs.units)]
    won, differing = int((alone[:, 0] & ~alone[:, 1]).sum()), int((alone[:, 0] != alone[:, 1]).sum())
    worse = ["NLL"] * (low > 1e-6) + ["accuracy"] * bool(bdtr(won, differing, 0.5) < _RISK)
    figures = (
        f"on {len(nll):,} examples its NLL is {nll[:, 0].mean():.3f} against the champion's {nll[:, 1].mean():.3f} "
        f"(95% interval of the difference {low:+.3f} to {high:+.3f}), and its accuracy {right[:, 0].mean():.1%} "
        f"against {right[:, 1].mean():.1%}"
    )
    return Outcome(not worse, f"it is {f'worse in {some(worse)}' if worse else 'not worse'} beyond noise: {figures}")
