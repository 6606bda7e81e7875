"""Reads a file of predictions: CSV, Parquet or NPZ, with every class's value or only the top label's."""

import io
import re
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow as pa

from swacal_ray.data.tables import PARQUET, column_name, plain_spelling
from swacal_ray.errors import InputError, some
from swacal_ray.metrics import SOFTMAX, Floats, Ints, Predictions
from swacal_ray.scoring.arrays import Kind, TopLabel, checked_confidence, checked_matrix, refuse
from swacal_ray.scoring.columns import Columns, canonical
from swacal_ray.store import read_input

_LABEL = ("true_label", "label", "labels")
_OTHER_LABEL = ("y_true", "target", "ground_truth", "actual")
_OTHER_ANSWER = ("y_pred", "predicted_label", "predicted", "pred")
_KINDS: tuple[Kind, ...] = ("log_probs", "logits", "probs")
_ONE_CLASS = re.compile(r"(log_prob|logit|prob)s?[_ ](.+)", re.IGNORECASE | re.DOTALL)


def read_predictions(location: str) -> Predictions | TopLabel:
    data = read_input(location)
    try:
        if location.lower().endswith(".npz"):
            return _from_npz(data)
        is_parquet = location.lower().endswith(PARQUET)
        return _from_table(
            Columns.from_parquet(data) if is_parquet else Columns.from_csv(data, {*_LABEL, *_OTHER_LABEL})
        )
    except (InputError, pa.ArrowException, OSError) as error:
        raise InputError(f"{location}: {error}") from None


def _from_npz(data: bytes) -> Predictions:
    try:
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
    except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile):
        raise InputError("it is not an NPZ file of plain arrays. Save it with numpy.savez, without objects.") from None
    kinds = [kind for kind in _KINDS if kind in arrays]
    if not kinds or "labels" not in arrays:
        raise InputError(f"it needs the arrays `labels` and either `probs` or `logits`, but has {some(list(arrays))}.")
    labels = arrays["labels"]
    if "classes" in arrays:
        columns = Columns(pa.table({"labels": labels.astype(str).ravel()}), np.arange(labels.size))
        labels = _class_numbers(columns, "labels", arrays["classes"].astype(str).ravel().tolist())
    elif labels.dtype.kind in "US":
        raise InputError("its labels are names, so it needs an array `classes` that names each column.")
    return _agreed({kind: checked_matrix(labels, arrays[kind], kind) for kind in kinds})


def _agreed(readings: dict[Kind, Predictions]) -> Predictions:
    """A file may hold both raw logits and calibrated probabilities, and only its owner knows which are meant."""
    (first, predictions), *others = readings.items()
    for kind, other in others:
        if other.probs.shape != predictions.probs.shape or not np.allclose(other.probs, predictions.probs, atol=1e-3):
            raise InputError(f"it has both {first} and {kind}, which disagree. Keep the one to score.")
    return predictions


def _matrix(columns: Columns, label: str, kind: Kind) -> Predictions | None:
    """From a column of lists, or from a column for each class."""
    if name := columns.find(kind):
        return checked_matrix(columns.numbers(label), columns.lists(name), kind, columns.place)
    matches = [match for name in columns.table.column_names if (match := _ONE_CLASS.fullmatch(name))]
    if not (wide := [match for match in matches if f"{match[1].lower()}s" == kind]):
        return None
    if len(wide) == 1 and kind != "log_probs":
        return _binary(columns, label, wide[0][0], kind, wide[0][2])
    labels = _class_numbers(columns, label, [match[2] for match in wide])
    named = [number for number, match in enumerate(wide) if not match[2].isdecimal()]
    if len(named) <= len(wide) - 2 and (strays := [wide[number][2] for number in named if number not in labels]):
        raise InputError(f"its {kind} columns are numbered, but one is for {strays[0]!r}. Rename or remove it.")
    return checked_matrix(labels, np.stack([columns.numbers(match[0]) for match in wide]).T, kind, columns.place)


def _binary(columns: Columns, label: str, column: str, kind: Kind, positive: str | None = None) -> Predictions:
    """From the probability or the logit of one of two classes. Unless it is named, that is 1 or true."""
    labels, (codes,) = columns.labels([label])
    wanted = {plain_spelling(canonical(positive))} if positive else {"1", "true", "yes"}
    others = [name for name in labels if plain_spelling(name) not in wanted]
    if len(others) > 1 or (len(labels) == 1 and others != ["0"] and others):
        raise InputError(
            f"the column {column} is for one of two classes, but the labels are {some(labels)}. Give a column "
            "prob_CLASS for each class, or with two classes for one of them."
        )
    values = columns.numbers(column)
    matrix = np.column_stack([1 - values if kind == "probs" else np.zeros(len(values)), values])
    return checked_matrix(np.array([name not in others for name in labels])[codes], matrix, kind, columns.place)


