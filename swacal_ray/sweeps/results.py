"""A sweep's conclusion: the winner becomes the run's result, and every trial joins the report."""

import itertools
from collections.abc import Mapping, Sequence

from swacal_ray.config import flatten
from swacal_ray.errors import SwacalError
from swacal_ray.methods.spec import Candidate, candidates_of
from swacal_ray.metrics import Predictions, nll_difference
from swacal_ray.run.graph import Graph
from swacal_ray.run.scores import reference_of, row_of, with_predictions
from swacal_ray.run.selection import merit, select
from swacal_ray.stages.train import Train
from swacal_ray.store import Json
from swacal_ray.sweeps.space import label, space
from swacal_ray.sweeps.trials import Trial, Trials


def check_any_finished(trials: Trials) -> None:
    if not any(trial.candidates for trial in trials.all):
        reasons = [f"{label(trial.point)}: {trial.error}" for trial in trials.all if trial.error]
        listing = "\n  ".join(reasons or ["The time was up first."])
        raise SwacalError(f"No trial finished. What was trained is kept.\n  {listing}")


def sweep_results(trials: Trials) -> tuple[Graph, Candidate, Json]:
    """The winner with its graph, and what a sweep adds to the report."""
    finished = [(trial, finished_graph(trial, trials)) for trial in trials.all if trial.candidates]
    settings, budget = trials.base.settings, trials.base.settings.eval.max_forward_passes
    by_merit = sorted(finished, key=lambda pair: merit(pair[0].best.spec.forward_passes, pair[0].best.cv_nll, budget))
    best = by_merit[0][0]
    ((_, predicted),) = with_predictions(by_merit[0][1].plan, [best.best], "val")
    # Each baseline, and whatever else no cycle setting changes, stands with the best trial on its own trunk.
    baselines = {one.key: (trial, g, candidates_of(one)) for trial, g in reversed(by_merit) for one in g.rivals}
    offers = [*((trial, g, c) for trial, g, own in baselines.values() for c in own), (*by_merit[0], best.best)]
    winner = select([candidate for *_, candidate in offers], budget)
    trial, graph, _ = next(offer for offer in offers if offer[2] is winner)

    trained = {stage.key: stage.steps for _, one in finished for stage in one.stages if isinstance(stage, Train)}
    paused = {t.stopped_at.trunk.key: t.stopped_at.steps for t in trials.all if t.stopped_at}
    stopped = [(t.point, t.stopped_at.epoch, t.nll) for t in trials.all if t.stopped_at]
    has_budget = bool(settings.sweep.minutes)
    of_baselines = {t.graph.baseline.branch for t in trials.all if t.graph and t.graph.baseline}
    summary = {
        "axes": list(space(settings)),
        "winner": trial.point,
        "failed": [{**one.point, "error": one.error} for one in trials.all if one.error],
        "stopped": [{**point, "stopped_after": epoch, "val_nll": nll} for point, epoch, nll in stopped],
        "unfinished": 0 if has_budget else sum(one.is_open for one in trials.all) + trials.search.left,
        "methods": list(dict.fromkeys(candidate.method for candidate in best.candidates)),
        "failed_baselines": [error for branch, error in trials.errors.items() if branch in of_baselines],
        "baselines": [row for _, one, own in baselines.values() for row in rows(one, own)],
    }
    extra: Json = {"cost": {"train_steps": sum((paused | trained).values())}, "sweep": summary}
    pairs = max(len(finished) * (len(finished) - 1) // 2, 1)  # any of which might have been the best and its rival
    extra["trials"] = [row for one, its in finished for row in rows(its, one.candidates, predicted["val"], pairs)]
    is_final = has_budget or (trials.is_finished and not trials.errors)  # else there is more to do, or to try again
    return graph, winner, extra | ({} if is_final else {"fingerprint": None})


def finished_graph(trial: Trial, trials: Trials) -> Graph:
    """The trial's, without its baseline or its soup if that failed or was cut off."""
    graph = trial.graph
    assert graph is not None
    lost = [stage for stage in graph.rivals if stage.branch not in trials.done]
    without: Json = {"train.baseline": False} if graph.baseline in lost else {}
    return Graph(graph.plan.with_settings(without | {"train.soup": ()})) if lost else graph


def rows(
    graph: Graph, candidates: Sequence[Candidate], best_val: Predictions | None = None, comparisons: int = 1
) -> list[Json]:
    """A row for each method of one branch: its settings, its results, and those with its best calibration."""
    plan, settings, reference = graph.plan, graph.plan.settings, reference_of(graph)
    values: Json = {"seed": settings.seed, "start": settings.swa.start, "lr": settings.lr}
    averages, resolved = candidates[0].facts["averages"], flatten(settings.resolved())
    of_cycles = [key for key in resolved if key.startswith("swa.") and key != "swa.start"]
    values |= {key: resolved[key] for key in settings.sweep.over if averages or key not in of_cycles}
    if averages:
        values |= {"shape": settings.swa.shape, "peak_lr": settings.peak_lr, "floor_lr": settings.floor_lr}
        values |= {"cycle_epochs": settings.cycle_epochs, "snapshots": settings.cycles}

    def results(candidate: Candidate, predictions: Mapping[str, Predictions]) -> Json:
        behind = best_val and nll_difference(predictions["val"], best_val, comparisons)
        return row_of(plan, candidate, predictions, reference) | {"name": candidate.name, "behind_best": behind}

    def row(plain: Candidate, *calibrated: Candidate) -> Json:
        best = min(calibrated, key=lambda candidate: ("gives_up" in candidate.facts, candidate.cv_nll))
        own, scaled = itertools.starmap(results, with_predictions(plan, [plain, best]))
        return values | {"branch": plain.branch, "method": plain.method, **own, "scaled": scaled}

    return [row(*alike) for _, alike in itertools.groupby(candidates, lambda candidate: candidate.method)]
