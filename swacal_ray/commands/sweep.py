"""`swacal sweep`: many averaging branches on shared trunks, and the best of them as the run's result."""

import time

from swacal_ray.commands.driver import Driver, repairing
from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.events import Notice, Status
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.records import sweep_parent, sweep_records, trial_records
from swacal_ray.run.graph import Graph
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Json
from swacal_ray.sweeps.search import Grid, Sampled, label
from swacal_ray.sweeps.trials import Trial, Trials, graph_at


@repairing
def sweep(settings: Settings) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    if settings.eval.extra_methods:
        raise InputError(
            "A sweep leaves eval.extra_methods out. Add them to its winner with `swacal train` and the winner's "
            "settings, which takes over all that the sweep has trained."
        )
    minutes = settings.sweep.deadline_minutes
    deadline = minutes and time.monotonic() + 60 * minutes
    grid = Grid(settings) if settings.sweep.search == "grid" else None  # checks every point before Ray starts
    with Driver(settings) as driver:
        base = driver.plan().with_settings({"eval.choose_on": 0})  # every trial would be trained several times
        if base.is_untimed:
            raise InputError("A sweep takes sweep.deadline_minutes or train.epoch_steps in place of train.minutes.")
        driver.display(Notice(f"Run:  {base.run.root}"))
        # The trials are not known yet. One that fits any data stands for the code and the parts that they all use.
        typical = graph_at(base, {"shape": "constant", "cycle_epochs": base.settings.tail_epochs / 2})
        averaging = [method.name for stage in typical.averaging for method in stage.evaluation.methods]
        if not set(settings.sweep.methods) <= set(averaging):
            raise InputError(f"sweep.methods takes some of {', '.join(averaging)}.")
        last = Report(base, typical.calibrations, driver.began, is_sweep=True)
        report = last.record() or _complete(typical, last, grid, driver, deadline)
        return base.run, driver.publish(base, *sweep_records(base, report))


def _complete(typical: Graph, last: Report, grid: Grid | None, driver: Driver, deadline: float | None) -> Json:
    from swacal_ray.stages.initial import make_initial, store_initial
    from swacal_ray.sweeps.results import check_any_finished, finished_graph, rows, sweep_results

    base, options = last.plan, last.plan.settings.sweep
    for point in grid.points if grid else ():
        graph_at(base, point)
    driver.display(Status("Building the model"))
    made = {typical.trunk.key: make_initial(typical.trunk, typical.needs_features)}  # refuses a model that cannot work
    training = driver.training(base)
    driver.claim(base, lambda: sweep_parent(base))
    trials = Trials(base, grid or Sampled(base.settings, base.run.root / "sweep"))

    def prepare(graph: Graph) -> None:
        store_initial(graph.trunk, made.pop(graph.trunk.key, None))
        waiting = [stage for stages in trials.waiting().values() for stage in stages]
        driver.display.expect(waiting, and_then=trials.search.left * (base.total_steps - base.fork))

    def announce(trial: Trial) -> None:
        outcome = f"failed. {trial.error}"
        if trial.candidates:
            outcome = f"validation NLL {trial.best.cv_nll:.4f} with {trial.best.name}"
            graph = finished_graph(trial, trials)
            driver.tracker.add_children(lambda: trial_records(base, rows(graph, trial.candidates)))
        driver.display(Notice(f"{label(trial.point)}: {outcome}"))

    trials.on_start, trials.on_close = prepare, announce
    if training and not trials.is_finished:
        from swacal_ray.cluster.sweep import tune_trials

        # A sampler that started its whole budget at once would have no results to learn from.
        most = options.concurrency or (len(trials.waiting()) if grid else max(options.trials // 3, 1))
        trials.width = min(training.copies, most)
        driver.display(Notice(f"Sweep: {trials.width} at a time, on {training.workers}"))
        tune_trials(driver.session, training, trials, deadline)
    elif not training:
        trials.work_off(driver.run_here, deadline)
    check_any_finished(trials)
    return last.conclude(driver.concluding(base, last.facts), *sweep_results(trials))
