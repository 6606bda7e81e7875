"""Reads a model from a run folder or from its `model/`, and refuses one that is not what was shipped."""

from contextlib import suppress
from functools import cache, partial

import pyarrow as pa

from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.errors import DamagedFileError, InputError
from swacal_ray.methods.card import CARD, Card, read_card, read_named, tensors_of
from swacal_ray.methods.code_check import check_witness, network_witness
from swacal_ray.methods.identity import model_id
from swacal_ray.methods.model import Model, build_model, load_fitted
from swacal_ray.methods.reference import Reference
from swacal_ray.methods.spec import SHARED, ModelSpec
from swacal_ray.metrics import Predictions
from swacal_ray.metrics.predictions import list_column
from swacal_ray.run.outputs import read_outputs
from swacal_ray.stages import upgrade
from swacal_ray.stages.run_folder import REPORT, RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.store.documents import decode_table
from swacal_ray.store.seal import checksum
from swacal_ray.store.tensors import decode_tensors, read_tensors

Loaded = tuple[Model, Evidence, Evidence]
"""With its confidences on `val` and on `calib`."""

HOW_TO_GET_NOVELTY = (
    "It was stored in format 1. To add `novelty`, `unknown`, `monitor` and `adapt`, repeat the command that trained it "
    "with name=NAME eval.unknown_share=0.05, where NAME is that of the run's folder. "
    "Unless it was pruned, that trains nothing again."
)
_TRAIN_AGAIN = "Repeat the command that trained it, which makes what is missing."


def model_folder(root: Folder) -> Folder:
    return root / "model" if root.has(f"model/{CARD}") else root


def load_reference(root: Folder) -> Reference:
    folder = model_folder(root)
    if not (name := read_card(folder).reference):
        raise InputError(f"{root} has no summary of its held-out data. {HOW_TO_GET_NOVELTY}")
    try:
        return Reference(decode_tensors(read_named(folder, name), str(folder / name))[0])
    except FileNotFoundError:
        raise InputError(f"{folder / name} is missing. {_TRAIN_AGAIN}") from None


def load_model(root: Folder, method: str | None = None) -> Loaded:
    folder = model_folder(root)
    if not folder.has(CARD):
        raise InputError(f"{root} is neither a finished run nor its model/ folder: it has no {CARD}. {_TRAIN_AGAIN}")
    while True:
        card = read_card(folder)
        try:
            return _shipped(folder, card) if method in (None, card.method) else _other(root, folder, card, str(method))
        except FileNotFoundError as error:
            if read_card(folder) == card:  # else the model was replaced meanwhile
                raise InputError(f"{error.filename or error} is missing. {_TRAIN_AGAIN}") from None


def check_network(run: RunFolder) -> None:
    """Refuse a run whose network has changed in a way that no hash of code shows, as by a file that it reads."""
    with suppress(FileNotFoundError, DamagedFileError):
        if (card := read_card(run.model)).witness:
            _shipped(run.model, card.but(members=card.members[:1], calibrator=None, scorers={}, novelty=None))


def _shipped(folder: Folder, card: Card) -> Loaded:
    read = tensors_of(folder)
    model = build_model(card.but(model_id=card.model_id or model_id(card, read)), read)
    if card.witness:
        check_witness(network_witness(model.classifiers[0], card.architecture), card.witness, card.architecture.name)
    files = (card.evidence[split] for split in ("val", "calib"))
    val, calib = (Evidence.from_table(decode_table(read_named(folder, name), str(folder / name))) for name in files)
    return model, val, calib


def _spec_of(root: Folder, card: Card, method: str) -> ModelSpec:
    """Without decisions or novelty: those were fitted for the selected method alone."""
    if not root.has(REPORT):
        raise InputError(f"{root} has no method {method}, as it has no {REPORT}. Its model is {card.method}.")
    if method not in (methods := RunFolder(root).report()["methods"]):
        raise InputError(f"{root} has no method {method}. It has {', '.join(methods)}.")
    if RunFolder(root).is_pruned:
        raise InputError(f"{root} was pruned, so it has kept only {card.method}, and not {method}.")
    shared = card.model_dump(include=SHARED - {"decisions", "novelty", "unknown", "model_id"}) | {"method": method}
    return ModelSpec(**upgrade.spec(shared | methods[method]["blueprint"]))


def _other(root: Folder, folder: Folder, card: Card, method: str) -> Loaded:
    spec, report = _spec_of(root, card, method), RunFolder(root).report()
    if card.witness:
        _shipped(folder, card)
    val, calib = (_evidence(root, report, f"predictions/{method}.{split}.parquet") for split in ("val", "calib"))
    read = cache(partial(read_tensors, root))
    return build_model(spec.but(model_id=model_id(spec, read)), read), val, calib


def _evidence(root: Folder, report: Json, path: str) -> Evidence:
    if path not in report["files"]:
        return Evidence.of(None)
    if report["files"][path] not in (None, checksum(data := root.read(path))):
        raise DamagedFileError(str(root / path))
    table = decode_table(data, str(root / path))
    return Evidence.of(Predictions.from_table(table if "log_probs" in table.column_names else derived(root, path)))


def derived(root: Folder, path: str) -> pa.Table:
    """A file of `predictions/` with its `log_probs`, which with many classes only the shipped method stores."""
    if "log_probs" in (table := root.read_table(path)).column_names:
        return table
    report, (method, split, _) = RunFolder(root).report(), path.rpartition("/")[2].split(".")
    spec = _spec_of(root, read_card(root / "model"), method)
    calibrator, _ = load_fitted(spec, partial(read_tensors, root))
    features = bool(calibrator and calibrator.part.needs_features)
    outputs = read_outputs(root, report["methods"][method]["branch"], spec, split, features)
    return table.append_column("log_probs", list_column(outputs.predictions(calibrator).log_probs))
