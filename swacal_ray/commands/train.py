"""`swacal train`: do what the run folder still lacks, then show the result."""

import shlex

from swacal_ray.cluster.capacity import Team
from swacal_ray.commands.driver import Driver
from swacal_ray.config.schema import Settings
from swacal_ray.pipeline.events import Event, Notice, Status, Stepped
from swacal_ray.pipeline.plan import Plan
from swacal_ray.redact import redact
from swacal_ray.reporting.records import epoch_points, finished_records, parent_record
from swacal_ray.reporting.terminal import print_report
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.reporting.tracking_uri import is_server
from swacal_ray.store.folder import Json
from swacal_ray.store.lease import Lease
from swacal_ray.store.run import PAGE


def train(settings: Settings) -> None:
    with Driver(settings) as driver, Tracker(settings, driver.display) as tracker:
        plan = Plan.of(settings, driver.dataset())
        plan.run.check_identity(plan.identity)
        driver.display(Notice(f"Run:  {plan.run.root}"))
        report = plan.run.report(plan.fingerprint) or _complete(plan, driver, tracker)
        driver.display(Status("Updating MLflow"))
        tracked = tracker.finish(*finished_records(plan, report))
    print_report(report, places(plan, tracker.uri if tracked else None))


def places(plan: Plan, tracking_uri: str | None) -> dict[str, str]:
    found = {"Report": str(plan.run.root / PAGE), "Model": str(plan.run.model)}
    if tracking_uri and is_server(tracking_uri):
        found["MLflow"] = redact(tracking_uri)
    elif tracking_uri:
        settings = plan.settings
        where = f"tracking.uri={tracking_uri}" if settings.tracking.uri else f"storage={settings.storage}"
        found["MLflow"] = "swacal ui" if where == "storage=runs" else f"swacal ui {shlex.quote(redact(where))}"
    return found


def _complete(plan: Plan, driver: Driver, tracker: Tracker) -> Json:
    # Whatever can be refused is refused before anything is stored.
    team = None if all(stage.is_done() for stage in plan.stages) else driver.session.team(plan.batch_size)
    driver.display(Status("Building the model"))
    from swacal_ray.pipeline.conclusion import conclude
    from swacal_ray.pipeline.initial import make_initial, store_initial

    initial = make_initial(plan)
    with Lease(plan.run.root) as lease:
        plan.run.check_identity(plan.identity)  # another job may have written it meanwhile
        plan.run.record(plan.settings, plan.identity)
        if initial:
            store_initial(plan, *initial)
        tracker.begin(parent_record(plan))
        try:
            if team:
                _fit(plan, team, driver, tracker, lease)
        finally:
            driver.disconnect()  # no worker may outlive the lease
        driver.display(Status("Scoring the methods"))
        return conclude(plan)


def _fit(plan: Plan, team: Team, driver: Driver, tracker: Tracker, lease: Lease) -> None:
    from swacal_ray.cluster.train import fit

    session, stages = driver.session, plan.stages
    kinds = {stage.key: stage.kind for stage in stages}
    driver.display.expect(stage for stage in stages if not stage.is_trained())
    driver.display(Status(f"Starting {team}"))

    def on_event(event: Event) -> None:
        driver.display(event)
        if isinstance(event, Stepped) and event.epoch:
            tracker.add(epoch_points(kinds[event.stage], event.epoch))

    session.watch(lambda: fit(plan, stages, team, session.is_private, session.post), str(team), on_event, lease.check)
