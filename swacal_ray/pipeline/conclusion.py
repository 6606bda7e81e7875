"""From the branches' stored predictions to the run's results: temperatures, the selection, `model/` and the report."""

from swacal_ray.config.stages import settings_of
from swacal_ray.methods.selection import Candidate, candidates, select
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.metrics.scores import nll_difference, score
from swacal_ray.pipeline.plan import Plan, Stage
from swacal_ray.pipeline.shipping import ship
from swacal_ray.reporting.verdict import REFERENCE, verdict
from swacal_ray.store.folder import Json
from swacal_ray.store.run import PAGE, REPORT

_RATE_POINTS = 100  # for each stage, besides the ends of its cycles


def conclude(plan: Plan, selected: Candidate | None = None, extra: Json | None = None) -> Json:
    """Write all that a user looks at. `report.json` goes last, so that it marks the run as finished.

    A sweep passes its own winner, and what it adds to the report.
    """
    from swacal_ray.reporting.page import render_page  # Matplotlib is slow to import

    run = plan.run
    run.root.remove(REPORT)
    run.predictions.remove("")
    everyone = [candidate for branch in plan.branches for candidate in candidates_of(branch)]
    selected = selected or select(everyone, plan.settings.eval.max_forward_passes)
    held_out = [split for split in plan.dataset.splits if split != "train"]
    for candidate in everyone:
        for split in held_out:
            table = predictions_of(plan, candidate, split).to_table()
            run.predictions.write_table(f"{candidate.name}.{split}.parquet", table)
    chosen = {split: predictions_of(plan, selected, split) for split in held_out}
    decisions, notes = ship(plan, selected.name, _recipe(plan, selected), chosen)

    reference = next((predictions_of(plan, c, "test") for c in everyone if c.name == REFERENCE), None)
    notes += [note for branch in plan.branches for note in branch.files.evaluation()["notes"]]
    stages = {stage.kind: _stage_record(stage) for stage in plan.stages}
    report = {
        "name": run.name,
        "fingerprint": plan.fingerprint,
        "classes": plan.dataset.classes,
        "selected": selected.name,
        "cost": {"train_steps": sum(stage["steps"] for stage in stages.values())},
        "methods": {c.name: results_of(plan, c, reference) | {"recipe": _recipe(plan, c)} for c in everyone},
        "decisions": decisions,
        "splits": {name: len(split) for name, split in plan.dataset.splits.items()},
        "steps_per_epoch": plan.steps_per_epoch,
        "stages": stages,
        "settings": settings_of(plan.settings, "data", "trunk", "branch", "evaluation"),
        "skipped": plan.dataset.skipped,
        "data_notes": plan.dataset.notes,
        "notes": notes,
    } | (extra or {})
    report["verdict"] = verdict(report)
    run.root.write(PAGE, render_page(report).encode())
    run.root.write_json(REPORT, report)
    return run.root.read_json(REPORT)


def candidates_of(branch: Stage) -> list[Candidate]:
    return [
        candidate
        for method, recipe in branch.files.evaluation()["methods"].items()
        for candidate in candidates(method, branch.key, recipe["forward_passes"], _stored(branch, method, "val"))
    ]


def predictions_of(plan: Plan, candidate: Candidate, split: str) -> Predictions:
    return candidate.apply(_stored(_branch_of(plan, candidate), candidate.method, split))


def results_of(plan: Plan, candidate: Candidate, reference: Predictions | None) -> Json:
    """A method's entry in the report. `reference` holds the test predictions that it is compared with."""
    val, test = predictions_of(plan, candidate, "val"), predictions_of(plan, candidate, "test")
    bins = plan.settings.eval.bins
    return {
        "forward_passes": candidate.forward_passes,
        "temperature": candidate.temperature,
        "cv_nll": candidate.cv_nll,
        "val": score(val, bins),
        "test": score(test, bins),
        "nll_difference": reference and nll_difference(test, reference),
    }


def _branch_of(plan: Plan, candidate: Candidate) -> Stage:
    return next(branch for branch in plan.branches if branch.key == candidate.branch)


def _stored(branch: Stage, method: str, split: str) -> Predictions:
    return Predictions.from_table(branch.files.predictions.read_table(f"{method}.{split}.parquet"))


def _recipe(plan: Plan, candidate: Candidate) -> Json:
    """How to make the candidate from the run's files."""
    recipe = _branch_of(plan, candidate).files.evaluation()["methods"][candidate.method]
    return recipe | {"temperature": candidate.temperature or 1.0}


def _stage_record(stage: Stage) -> Json:
    schedule = stage.schedule
    corners = {step + offset for step in schedule.snapshot_steps for offset in (-1, 0)} | {schedule.stop - 1}
    spaced = range(schedule.start, schedule.stop, max(stage.steps // _RATE_POINTS, 1))
    rates = [(step, schedule.lr(step)) for step in sorted(corners.union(spaced)) if step < schedule.stop]
    training = {key: value for key, value in stage.files.training().items() if key != "format"}
    return {"key": stage.key, "snapshots": schedule.snapshot_steps, "rates": rates} | training
