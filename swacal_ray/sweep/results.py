"""A sweep's conclusion: the winner becomes the run's result, and every trial joins the report."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from swacal_ray.config.load import changed
from swacal_ray.config.stages import fingerprint, settings_of
from swacal_ray.errors import SwacalError
from swacal_ray.methods.selection import Candidate, merit, select
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.metrics.scores import nll_difference
from swacal_ray.pipeline.conclusion import conclude
from swacal_ray.pipeline.figures import figures_of, reference_of
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stored import candidates_of, predictions_of, with_predictions
from swacal_ray.store.folder import Json
from swacal_ray.sweep.agenda import Agenda, Trial
from swacal_ray.sweep.search import label, space


def sweep_fingerprint(base: Plan) -> str:
    return fingerprint("sweep", base.trunk.key, settings_of(base.settings, "branch", "sweep"), base.scoring)


def check_any_finished(agenda: Agenda) -> None:
    if not any(trial.candidates for trial in agenda.trials):
        reasons = [f"{label(trial.point)}: {trial.error}" for trial in agenda.trials if trial.error]
        listing = "\n  ".join(reasons or ["The deadline came first."])
        raise SwacalError(f"No trial finished. What was trained is kept.\n  {listing}")


def conclude_sweep(base: Plan, agenda: Agenda) -> Json:
    finished = [(trial, finished_plan(trial, agenda)) for trial in agenda.trials if trial.candidates]
    failed = [trial for trial in agenda.trials if trial.error]
    budget = base.settings.eval.max_forward_passes
    finished_by_merit = sorted(
        finished, key=lambda pair: merit(pair[0].best.forward_passes, pair[0].best.cv_nll, budget)
    )
    best_trial, best_plan = finished_by_merit[0]
    best_val = predictions_of(best_plan, best_trial.best, "val")
    # Each baseline stands with the best trial on its own trunk.
    baselines = {plan.baseline: (trial, plan) for trial, plan in reversed(finished_by_merit) if plan.baseline}
    owners = {c: pair for baseline, pair in baselines.items() for c in candidates_of(baseline)}
    owners[best_trial.best] = best_trial, best_plan
    winner = select(list(owners), budget)

    stages = {stage.key: stage for _, plan in finished for stage in plan.stages}
    unfinished = sum(trial.is_open for trial in agenda.trials) + agenda.unasked
    summary = {
        "axes": list(space(base.settings)),
        "winner": owners[winner][0].point,
        "failed": [{**trial.point, "error": trial.error} for trial in failed],
        "unfinished": unfinished,
        "methods": base.settings.sweep.methods,
        "failed_baselines": [error for key, error in agenda.errors.items() if key.startswith("sgd-")],
        "baselines": [row for baseline, (_, plan) in baselines.items() for row in rows(plan, candidates_of(baseline))],
    }
    extra = {
        "fingerprint": sweep_fingerprint(base) if agenda.is_final else None,
        "cost": {"train_steps": sum(stage.files.training()["steps"] for stage in stages.values())},
        "sweep": summary,
        "trials": [row for trial, plan in finished for row in rows(plan, trial.candidates or [], best_val)],
    }
    return conclude(owners[winner][1], winner, extra)


def finished_plan(trial: Trial, agenda: Agenda) -> Plan:
    """The trial's plan, without its baseline if that failed or was cut off."""
    plan = trial.plan
    assert plan is not None
    if plan.baseline is None or agenda.is_done(plan.baseline):
        return plan
    return replace(plan, settings=changed(plan.settings, {"train.baseline": False}))


def rows(plan: Plan, candidates: Sequence[Candidate], best_val: Predictions | None = None) -> list[Json]:
    """A row for each method of one branch: its settings, its results, and those with its best calibration."""
    settings, reference = plan.settings, reference_of(plan)
    values: Json = {"seed": settings.seed, "start": settings.swa.start, "lr": settings.lr}
    if candidates[0].branch == plan.cycles.key:
        values |= {"shape": settings.swa.shape, "peak_lr": settings.peak_lr, "floor_lr": settings.floor_lr}
        values |= {"cycle_epochs": settings.cycle_epochs, "snapshots": settings.cycles}

    def results(candidate: Candidate, predictions: Mapping[str, Predictions]) -> Json:
        behind = best_val and nll_difference(predictions["val"], best_val)
        return figures_of(plan, candidate, predictions, reference) | {"name": candidate.name, "behind_best": behind}

    def row(plain: Candidate, *calibrated: Candidate) -> Json:
        best = min(calibrated, key=lambda candidate: candidate.cv_nll)
        own, scaled = itertools.starmap(results, with_predictions(plan, [plain, best]))
        return values | {"branch": plain.branch, "method": plain.method, **own, "scaled": scaled}

    return [row(*alike) for _, alike in itertools.groupby(candidates, lambda candidate: candidate.method)]
