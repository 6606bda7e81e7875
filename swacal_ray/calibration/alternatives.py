"""What can be had instead of an error rate that cannot be certified."""

import math
from contextlib import suppress

import numpy as np
from scipy.special import bdtr

from swacal_ray.calibration.guarantees import RISK, Evidence, UnsupportedError, answer_threshold

_RATES = np.r_[np.arange(1, 20) / 1000, np.arange(4, 20) / 200, np.arange(10, 100) / 100].tolist()
_COUNTS = np.unique(np.geomspace(10, 10**7, 300).astype(int))
_LEAST_SEEN = 10  # answers, to say how often those above a threshold are wrong


def other_error_rates(calib: Evidence, val: Evidence, max_error: float) -> list[str]:
    lowest, needed = _lowest_rate(calib, val, max_error), _examples_needed(calib, val, max_error)
    return [
        f"The lowest rate that can be certified now is {100 * lowest:g}%."
        if lowest
        else "No rate can be certified now.",
        f"{100 * max_error:g}% would take about {needed:,} examples in all, which `swacal certify` can add."
        if needed
        else "More examples would not help: even the surest answers are wrong more often than that.",
        "--min-confidence, or decide.min_confidence, sets a threshold without a guarantee.",
    ]


def _lowest_rate(calib: Evidence, val: Evidence, above: float) -> float | None:
    for rate in (rate for rate in _RATES if rate > above):
        with suppress(UnsupportedError):
            return answer_threshold(calib, val, rate)["max_error"]
    return None


def _examples_needed(calib: Evidence, val: Evidence, max_error: float) -> int | None:
    """At the most promising threshold, if its errors stay as they have been so far."""
    seen = val.joined(calib).independent()
    wrong, counts = np.cumsum(~seen.correct[np.argsort(-seen.confidence)]), []
    for answers in np.unique(np.linspace(min(_LEAST_SEEN, len(wrong)), len(wrong), 50).astype(int)):
        passes = bdtr(np.ceil(wrong[answers - 1] / answers * _COUNTS), _COUNTS, max_error) <= RISK
        counts += [_COUNTS[passes.argmax()] * len(wrong) / answers] if passes.any() else []
    if not counts:
        return None
    least = max(min(counts), 1.2 * len(calib.independent().labels))  # those that there are have not been enough
    return math.ceil(least / (step := 10 ** max(int(math.log10(least)) - 1, 0))) * step
