"""What the commands that train have in common: checks, the data, the lease, the tracker, and where stages run."""

import os
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from swacal_ray.calibration.decisions import foreseen
from swacal_ray.cluster.places import check_outlives_job, check_shared, cluster_address, needs_ray
from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset, Uncut
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.pack import Shard
from swacal_ray.data.packing import Write, pack_here
from swacal_ray.data.shard_copies import ShardCopies
from swacal_ray.data.shift import prepare_shift
from swacal_ray.errors import DamagedFileError, some
from swacal_ray.events import Counted, Damaged, Event, Notice, Status
from swacal_ray.redact import redact_uri
from swacal_ray.reporting.progress import Display
from swacal_ray.reporting.record import Record
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.reporting.tracking_uri import OFF, is_server
from swacal_ray.run.executor import for_workers, work_here
from swacal_ray.run.kept_splits import cut_as_before
from swacal_ray.run.planning import completed, plan_run
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import PAGE, REPORT, RunFolder
from swacal_ray.stages.stage import Stage
from swacal_ray.store import FORMAT, Folder, Json, check_writable
from swacal_ray.store.lease import Lease
from swacal_ray.study.plan import StudyPlan

if TYPE_CHECKING:
    from swacal_ray.cluster.session import Session
    from swacal_ray.cluster.train import Training
    from swacal_ray.stages.worker import Worker

P = TypeVar("P", Plan, StudyPlan)
T = TypeVar("T")


def repairing(command: Callable[[Settings], T]) -> Callable[[Settings], T]:
    """A command makes whatever is missing. So it deletes a damaged file of its own, and starts over."""

    @wraps(command)
    def attempts(settings: Settings) -> T:
        own, deleted = tuple(f"{Folder.at(place)}/" for place in (settings.storage, settings.cache)), set()
        while True:
            try:
                return command(settings)
            except DamagedFileError as error:
                if error.file in deleted or not error.file.startswith(own):
                    raise
                with Display() as display:
                    display(Notice(f"{error.file} is damaged, so it is made again."))
                folder, name = Folder.holding(error.file)
                folder.remove(name)
                deleted.add(error.file)

    return attempts


