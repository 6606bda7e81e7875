"""`swacal sweep`: many trials that share what they can, and the best of them as the run's result."""

import time
from contextlib import suppress

from swacal_ray.commands.driver import Driver, repairing
from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.events import Event, Notice, Status
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.records import sweep_parent, sweep_records, trial_records
from swacal_ray.run.graph import Graph
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Json
from swacal_ray.sweeps.search import Grid, budget
from swacal_ray.sweeps.space import Span, is_sampled, label, space
from swacal_ray.sweeps.trials import Trial, Trials
from swacal_ray.sweeps.variants import Variants

_ENOUGH_TO_STOP = 9  # trials
_MOST_SAMPLED_AT_ONCE = 3  # times as few as the budget: a sampler that started all would have no results to learn from


class _TimeIsUpError(Exception):
    pass


@repairing
def sweep(settings: Settings) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    if settings.eval.extra_methods:
        raise InputError(
            "A sweep leaves eval.extra_methods out. Add them afterwards, with `swacal train` and the winner's settings."
        )
    if settings.sweep.minutes and settings.sweep.deadline_minutes:
        raise InputError(
            "Give sweep.minutes, after which a sweep is finished, or sweep.deadline_minutes, which pauses it."
        )
    grid = None if is_sampled(settings) else Grid(settings)  # checks every point before Ray starts
    with Driver(settings) as driver:
        base = driver.plan().with_settings({"eval.choose_on": 0})  # every trial would be trained several times
        if base.is_untimed:
            raise InputError("A sweep takes sweep.minutes or train.epoch_steps in place of train.minutes.")
        driver.display(Notice(f"Run:  {base.run.root}"))
        variants = Variants(base, driver.datasets)
        # The trials are not known yet. One that fits any data stands for the code and the parts that they all use.
        typical = variants.graph_at({"shape": "constant", "cycle_epochs": base.settings.tail_epochs / 2})
        averaging = [method.name for stage in typical.averaging for method in stage.evaluation.methods]
        if not set(settings.sweep.methods) <= set(averaging):
            raise InputError(f"sweep.methods takes some of {', '.join(averaging)}.")
        last = Report(base, typical.calibrations, driver.began, True, variants.searched_contents())
        report = last.record() or _complete(typical, last, variants, grid, driver)
        return base.run, driver.publish(base, lambda: sweep_records(base, report))


def _complete(typical: Graph, last: Report, variants: Variants, grid: Grid | None, driver: Driver) -> Json:
    from swacal_ray.stages.initial import make_initial, store_initial
    from swacal_ray.sweeps.results import check_any_finished, finished_graph, rows, sweep_results

    base = last.plan
    base.run.check_not_pruned(base.settings.replace)
    graphs = [variants.graph_at(point) for point in grid.points] if grid else [typical]
    driver.display(Status("Building the model"))
    made = {graphs[0].trunk.origin: make_initial(graphs[0].trunk, typical.needs_features)}  # refuses one that is unfit
    training = driver.training(base, is_elastic=False)
    driver.claim(base, lambda: sweep_parent(base))
    trials = _trials(variants, grid)

    def prepare(graph: Graph) -> None:
        store_initial(graph.trunk, made.pop(graph.trunk.origin, None))
        later = 0 if base.settings.sweep.minutes else trials.search.left * (base.total_steps - base.fork)
        driver.display.expect((stage for piece in trials.waiting() for stage in piece.stages), and_then=later)

    def announce(trial: Trial) -> None:
        outcome = f"failed. {trial.error}"
        if trial.stopped_at:
            outcome = f"stopped after epoch {trial.stopped_at.epoch}, at a validation NLL of {trial.nll:.4f}"
        elif trial.candidates:
            outcome = f"validation NLL {trial.nll:.4f} with {trial.best.name}"
            graph = finished_graph(trial, trials)
            driver.tracker.add_children(lambda: trial_records(base, rows(graph, trial.candidates)))
        driver.display(Notice(f"{label(trial.point)}: {outcome}"))

    trials.on_start, trials.on_close = prepare, announce
    options = base.settings.sweep
    minutes = options.minutes or options.deadline_minutes
    deadline = minutes and driver.began + 60 * minutes
    if not training:
        _work_here(trials, driver, deadline)
    elif not trials.is_finished:
        from swacal_ray.cluster.sweep import tune_trials

        most = len(trials.waiting()) if grid else max(budget(base.settings) // _MOST_SAMPLED_AT_ONCE, 1)
        trials.width = min(training.copies, options.concurrency or most)
        driver.display(Notice(f"Sweep: {trials.width} at a time, on {training.workers}"))
        tune_trials(driver.session, training, trials, deadline)
    check_any_finished(trials)
    return last.conclude(driver.concluding(base, last.facts), *sweep_results(trials))


def _trials(variants: Variants, grid: Grid | None) -> Trials:
    base, options = variants.base, variants.base.settings.sweep
    is_large = (grid.left if grid else budget(base.settings)) >= _ENOUGH_TO_STOP
    stops_early = bool(options.over) and is_large if options.stop_early is None else options.stop_early
    if grid and not stops_early:
        return Trials(variants, grid)
    from swacal_ray.cluster.search import Sampled, successive_halving

    search = grid or Sampled(base.settings, base.run.root / "sweep")
    ranges = [key for key, axis in space(base.settings).items() if isinstance(axis, Span) and key in options.over]
    has_many_trunks = any(not key.startswith("swa.") for key in ranges)
    return Trials(variants, search, successive_halving(has_many_trunks) if stops_early else None)


def _work_here(trials: Trials, driver: Driver, deadline: float | None) -> None:
    def look_at_the_clock(event: Event) -> None:
        if deadline and time.monotonic() > deadline:
            raise _TimeIsUpError

    usual, driver.on_event = driver.on_event, look_at_the_clock
    with suppress(_TimeIsUpError):
        trials.work_off(driver.run_here)
    driver.on_event = usual
