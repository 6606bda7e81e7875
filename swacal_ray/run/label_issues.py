"""Examples whose label a model that never saw them disputes."""

import numpy as np
import pyarrow as pa
import torch

from swacal_ray.metrics import Predictions
from swacal_ray.run.graph import Graph
from swacal_ray.run.outputs import SEEN, features_file, read_features
from swacal_ray.training.linear_head import cross_fitted

_SPLITS = ("val", "calib", "test", "shift")


def label_issues(graph: Graph, predicted: dict[str, Predictions]) -> pa.Table:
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
