"""From the branches' stored predictions to the run's results: the selection, `model/` and the report."""

import re
from collections.abc import Mapping

import pyarrow as pa

from swacal_ray.config.stages import settings_of
from swacal_ray.data.corruptions import CORRUPTED
from swacal_ray.data.tables import column_name
from swacal_ray.methods.selection import Candidate, select, with_learned_confidence
from swacal_ray.metrics.classes import by_class, prevalence_only
from swacal_ray.metrics.predictions import SOFTMAX, Predictions
from swacal_ray.metrics.slices import by_slice, slices
from swacal_ray.pipeline.course import course_of
from swacal_ray.pipeline.figures import figures_of, over_seeds, reference_of
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.shipping import ship
from swacal_ray.pipeline.stored import branch_of, candidates_of, with_predictions
from swacal_ray.reporting.notes import notes_on
from swacal_ray.reporting.verdict import verdict
from swacal_ray.store.folder import Json
from swacal_ray.store.run import INPUTS, PAGE, REPORT

_RESERVED = re.compile(rf"id|(true_)?labels?|confidence|{SOFTMAX}|unit|(log_prob|logit|prob)s?(_.+)?")


def conclude(plan: Plan, selected: Candidate | None = None, extra: Json | None = None) -> Json:
    """Write all that a user looks at. `report.json` goes last, so that it marks the run as finished.

    A sweep passes its own winner, and what it adds to the report.
    """
    from swacal_ray.reporting.page import render_page  # Matplotlib is slow to import
    from swacal_ray.reporting.plots.inputs import input_sheet

    run, dataset, options = plan.run, plan.dataset, plan.settings.eval
    for name in (REPORT, INPUTS, "predictions"):
        run.root.remove(name)
    everyone, reference = candidates_of(*plan.branches), reference_of(plan)
    selected = with_learned_confidence(selected or select(everyone, options.max_forward_passes), everyone)
    methods = {}
    for candidate, predictions in with_predictions(plan, everyone):
        _publish(plan, candidate, predictions)
        figures = figures_of(plan, candidate, predictions, reference)
        methods[candidate.name] = figures | {"blueprint": candidate.blueprint}
        if candidate == selected:
            chosen = predictions
    for name, spreads in over_seeds(plan, methods).items():
        methods[name]["seeds"] = spreads

    decisions, refusals = ship(plan, selected, chosen)
    test, columns = chosen["test"], dataset.splits["test"].extra
    report = {
        "name": run.name,
        "fingerprint": plan.fingerprint,
        "classes": dataset.classes,
        "selected": selected.name,
        "methods": methods,
        "decisions": decisions,
        "by_class": by_class(test, dataset.classes, options.bins),
        "prevalence_only": prevalence_only(test, chosen["val"].labels, options.bins),
        "slices": {column: by_slice(test, slices(columns, column), options.bins) for column in options.slice_by},
        "splits": {name: len(split) for name, split in (dataset.splits | plan.held_out).items()},
        **course_of(plan),
        "architecture": plan.trunk.files.architecture(),
        "settings": settings_of(plan.settings, "data", "trunk", "branch", "evaluation"),
        "skipped": dataset.skipped,
        "data_notes": dataset.notes + (plan.shift.notes if plan.shift else []),
    } | (extra or {})
    report |= {"notes": refusals + notes_on(report), "verdict": verdict(report)}
    if sheet := options.shown_inputs and input_sheet(plan):
        run.root.write(INPUTS, sheet)
    run.root.write(PAGE, render_page(report, sheet or None).encode())
    run.root.write_json(REPORT, report)
    return run.root.read_json(REPORT)


def _publish(plan: Plan, candidate: Candidate, predictions: Mapping[str, Predictions]) -> None:
    for split, values in predictions.items():
        table = _with_columns(values.to_table(), plan.held_out[split].extra)
        plan.run.predictions.write_table(f"{candidate.name}.{split}.parquet", table)
    if plan.settings.eval.corruptions:
        name = f"{candidate.name}.{CORRUPTED}.parquet"
        plan.run.predictions.write(name, branch_of(plan, candidate).files.predictions.read(name))


def _with_columns(table: pa.Table, extra: Mapping[str, list[str]]) -> pa.Table:
    """The manifest's further columns, renamed where a reader of predictions would take one for its own."""
    for name, cells in extra.items():
        while _RESERVED.fullmatch(column_name(name)) or name in table.column_names:
            name = f"manifest_{name}"
        table = table.append_column(name, pa.array(cells, pa.string()))
    return table
