"""`swacal sweep`: many averaging branches on shared trunks, and the best of them as the run's result."""

import time
from functools import partial

from swacal_ray.cluster.capacity import Team
from swacal_ray.commands.driver import Driver
from swacal_ray.config.schema import Settings
from swacal_ray.errors import InputError
from swacal_ray.pipeline.events import Notice, Status
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.reporting.records import sweep_parent, sweep_records, trial_records
from swacal_ray.reporting.terminal import print_report
from swacal_ray.store.folder import Json
from swacal_ray.sweep.agenda import Agenda, Trial, plan_at
from swacal_ray.sweep.results import check_any_finished, conclude_sweep, finished_plan, rows, sweep_fingerprint
from swacal_ray.sweep.search import Grid, Sampled, label


def sweep(settings: Settings) -> None:
    if settings.eval.extra_methods:
        raise InputError(
            "A sweep leaves eval.extra_methods out. Add them to its winner with `swacal train`, under the same name. "
            "After a sweep of cycle settings alone, that trains nothing again."
        )
    minutes = settings.sweep.deadline_minutes
    deadline = minutes and time.monotonic() + 60 * minutes
    grid = Grid(settings) if settings.sweep.search == "grid" else None  # checks every point before Ray starts
    with Driver(settings) as driver:
        base = driver.plan()
        report = base.run.report(sweep_fingerprint(base)) or _complete(base, grid, driver, deadline)
        places = driver.publish(base, *sweep_records(base, report))
    print_report(report, places)


def _complete(base: Plan, grid: Grid | None, driver: Driver, deadline: float | None) -> Json:
    from swacal_ray.pipeline.initial import make_initial, store_initial

    for point in grid.points if grid else ():
        plan_at(base, point)
    driver.display(Status("Building the model"))
    initial = make_initial(base)  # refuses a model that cannot work
    team = driver.session.team(base.batch_size)
    driver.claim(base, sweep_parent)
    agenda = Agenda(base, grid or Sampled(base.settings, base.run.root / "sweep"))
    if any(trial.plan and trial.plan.trunk == base.trunk for trial in agenda.trials):
        store_initial(base, initial)
    agenda.on_close = partial(_announce, base, agenda, driver)
    if not agenda.is_finished:
        _tune(base, agenda, team, driver, deadline)
    check_any_finished(agenda)
    driver.concluding(base)
    return conclude_sweep(base, agenda)


def _tune(base: Plan, agenda: Agenda, team: Team, driver: Driver, deadline: float | None) -> None:
    from swacal_ray.cluster.sweep import tune_agenda
    from swacal_ray.pipeline.initial import store_initial

    session, options = driver.session, base.settings.sweep
    # A sampler that started its whole budget at once would have no results to learn from.
    most = options.concurrency or (max(options.trials // 3, 1) if options.search == "optuna" else None)
    agenda.width = min(team.copies(session.possible_nodes()), most or len(agenda.waiting()))
    driver.display(Notice(f"Sweep: {agenda.width} at a time, on {team}"))

    def before(trial: Trial, stage: Stage) -> None:
        assert trial.plan is not None
        store_initial(trial.plan)
        driver.display.expect(
            (stage for _, stage in agenda.waiting()), and_then=agenda.unasked * trial.plan.cycles.steps
        )

    seconds = deadline and max(deadline - time.monotonic(), 0.001)
    driver.watch(lambda: tune_agenda(base, agenda, team, session.is_private, session.post, before, seconds), str(team))


def _announce(base: Plan, agenda: Agenda, driver: Driver, trial: Trial) -> None:
    if candidates := trial.candidates:
        outcome = f"validation NLL {trial.best.cv_nll:.4f} with {trial.best.name}"
        plan = finished_plan(trial, agenda)
        driver.tracker.add_children(lambda: trial_records(base, rows(plan, candidates)))
    else:
        outcome = f"failed. {trial.error}"
    driver.display(Notice(f"{label(trial.point)}: {outcome}"))
