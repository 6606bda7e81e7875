"""Examples whose label a model that never saw them disputes."""

import numpy as np
import pyarrow as pa
import torch

from swacal_ray.metrics import Predictions
from swacal_ray.run.graph import Graph
from swacal_ray.run.outputs import SEEN, features_file, read_features
from swacal_ray.run.publication import Publication
from swacal_ray.stages.probe import FitProbe
from swacal_ray.stages.run_folder import LABEL_ISSUES
from swacal_ray.store import Json
from swacal_ray.store.seal import checksum
from swacal_ray.store.spreadsheet import encode_csv
from swacal_ray.training.linear_head import cross_fitted

_SHOWN = 20
_SPLITS = ("val", "calib", "test", "shift")


def write_label_issues(graph: Graph, predicted: dict[str, Predictions], out: Publication) -> Json:
    """Returns what the report says of them. A list that someone has edited is kept under another name."""
    suspects, root = _suspects(graph, predicted), out.run.root
    data, former = encode_csv(suspects), out.run.last_report().get("label_issues") or {}
    if root.has(LABEL_ISSUES) and (found := checksum(kept := root.read(LABEL_ISSUES))) not in (
        checksum(data),
        former.get("checksum"),
    ):
        root.write(LABEL_ISSUES.replace(".", f"-{found}."), kept)
    out.write(LABEL_ISSUES, data, is_checked=False)
    checked = {
        "of_train": graph.label_checker.seen,
        "independent": isinstance(graph.label_checker.parents[0], FitProbe),
    }
    return {"count": len(suspects), "first": suspects[:_SHOWN].to_pylist(), "checksum": checksum(data)} | checked


def _suspects(graph: Graph, predicted: dict[str, Predictions]) -> pa.Table:
    """`predicted` are the shipped model's. The `score` is the chance that the label is wrong, the highest first."""
    splits = _of_training(graph) | {name: predicted[name] for name in _SPLITS if name in predicted}
    names, tables = np.array(graph.plan.dataset.classes, object), []
    for split, one in ((split, one.take(np.flatnonzero(~one.correct))) for split, one in splits.items()):
        texts = {"id": one.ids, "split": [split] * len(one.ids), "label": names[one.labels]}
        texts["suggested"] = names[one.log_probs.argmax(axis=1)]
        columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        tables.append(pa.table(columns | {"score": -np.expm1(-one.nll)}))
    return pa.concat_tables(tables).sort_by([("score", "descending")])


def _of_training(graph: Graph) -> dict[str, Predictions]:
    plan, stage = graph.plan, graph.label_checker
    if not plan.run.root.has(features_file(stage.branch, stage.networks, SEEN)):  # no training data, or format 1
        return {}
    stored = read_features(plan.run.root, stage.branch, stage.spec(stage.methods[0]), SEEN)
    train = plan.dataset.splits["train"].take(stored["rows"].numpy())
    logits = cross_fitted(stored["features"], torch.tensor(train.labels), train.units, len(plan.dataset.classes))
    return {"train": Predictions(train.ids, train.labels, logits.double().log_softmax(1).numpy(), train.units)}
