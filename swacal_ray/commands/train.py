"""`swacal train`: do what the run folder still lacks, then show the result."""

from swacal_ray.cluster.capacity import Team
from swacal_ray.commands.driver import Driver
from swacal_ray.config.schema import Settings
from swacal_ray.pipeline.conclusion import conclude
from swacal_ray.pipeline.events import Event, Status, Stepped
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.reporting.records import epoch_points, run_parent, run_records
from swacal_ray.reporting.terminal import print_report
from swacal_ray.store.folder import Json


def train(settings: Settings) -> None:
    with Driver(settings) as driver:
        plan = driver.plan()
        report = plan.run.report(plan.fingerprint) or _complete(plan, driver)
        places = driver.publish(plan, *run_records(plan, report))
    print_report(report, places)


def _complete(plan: Plan, driver: Driver) -> Json:
    # Whatever can be refused is refused before anything is stored.
    pending = [stage for stage in plan.stages if not stage.is_done()]
    driver.display(Status("Building the model"))
    from swacal_ray.pipeline.initial import make_initial, store_initial

    initial = make_initial(plan)
    team = driver.session.team(plan.batch_size) if pending else None
    driver.claim(plan, run_parent)
    store_initial(plan, initial)
    if team:
        _fit(plan, pending, team, driver)
    driver.concluding(plan)
    return conclude(plan)


def _fit(plan: Plan, pending: list[Stage], team: Team, driver: Driver) -> None:
    from swacal_ray.cluster.train import fit_side_by_side

    session, kinds = driver.session, {stage.key: stage.kind for stage in (plan.trunk, *plan.branches)}
    driver.display.expect(stage for stage in pending if not stage.is_trained())
    driver.display(Status(f"Starting {team}"))
    width = team.copies(session.possible_nodes())

    def track(event: Event) -> None:
        if isinstance(event, Stepped) and event.epoch and event.stage in kinds:
            driver.tracker.add(epoch_points(kinds[event.stage], event.epoch))

    driver.watch(
        lambda: fit_side_by_side(plan, pending, width, team, session.is_private, session.post), str(team), track
    )
