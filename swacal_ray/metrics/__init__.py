"""Metrics see only a table of predictions, so every figure can be recomputed from stored files."""

from swacal_ray.metrics.intervals import spread
from swacal_ray.metrics.predictions import SOFTMAX, Floats, Ints, Predictions
from swacal_ray.metrics.scores import nll_difference, score

__all__ = ["SOFTMAX", "Floats", "Ints", "Predictions", "nll_difference", "score", "spread"]