class Driver(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = completed(settings)
        self.display = Display()
        self.tracker = Tracker(settings, self.display)
        self.on_event: Callable[[Event], None] = lambda event: None
        self._folder = Path.cwd()
        self._lease: Lease | None = None
        self._worker: Worker | None = None
        self._copies: list[ShardCopies] = []
        self._is_claimed, self._are_nodes_checked, self.began = False, False, time.monotonic()
        self._at_last = self.enter_context(ExitStack())  # for the lease, which no worker may outlive

    def __enter__(self) -> Self:
        check_outlives_job(self.settings)
        super().__enter__()
        with ExitStack() as on_error:
            on_error.push(self)
            self.enter_context(self.display)
            self.enter_context(self.tracker)
            if cluster_address(self.settings.cluster) and self.uses_ray and self.session.has_several_nodes():
                check_shared(self.settings)
            check_writable(Folder.at(self.settings.storage), "storage", exclusively=True)
            on_error.pop_all()
        return self

    @cached_property
    def uses_ray(self) -> bool:
        return needs_ray(self.settings.cluster)

    @cached_property
    def session(self) -> "Session":
        """Ray is started on first use, so a command that finds all its work done never waits for it."""
        from swacal_ray.cluster.session import Session

        session = Session(self.settings.cluster, self.emit, self._check_lease)
        self.callback(self.disconnect)
        return session

    def disconnect(self) -> None:
        """End all that runs on Ray for this command."""
        if session := vars(self).pop("session", None):
            for copies in self._copies:
                session.tidy_each_node(copies.remove)
            session.close()
            if self._lease:
                self._lease.outlived = session.is_stuck

    def emit(self, event: Event) -> None:
        if isinstance(event, Damaged):
            raise DamagedFileError(event.file)
        self.display(event)
        self.on_event(event)
        self._check_lease()

    def datasets(self, varied: Settings | None = None) -> tuple[Dataset, Dataset | None]:
        """The main data, and any second test set. A sweep may have `varied` the command's settings."""
        self.display(Status("Listing the data"))
        settings = varied or self.settings
        dataset = cut_as_before(Uncut(settings, self._write_shards), settings)
        shift = prepare_shift(settings, dataset, self._write_shards)
        for pack in (data.pack for data in (dataset, shift) if data and not data.pack.folder.is_local):
            self._copies.append(pack.copies)
            self._at_last.callback(pack.copies.remove)
        if varied:
            return dataset, shift
        order = [f"Classes, in order: {some(dataset.classes, 20)}"] if self.settings.model.checkpoint else []
        for line in (f"Data: {dataset.describe()}", *order, *dataset.notes, *(shift.notes if shift else ())):
            self.display(Notice(line))
        return dataset, shift

    def plan(self) -> Plan:
        dataset, shift = self.datasets()
        self._return_to_folder()
        plan = plan_run(self.settings, dataset, shift)
        calib, val = dataset.splits.get("calib", dataset.splits["val"].take(np.arange(0))), dataset.splits["val"]
        for reason in foreseen(plan.settings.decide, calib.labels, calib.units, val.labels, dataset.classes):
            self.display(Notice(f"{reason} Or add examples later, with `swacal certify`."))
        if ":" in plan.settings.model.name and plan.run.model.names():
            from swacal_ray.deploy.loading import check_network

            check_network(plan.run)
        return plan

    def training(self, plan: Plan, is_elastic: bool = True) -> "Training | None":
        """How stages will run on Ray, or None if in this process. Refuses what the cluster could never hold."""
        if not self.uses_ray:
            return None
        from swacal_ray.cluster.train import Training

        self._check_nodes()
        return Training.on(self.session, plan.batch_size, is_elastic)

    def run(self, stages: Sequence[Stage], training: "Training | None") -> None:
        if training:
            first, stages = for_workers(stages)
            training.run(self.session, first)
        self.run_here(stages)

    def run_here(self, stages: Sequence[Stage]) -> None:
        self._return_to_folder()
        self._worker = work_here(stages, self.settings.cluster, self.emit, self._worker)

    def map(
        self, function: Callable[[Any], Any], items: Sequence[Any], done: Callable[..., Counted], **how: Any
    ) -> None:
        """As `map_items` does."""
        if not self.uses_ray:
            for item in items:
                self.emit(done(item, function(item)))
            return
        from swacal_ray.cluster.tasks import map_items

        self._check_nodes()
        map_items(self.session, function, items, done, **how)

    def hold(self, plan: P) -> None:
        """From here to the command's end, be the run's only writer. Records its settings."""
        if not self._lease:
            self._lease = self._at_last.enter_context(Lease(plan.run.root, lambda text: self.display(Notice(text))))
        plan.run.check_identity(plan.identity, plan.data_label)  # another job may have written it meanwhile
        if not plan.run.root.has(REPORT):  # else config.yaml describes that report, until `concluding`
            plan.record(plan.run, {})

    def claim(self, plan: P, parent: Callable[[], Record]) -> None:
        """Hold the run, and open its MLflow run."""
        if not self._is_claimed:
            self.hold(plan)
            self.tracker.begin(parent())
            self._is_claimed = True

    def concluding(self, plan: Plan | StudyPlan, facts: Json) -> RunFolder:
        """Training is over. Returns the run folder for the results, which checks the lease before each write."""
        assert self._lease is not None
        self.disconnect()
        self._worker = None
        self._return_to_folder()
        self.emit(Status("Scoring the methods"))
        plan.record(run := RunFolder(replace(plan.run.root, guard=self._lease.confirm)), facts)
        return run

    def publish(self, plan: P, records: Callable[[], tuple[Record, list[Record]]]) -> dict[str, str]:
        """Bring MLflow up to date, note that in the report, and say where the user can look next."""
        run, uri = plan.run, redact_uri(self.tracker.uri)
        report = run.last_report()
        places = {"Report": str(run.root / PAGE)} | ({"Model": str(run.model)} if report else {})
        if self.tracker.uri == OFF:
            return places
        noted = report.get("mlflow") or {}
        if not (noted.get("uri") == uri and self.tracker.surely_has(run_id := noted["run_id"])):
            self.display(Status("Updating MLflow"))
            if not (run_id := self.tracker.finish(*records())):
                return places
        serve = self.tracker.serving(run_id)
        if report.get("format") == FORMAT and noted != (note := {"uri": uri, "run_id": run_id, "serve": serve}):
            self.hold(plan)
            if run.last_report() == report:  # no other job has replaced it meanwhile
                run.root.write_json(REPORT, {k: v for k, v in report.items() if k != "checksum"} | {"mlflow": note})
        where = f"tracking.uri={uri}" if self.settings.tracking.uri else f"storage={self.settings.storage}"
        command = "swacal ui" if where == "storage=runs" else f"swacal ui {shlex.quote(where)}"
        places |= {"MLflow": uri if is_server(uri) else command, "Run id": run_id}
        return places | ({"Serve": serve} if report else {})

    def _check_nodes(self) -> None:
        """The cheap part of `swacal doctor`, once, before any long work."""
        from swacal_ray.cluster.nodes import check_before_work

        if not self._are_nodes_checked:
            check_before_work(self.session, self.settings)
            self._are_nodes_checked = True

    def _return_to_folder(self) -> None:
        """Where nodes share a machine, each unpacks a job's folder over the last one's, which PyTorch minds."""
        os.chdir(self._folder)

    def _check_lease(self) -> None:
        if self._lease:
            self._lease.check()

    def _write_shards(self, write: Write, shards: list[Shard], manifest: Manifest) -> None:
        check_writable(Folder.at(self.settings.cache), "data.cache")
        count = len(manifest.examples)
        self.display(progress := Counted("Packing", count - sum(map(len, shards)), count))
        if (len(shards) > 1 or cluster_address(self.settings.cluster)) and self.uses_ray:
            self.map(partial(write, threads=1), shards, lambda s, _: progress.add(len(s)), reading=manifest.root)
            return
        for shard in shards:
            pack_here(write, [shard], manifest)
            self.emit(progress.add(len(shard)))
