"""`swacal train` and `swacal calibrate`: do what the run folder still lacks."""

from swacal_ray.commands.driver import Driver, repairing
from swacal_ray.config import Settings
from swacal_ray.events import Event, Notice, Status, Stepped
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.records import epoch_points, run_parent, run_records
from swacal_ray.run.beside_sweep import away_from_sweep, check_replaces_no_sweep, take_over
from swacal_ray.run.executor import pending
from swacal_ray.run.graph import Graph
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.stages.train import Train, Trunk
from swacal_ray.store import Json


@repairing
def train(settings: Settings) -> tuple[RunFolder, dict[str, str]]:
    """The finished run, and where to look next."""
    with Driver(settings) as driver:
        graph = Graph(away_from_sweep(usual := driver.plan()))
        driver.display(Notice(f"Run:  {graph.plan.run.root}"))
        last = Report(graph.plan, graph.calibrations)
        if not (report := last.record()) and graph.plan is not usual:
            driver.claim(graph.plan, lambda: run_parent(last))
            take_over(usual, graph)
        report = report or _complete(graph, last, driver)
        return graph.plan.run, driver.publish(graph.plan, *run_records(last, report))


def _complete(graph: Graph, last: Report, driver: Driver) -> Json:
    from swacal_ray.stages.initial import make_initial, store_initial

    # Whatever can be refused is refused before anything is stored.
    plan, stages = graph.plan, pending(graph.stages)
    needs_workers = any(stage.needs_workers for stage in stages)
    trunks = [stage for stage in graph.stages if isinstance(stage, Trunk) and needs_workers]
    driver.display(Status("Building the model"))
    made = {trunk.key: make_initial(trunk, graph.needs_features) for trunk in trunks[:1]}
    training = driver.training(plan) if needs_workers else None
    driver.claim(plan, lambda: run_parent(last))
    check_replaces_no_sweep(plan)  # one may have ended meanwhile
    for trunk in trunks:
        store_initial(trunk, made.pop(trunk.key, None))
    kinds = {s.key: s.kind for s in stages if isinstance(s, Train) and s.plan.settings.seed == plan.settings.seed}

    def track(event: Event) -> None:
        if isinstance(event, Stepped) and event.epoch and event.stage in kinds:
            driver.tracker.add(epoch_points(kinds[event.stage], event.epoch))

    driver.on_event = track
    driver.display.expect(stages)
    if training:
        training.run(driver.session, stages)
    else:
        driver.run_here(stages)
    return last.conclude(driver.concluding(plan, last.facts), graph)
