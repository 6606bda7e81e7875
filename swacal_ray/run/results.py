"""From the stored outputs to a run's results: the selection, `predictions/`, `model/` and the report's figures."""

import re

import numpy as np
import pyarrow as pa

from swacal_ray.calibration.decisions import threshold_table
from swacal_ray.config import REPORTED, settings_of
from swacal_ray.data.corruptions import CORRUPTED, VARIANTS
from swacal_ray.data.dataset import Split
from swacal_ray.data.shift import SHIFT
from swacal_ray.data.slices import slices
from swacal_ray.data.tables import column_name
from swacal_ray.methods.spec import SHARED, Candidate, candidates_of
from swacal_ray.metrics import SOFTMAX, Predictions, score
from swacal_ray.metrics.classes import by_class, confusion, prevalence_only
from swacal_ray.metrics.predictions import with_model_id
from swacal_ray.metrics.shift import corruption_table
from swacal_ray.run.graph import Graph
from swacal_ray.run.history import history_of
from swacal_ray.run.label_issues import write_label_issues
from swacal_ray.run.publication import Publication
from swacal_ray.run.scores import over_seeds, reference_of, row_of, with_predictions
from swacal_ray.run.selection import select, with_best_scorer
from swacal_ray.run.shipping import ship
from swacal_ray.run.unknowns import fit_unknowns
from swacal_ray.stages.plan import FOLD, Plan
from swacal_ray.store import Json
from swacal_ray.store.documents import encode_table

_RESERVED = re.compile(
    rf"id|(true_)?labels?|confidence|{SOFTMAX}|digest|model_id|prediction|nll|novelty|unknown|unit|(log_prob|logit|prob)s?(_.+)?"
)


def results_of(graph: Graph, winner: Candidate | None, out: Publication) -> Json:
    """A sweep passes its own `winner`."""
    plan, dataset, options = graph.plan, graph.plan.dataset, graph.plan.settings.eval
    everyone, reference, methods = candidates_of(*graph.calibrations), reference_of(graph), {}
    selected = with_best_scorer(winner or select(everyone, options.max_forward_passes), everyone)
    unknowns = fit_unknowns(plan, selected)
    for candidate, predictions in with_predictions(plan, everyone):
        if candidate == selected:
            chosen = predictions = unknowns.marked(predictions) if unknowns else predictions
        else:
            _write(plan, candidate.name, predictions, out)
        own = {"branch": candidate.branch, "blueprint": candidate.spec.model_dump(mode="json", exclude=SHARED)}
        methods[candidate.name] = row_of(plan, candidate, predictions, reference) | own
    for name, spreads in over_seeds(graph, methods).items():
        methods[name]["seeds"] = spreads

    card, refusals = ship(plan, selected.spec, chosen, unknowns, out)
    _write(plan, selected.name, chosen, out, card.model_id)
    test, columns = chosen["test"], dataset.splits["test"].extra
    report = {
        "name": plan.run.name,
        "classes": dataset.classes,
        "selected": selected.name,
        "model_id": card.model_id,
        "reference": graph.reference,
        "methods": methods,
        "decisions": card.decisions,
        "thresholds": threshold_table({name: chosen[name] for name in ("val", "test", SHIFT) if name in chosen}),
        "by_class": by_class(test, dataset.classes, options.bins),
        "confusion": confusion(test),
        "unknown": unknowns and unknowns.summary(chosen),
        "label_issues": write_label_issues(graph, chosen, out),
        "prevalence_only": prevalence_only(test, chosen["val"].labels, options.bins),
        "slices": {
            column: {value: score(test.take(rows), options.bins) for value, rows in slices(columns, column).items()}
            for column in options.slice_by
        },
        "splits": {name: len(split) for name, split in plan.splits.items()},
        "cross_fitted": sum(len(fold.held_out[FOLD]) for fold in graph.folds),
        **history_of(graph),
        "architecture": vars(selected.spec.architecture),
        "settings": settings_of(plan.settings, *REPORTED),
        "code": {name: digest for stage in graph.stages for name, digest in stage.code.items()},
        "shift_data": plan.shift and plan.shift.fingerprint,
        "skipped": dataset.skipped,
        "data_notes": dataset.notes + (plan.shift.notes if plan.shift else []),
    }
    return report | {"notes": refusals + [n for part in (*graph.methods, *graph.scorers) for n in part.notes(report)]}


def _write(plan: Plan, name: str, predicted: dict[str, Predictions], out: Publication, model_id: str = "") -> None:
    """With very many classes, only the shipped method, which has a `model_id`, stores the probabilities of all."""
    for split, values in predicted.items():
        if split == CORRUPTED:
            table = corruption_table(values, VARIANTS)
        else:
            precision = None if values.is_bulky and not model_id else np.float64
            table = _with(values.to_table(precision), plan.held_out[split])
        out.write(
            f"predictions/{name}.{split}.parquet", encode_table(with_model_id(table, model_id) if model_id else table)
        )


def _with(table: pa.Table, split: Split) -> pa.Table:
    """Each file's digest, and the manifest's further columns, renamed where one would pass for ours."""
    table = table.append_column("digest", pa.array(split.digests, pa.string()))
    for name, cells in split.extra.items():
        while _RESERVED.fullmatch(column_name(name)) or name in table.column_names:
            name = f"manifest_{name}"
        table = table.append_column(name, pa.array(cells, pa.string()))
    return table
