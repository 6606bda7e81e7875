"""The Python API. Give either `probs` or `logits`, as (examples, classes): which it is, is never guessed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from swacal_ray.errors import InputError
from swacal_ray.methods import temperature
from swacal_ray.metrics import scores
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.scoring.arrays import checked_matrix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from swacal_ray.deploy.predictor import Predictor


def load(run: str | Path, method: str | None = None) -> "Predictor":
    """The selected model of a run folder or of its `model/`, or another `method` of the run."""
    from swacal_ray.deploy.predictor import Predictor

    return Predictor.load(run, method)


def score(
    labels: ArrayLike, *, probs: ArrayLike | None = None, logits: ArrayLike | None = None, bins: int = 15
) -> dict[str, Any]:
    """Accuracy, NLL, Brier score and calibration errors, with intervals and floors, as `swacal score --json` gives."""
    if bins < 1:
        raise InputError("bins must be at least 1.")
    return scores.score(_predictions(labels, probs, logits), bins)


def plot_reliability(
    labels: ArrayLike,
    *,
    probs: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    bins: int = 15,
    title: str = "",
) -> "Figure":
    """A reliability diagram above a confidence histogram."""
    from swacal_ray.reporting.plots.reliability import reliability

    return reliability({title: score(labels, probs=probs, logits=logits, bins=bins)})


def fit_temperature(labels: ArrayLike, *, probs: ArrayLike | None = None, logits: ArrayLike | None = None) -> float:
    """The number to divide logits by. Fit it on data that the model was not trained on and will not be tested on."""
    predictions = _predictions(labels, probs, logits)
    if (predictions.nll == float("inf")).any():
        raise InputError("A true class has a probability of exactly 0, which no temperature can raise. Give logits.")
    return temperature.fit_temperature(predictions.log_probs, predictions.labels)


def _predictions(labels: ArrayLike, probs: ArrayLike | None, logits: ArrayLike | None) -> Predictions:
    if probs is not None and logits is None:
        return checked_matrix(labels, probs, "probs")
    if logits is not None and probs is None:
        return checked_matrix(labels, logits, "logits")
    raise InputError("Give either probs or logits.")