def _from_table(columns: Columns) -> Predictions | TopLabel:
    label = columns.find(*_LABEL) or columns.find(*_OTHER_LABEL)
    if label and not len(columns.rows):
        raise InputError("there are no rows below the header.")
    if label and (readings := {kind: matrix for kind in _KINDS if (matrix := _matrix(columns, label, kind))}):
        return _with_own_columns(columns, _agreed(readings))

    predicted = columns.find("pred_label", "prediction") or columns.find(*_OTHER_ANSWER)
    confidence = columns.find("confidence")
    lone = columns.find("probability", "prob", "proba", "y_prob", "y_score", "score", "logit")
    if label and lone and not (predicted and confidence):
        is_logit = column_name(lone) == "logit"
        if is_logit or not predicted or not _could_be_confidence(columns, lone, [label, predicted]):
            return _binary(columns, label, lone, "logits" if is_logit else "probs")
        confidence = lone
    if not (label and predicted and confidence):
        raise InputError(
            "it needs the columns true_label, pred_label and confidence; or label with a column prob_CLASS or "
            f"logit_CLASS for each class. Its columns: {some(columns.table.column_names, 10)}."
        )
    confidences = checked_confidence(columns.numbers(confidence), columns.place)
    names, (truth, answers) = columns.labels([label, predicted])
    confidences = _of_answers(confidences, answers) if len(names) == 2 and len(truth) > 20 else confidences
    if len(truth) > 20 and not set(np.flatnonzero(np.bincount(truth))) & set(np.flatnonzero(np.bincount(answers))):
        raise InputError(f"{label} and {predicted} have no label in common. Write both in the same way.")
    return TopLabel(confidences, truth == answers, _own_units(columns))


def _could_be_confidence(columns: Columns, column: str, labels: list[str]) -> bool:
    """With two classes, a confidence is seldom under a half, as one class's chance mostly is for the other answer."""
    (names, (_, answers)), values = columns.labels(labels), columns.numbers(column)
    return len(names) > 2 or all(np.median(values[answers == answer]) >= 0.5 for answer in np.unique(answers))


def _of_answers(values: Floats, answers: Ints) -> Floats:
    """If one threshold on them tells the two answers apart, and some lie under a half, they are one class's chance."""
    low = answers == answers[values.argmin()]
    are_apart = not low.all() and values[low].max() <= values[~low].min()  # rounding leaves both answers at 0.5
    return np.where(low, 1 - values, values) if are_apart and values.min() < min(0.5 - 1e-6, values.max()) else values


def _class_numbers(columns: Columns, label: str, classes: list[str]) -> Ints:
    """Each row's label as the position of its class. With classes that are names, it may be that position itself."""
    position = {plain_spelling(canonical(name)): number for number, name in enumerate(classes)}
    if len(position) < len(classes):
        raise InputError("two of its columns are for the same class. Keep one.")
    labels, (codes,) = columns.labels([label])
    if not any(name.isdecimal() for name in position) and all(name.isdecimal() for name in labels):
        position = {str(number): number for number in range(len(classes))}
    numbers = np.array([position.get(plain_spelling(name), -1) for name in labels])[codes]
    refuse(numbers < 0, columns.place, lambda row: f"has the label {labels[codes[row]]!r}, but no class is called so.")
    return numbers


def _own_units(columns: Columns) -> Ints | None:
    unit = columns.find("unit")  # in a file that is not a run's, that may well be a hospital's
    is_ours = unit and columns.find("log_probs", "nll") and pa.types.is_integer(columns.table[unit].type)
    return columns.labels([unit])[1][0] if unit and is_ours else None


def _with_own_columns(columns: Columns, predictions: Predictions) -> Predictions:
    """A run's own files say which examples are not independent, and whether their confidence is a learned one."""
    if (units := _own_units(columns)) is not None:
        predictions = replace(predictions, units=units)
    if columns.find(SOFTMAX) and (learned := columns.find("confidence")):
        predictions = replace(predictions, learned=checked_confidence(columns.numbers(learned), columns.place))
    return predictions
