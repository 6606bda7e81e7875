"""What the commands that use Ray have in common: checks, the connection, the data, the lease and the tracker."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from swacal_ray.cluster.places import check_outlives_job, check_shared, cluster_address
from swacal_ray.config.schema import Settings
from swacal_ray.data.dataset import Dataset, prepare
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.pack import Pack
from swacal_ray.data.packing import pack_here
from swacal_ray.data.shift import prepare_shift
from swacal_ray.errors import some
from swacal_ray.pipeline.events import Emit, Event, Notice, Status
from swacal_ray.pipeline.plan import Plan
from swacal_ray.redact import redact_uri
from swacal_ray.reporting.progress import Display
from swacal_ray.reporting.tracking import Record, Tracker
from swacal_ray.reporting.tracking_uri import is_server
from swacal_ray.store.folder import Folder
from swacal_ray.store.lease import Lease
from swacal_ray.store.run import PAGE, REPORT, check_writable
from swacal_ray.study.plan import StudyPlan

if TYPE_CHECKING:
    from swacal_ray.cluster.session import Session

P = TypeVar("P", Plan, StudyPlan)


class Driver(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.display = Display()
        self.tracker = Tracker(settings, self.display)
        self._folder = Path.cwd()
        self._lease: Lease | None = None
        self._at_last = self.enter_context(ExitStack())  # for the lease, which no worker may outlive

    def __enter__(self) -> Self:
        check_outlives_job(self.settings)
        if ":" in self.settings.model.name:
            sys.path.append(str(self._folder))  # as `python` itself would, for the user's own module
        super().__enter__()
        with ExitStack() as on_error:
            on_error.push(self)
            self.enter_context(self.display)
            self.enter_context(self.tracker)
            if cluster_address(self.settings.cluster) and self.session.has_several_nodes():
                check_shared(self.settings)
            check_writable(Folder.at(self.settings.storage), "storage")
            on_error.pop_all()
        return self

    @cached_property
    def session(self) -> "Session":
        """Ray is started on first use, so a command that finds all its work done never waits for it."""
        from swacal_ray.cluster.session import Session

        session = Session(self.settings.cluster, self.display)
        self.callback(self.disconnect)
        return session

    def disconnect(self) -> None:
        """End all that runs on Ray for this command."""
        if session := vars(self).pop("session", None):
            session.close()

    def datasets(self) -> tuple[Dataset, Dataset | None]:
        """The main data, and any second test set."""
        self.display(Status("Listing the data"))
        dataset = prepare(self.settings, self._write_shards)
        shift = prepare_shift(self.settings, dataset, self._write_shards)
        order = [f"Classes, in order: {some(dataset.classes, 20)}"] if self.settings.model.checkpoint else []
        for line in (f"Data: {dataset.describe()}", *order, *dataset.notes, *(shift.notes if shift else ())):
            self.display(Notice(line))
        return dataset, shift

    def _write_shards(self, manifest: Manifest, pack: Pack) -> None:
        check_writable(Folder.at(self.settings.cache), "data.cache")
        if len(pack.missing_shards()) == 1 and not cluster_address(self.settings.cluster):
            self.display(Status("Packing"))  # one task on this machine, so Ray Data would only add its start
            pack_here(manifest, pack)
        else:
            from swacal_ray.cluster.prepare import pack_examples

            pack_examples(self.session, manifest, pack, self.display)

    def plan(self) -> Plan:
        dataset, shift = self.datasets()
        # Where several nodes share a machine, each unpacks a job's folder over the last one's, and MKL aborts a
        # process whose working folder has been deleted.
        os.chdir(self._folder)
        plan = Plan.of(self.settings, dataset, shift)
        plan.run.check_identity(plan.identity)
        self.display(Notice(f"Run:  {plan.run.root}"))
        return plan

    def claim(self, plan: P, parent: Callable[[P], Record]) -> None:
        """From here to the command's end, be the run's only writer. Records its settings, and opens its MLflow run."""
        self._lease = self._at_last.enter_context(Lease(plan.run.root, lambda text: self.display(Notice(text))))
        plan.run.check_identity(plan.identity)  # another job may have written it meanwhile
        if not plan.run.root.has(REPORT):  # else config.yaml describes that report, until `concluding`
            plan.run.record(plan.settings, plan.identity)
        self.tracker.begin(parent(plan))

    def concluding(self, plan: Plan | StudyPlan) -> None:
        """Training is over, and the results that follow are those of these settings."""
        self.disconnect()
        self.display(Status("Scoring the methods"))
        plan.run.root.remove(REPORT)
        plan.run.record(plan.settings, plan.identity)

    def watch(self, work: Callable[[], None], needs: str, also: Emit | None = None) -> None:
        """Run training on Ray, and show it."""

        def on_event(event: Event) -> None:
            self.display(event)
            if also:
                also(event)

        assert self._lease is not None
        self.session.watch(work, needs, on_event, self._lease.check)

    def publish(self, plan: Plan | StudyPlan, parent: Record, children: list[Record]) -> dict[str, str]:
        """Bring MLflow up to date, and say where the user can look next."""
        self.display(Status("Updating MLflow"))
        places = {"Report": str(plan.run.root / PAGE)} | ({"Model": str(parent.model)} if parent.model else {})
        if not self.tracker.finish(parent, children):
            return places
        uri = redact_uri(self.tracker.uri)
        where = f"tracking.uri={uri}" if self.settings.tracking.uri else f"storage={self.settings.storage}"
        command = "swacal ui" if where == "storage=runs" else f"swacal ui {shlex.quote(where)}"
        return places | {"MLflow": uri if is_server(uri) else command}
