"""`swacal train` and `swacal calibrate`: do what the run folder still lacks."""

import time

from swacal_ray.commands.driver import Driver, repairing
from swacal_ray.config import Settings
from swacal_ray.events import Event, Notice, Status, Stepped
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.records import epoch_points, run_parent, run_records
from swacal_ray.run.beside_sweep import away_from_sweep, check_replaces_no_sweep, take_over
from swacal_ray.run.budget import Timing, epoch_steps
from swacal_ray.run.executor import pending
from swacal_ray.run.first_model import with_first_model
from swacal_ray.run.graph import Graph
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Json


@repairing
def train(settings: Settings) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    with Driver(settings) as driver:
        plan = away_from_sweep(usual := driver.plan())
        driver.display(Notice(f"Run:  {plan.run.root}"))
        graph = Graph(_timed(plan, driver) if plan.is_untimed else plan)
        last = Report(graph.plan, graph.calibrations, driver.began)
        if not (report := last.record()) and plan is not usual:
            driver.claim(graph.plan, lambda: run_parent(last))
            take_over(usual, graph)
        report = report or _complete(graph, last, driver)
        return graph.plan.run, driver.publish(graph.plan, lambda: run_records(last, report))


def _timed(plan: Plan, driver: Driver) -> Plan:
    """With epochs of the length that `train.minutes` allows. That is recorded, so it is measured only once."""
    from swacal_ray.stages.initial import make_initial, store_initial

    timing, graph, budget = Timing(plan), Graph(plan), 60 * (plan.settings.train.minutes or 0)
    made, training = make_initial(graph.trunk, graph.needs_features), driver.training(plan)
    driver.hold(plan)
    store_initial(graph.trunk, made)
    timing.begin()  # an earlier command's may be of other workers
    start = time.monotonic()
    driver.run(pending(timing.lineage), training)
    record, now = timing.record() or {}, time.monotonic()
    spent = now - driver.began + (now - start - record["worked"])  # the workers will start once more
    steps, rest = epoch_steps(plan, record, budget - spent)
    outcome = "" if spent + rest < 1.1 * budget else f" Even so the run will take {(spent + rest) / 60:.1f} minutes."
    driver.display(Notice(f"An epoch gets {steps:,} step(s), where a pass has {plan.steps_per_pass:,}.{outcome}"))
    driver.hold(plan := plan.with_settings({"train.epoch_steps": steps}))
    return plan


def _complete(graph: Graph, last: Report, driver: Driver) -> Json:
    from swacal_ray.stages.initial import make_initial, store_initial

    # Whatever can be refused is refused before anything is stored.
    plan, stages = graph.plan, pending(graph.stages)
    plan.run.check_not_pruned(plan.settings.replace)
    needs_workers = any(stage.needs_workers for stage in stages)
    trunks = [one.trunk for one in (graph, *graph.other_seeds) if needs_workers]
    driver.display(Status("Building the model"))
    made = {trunk.key: make_initial(trunk, graph.needs_features) for trunk in trunks[:1]}
    training = driver.training(plan) if needs_workers else None
    driver.claim(plan, lambda: run_parent(last))
    check_replaces_no_sweep(plan)  # one may have ended meanwhile
    for trunk in trunks:
        store_initial(trunk, made.pop(trunk.key, None))
    kinds = {s.key: s.kind for s in stages if graph.is_own_training(s)}

    def track(event: Event) -> None:
        if isinstance(event, Stepped) and event.epoch and event.stage in kinds:
            driver.tracker.add(epoch_points(kinds[event.stage], event.epoch))

    driver.on_event = track
    driver.display.expect(stages)
    driver.run(with_first_model(graph, stages), training)
    return last.conclude(driver.concluding(plan, last.facts), graph)
