"""A finished model's figures on new labelled data, and whether its promises still hold there."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from swacal_ray.calibration.decisions import decide, flagged_by
from swacal_ray.calibration.guarantees import RISK
from swacal_ray.data.dataset import UNKNOWN
from swacal_ray.deploy.labelled import NewData
from swacal_ray.deploy.loading import HOW_TO_GET_NOVELTY
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.metrics import Ints, Predictions, score
from swacal_ray.metrics.classes import by_class, confusion, prevalence_only
from swacal_ray.metrics.folds import one_of_each
from swacal_ray.metrics.intervals import accuracy_interval
from swacal_ray.store import Json


def evaluation_of(model: Predictor, data: NewData, bins: int) -> tuple[Json, Predictions]:
    """One split's figures, of the classes that the model knows, with all else under further keys."""
    everything = model.predictions(data.evaluated)
    known, labels = everything.take(data.known), np.array([example.label for example in data.examples], object)
    strangers = {name: everything.take(np.flatnonzero(labels == name)) for name in sorted({*labels} - {*model.classes})}
    further = {
        "method": model.method,
        "model_id": model.model_id,
        "classes": model.classes,
        "promises": list(promises(model, everything)),
        "unknown_share": _flagged(known),
        "unknown_classes": [
            {"class": name, "count": len(one.ids), "unknown_share": _flagged(one), "confidence": one.confidence.mean()}
            for name, one in strangers.items()
        ],
        "by_class": by_class(known, model.classes, bins),
        "confusion": confusion(known),
        "prevalence_only": prevalence_only(known, model.val.labels, bins),
        "notes": data.notes + [f"The model calls nothing unknown. {HOW_TO_GET_NOVELTY}"] * model.lacks_novelty,
    }
    return score(known, bins) | further, known


def promises(model: Predictor, predicted: Predictions) -> Iterator[Json]:
    """Each as a rate of failures. An answer for a class that the model lacks is wrong, and so is any set."""
    rules, labels, units = model.decisions, predicted.labels, predicted.units
    outcomes = decide(rules, predicted.probs, predicted.confidence, predicted.unknown, model.classes)
    if "max_error" in (rule := rules.get("answer", {})):
        answered = outcomes["answer"]
        checked = _checked("error rate", rule["max_error"], ~predicted.correct, answered, units)
        yield checked | {"answered": float(answered.mean())}
    if rule := rules.get("set", {}):
        missed = ~outcomes["set"][np.arange(len(labels)), labels] | (labels == UNKNOWN)
        present = np.unique(labels[labels != UNKNOWN]).tolist() if "always" in rule else []
        groups = {f"coverage of {model.classes[label]}": labels == label for label in present}
        for name, rows in (groups or {"coverage": np.ones(len(labels), bool)}).items():
            yield _as_success(_checked(name, 1 - rule["coverage"], missed, rows, units, RISK / max(len(groups), 1)))
    if rule := rules.get("flag", {}):
        name, rows = f"sensitivity for {rule['class']}", np.isin(labels, flagged_by(rule, model.classes))
        yield _as_success(_checked(name, 1 - rule["sensitivity"], ~outcomes["flag"], rows, units))
    if predicted.unknown is not None:
        share = model.module.spec.unknown["share"]
        yield _checked("share called unknown", share, predicted.unknown, labels != UNKNOWN, units)


def _checked(
    name: str, most: float, failed: NDArray[np.bool_], among: NDArray[np.bool_], units: Ints, risk: float = RISK
) -> Json:
    """`broken` takes an exact test on one example of each unit. Short of that, a rate over the promise is `unclear`."""
    failed = failed[among][one_of_each(units[among])]
    result = {"promise": name, "promised": most, "at_most": True, "n": len(failed)}
    if not len(failed):
        return result | {"observed": None, "interval": None, "state": "unclear"}
    is_beyond_chance = failed.any() and bdtrc(failed.sum() - 1, len(failed), most) < risk
    state = "holds" if failed.mean() <= most + 1e-12 else "broken" if is_beyond_chance else "unclear"
    return result | {"observed": float(failed.mean()), "interval": accuracy_interval(failed), "state": state}


def _as_success(checked: Json) -> Json:
    if checked["n"]:
        low, high = checked["interval"]
        checked = checked | {"observed": 1 - checked["observed"], "interval": (1 - high, 1 - low)}
    return checked | {"promised": round(1 - checked["promised"], 12), "at_most": False}


def _flagged(predictions: Predictions) -> float | None:
    return None if predictions.unknown is None else float(predictions.unknown.mean())
