"""Brings the runs of one MLflow experiment into the state that their records describe."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from swacal_ray.config import Settings, fingerprint
from swacal_ray.reporting.record import Point, Record
from swacal_ray.reporting.serving import log_model
from swacal_ray.reporting.tracking_uri import is_server, sqlite_file
from swacal_ray.store import Folder

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_KEY, _PARENT, _CURRENT, _NAME = "swacal.key", "mlflow.parentRunId", "swacal.current", "mlflow.runName"
_FIGURES = "swacal.figures"  # tells whether a child has changed, without reading its metrics
_KIND = "custom_model_development"  # makes MLflow's pages open on training runs, not on traces
_LONGEST_VALUE = 6000  # MLflow's limit for a parameter


class Experiment:
    def __init__(self, uri: str, settings: Settings) -> None:
        self._uri, self._settings = uri, settings
        self._logged: dict[tuple[str, str], set[int]] = {}
        self._children: dict[str, dict[str, tuple[str, dict[str, str]]]] = {}
        """Under each parent, the id and the tags of each finished child."""

    def resume(self, record: Record) -> str:
        run_id = self._open(record, self._find(record))
        self.client.update_run(run_id, status="RUNNING")
        return run_id

    def sample_machine(self, run_id: str) -> Callable[[], None]:
        """Logs this machine's system metrics until the result is called."""
        from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

        monitor = SystemMetricsMonitor(run_id, resume_logging=True, tracking_uri=self._uri)
        monitor.collect_metrics()
        monitor.publish_metrics(monitor.aggregate_metrics())  # a short run gets no other sample
        monitor.start()
        return monitor.finish

    def complete(self, record: Record, children: Iterable[Record] = ()) -> str:
        found, tags = self._find(record), _tags_of(record) | {_CURRENT: "true"}
        if found and found.info.status == record.status and tags.items() <= found.data.tags.items():
            return found.info.run_id
        run_id = self._open(record, found)
        self.client.update_run(run_id, status="RUNNING")  # until it is whole again
        self.log(run_id, record.points)
        self._log_files(run_id, record)
        if record.model and not (found and found.data.tags.get("swacal.logged") == tags["swacal.report"]):
            log_model(self.client, self.id, run_id, record)
            self.client.set_tag(run_id, "swacal.logged", tags["swacal.report"])
        self.add_children(run_id, children)
        self._mark_earlier(record, run_id)
        self.client.set_terminated(run_id, record.status)
        return run_id

    def add_children(self, parent: str, children: Iterable[Record]) -> None:
        """With one search for all of them, and one write for each."""
        from mlflow.entities import RunTag

        if parent not in self._children:
            runs = (run for run in self._search(f"tags.`{_PARENT}` = '{parent}'") if run.info.status != "RUNNING")
            self._children[parent] = {run.data.tags.get(_KEY, ""): (run.info.run_id, run.data.tags) for run in runs}
            for run in self._search(f"tags.`{_PARENT}` = '{parent}' and attributes.status = 'RUNNING'"):
                self.client.delete_run(run.info.run_id)  # it was cut off while it was written
        for child in children:
            tags = _tags_of(child) | {_KEY: child.key, _PARENT: parent, _FIGURES: fingerprint(child.points)}
            run_id, stored = self._children[parent].get(child.key, ("", {}))
            if not run_id:
                run_id = self.client.create_run(self.id, run_name=child.name, tags=tags).info.run_id
                self.log(run_id, child.points, child.params)
                self._log_files(run_id, child)
                self.client.set_terminated(run_id, child.status)
            elif not tags.items() <= stored.items():
                if stored.get(_FIGURES) != tags[_FIGURES]:
                    self._logged = {key: steps for key, steps in self._logged.items() if key[0] != run_id}
                    known = self.client.get_run(run_id).data.metrics
                    self.log(run_id, [point for point in child.points if known.get(point.metric) != point.value])
                self._log_files(run_id, child)
                self.client.log_batch(run_id, tags=[RunTag(k, v) for k, v in tags.items() if stored.get(k) != v])
            self._children[parent][child.key] = run_id, tags

    def log(self, run_id: str, points: Sequence[Point], params: Mapping[str, object] | None = None) -> None:
        from mlflow.entities import Metric, Param

        new = [point for point in points if point.step not in self._logged.get((run_id, point.metric), ())]
        now = int(1000 * time.time())
        self.client.log_batch(
            run_id,
            metrics=[Metric(point.metric, point.value, now, point.step) for point in new],
            params=[Param(key, str(value)[:_LONGEST_VALUE]) for key, value in (params or {}).items()],
        )
        for point in new:
            self._logged.setdefault((run_id, point.metric), set()).add(point.step)

    def _open(self, record: Record, found: "Run | None") -> str:
        from mlflow.entities import Dataset, DatasetInput, RunTag

        run = found or self.client.create_run(self.id, run_name=record.name, tags={_KEY: record.key})
        run_id: str = run.info.run_id
        tags = _tags_of(record) | {_NAME: record.name}
        self.client.log_batch(run_id, tags=[RunTag(key, value) for key, value in tags.items()])
        self.log(run_id, (), {key: value for key, value in record.params.items() if key not in run.data.params})
        for metric in (m for m in run.data.metrics if (run_id, m) not in self._logged and "system/" not in m):
            self._logged[run_id, metric] = {point.step for point in self.client.get_metric_history(run_id, metric)}
        if data := record.data:
            kind, source = "local" if data.place.startswith("/") else data.place.partition(":")[0], {"uri": data.place}
            dataset = Dataset(data.name, data.digest, kind, json.dumps(source), profile=json.dumps(data.sizes))
            self.client.log_inputs(run_id, [DatasetInput(dataset)])
        return run_id

    def _mark_earlier(self, record: Record, run_id: str) -> None:
        """Parameters cannot change, so other settings make another run. The earlier one says what it was."""
        wanted = f"tags.`{_KEY}` LIKE '{record.key.partition('-')[0]}-%' and tags.`swacal.report` LIKE '%'"
        for run in (r for r in self._search(wanted) if r.info.run_id != run_id and _PARENT not in r.data.tags):
            own = [f"{k}={v}" for k, v in run.data.params.items() if k in record.params and v != str(record.params[k])]
            self.client.set_tag(run.info.run_id, _CURRENT, "false")
            self.client.update_run(run.info.run_id, name=f"{record.name} ({' '.join(['earlier', *own[:3]])})"[:240])
        self.client.set_tag(run_id, _CURRENT, "true")

    def _log_files(self, run_id: str, record: Record) -> None:
        if files := record.files():
            with tempfile.TemporaryDirectory() as folder:
                for name, data in files.items():
                    Path(folder, name).write_bytes(data)
                self.client.log_artifacts(run_id, folder)

    def _find(self, record: Record) -> "Run | None":
        return next(self._search(f"tags.`{_KEY}` = '{record.key}'"), None)

    def _search(self, condition: str, token: str | None = None) -> Iterator["Run"]:
        yield from (page := self.client.search_runs([self.id], condition, page_token=token))
        yield from self._search(condition, page.token) if page.token else ()

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        database = sqlite_file(self._uri)
        # MLflow fails when several processes create one database at once.
        with FileLock(database.with_name(f".{database.name}.lock")) if database else nullcontext():
            return MlflowClient(self._uri)

    @cached_property
    def id(self) -> str:
        from mlflow.exceptions import MlflowException

        name = self._settings.tracking.experiment
        if not (experiment := self.client.get_experiment_by_name(name)):
            try:
                return self.client.create_experiment(name, self._artifacts, tags={"mlflow.experimentKind": _KIND})
            except MlflowException:  # another job may just have created it
                if not (experiment := self.client.get_experiment_by_name(name)):
                    raise
        return experiment.experiment_id

    @property
    def _artifacts(self) -> str | None:
        """A server knows where they go. Without one, MLflow would scatter them in the working folder."""
        folder = Folder.at(self._settings.storage) / ".mlflow"
        if is_server(self._uri) or folder.url.startswith("s3:"):  # the only one of fsspec's places that MLflow can use
            return None if is_server(self._uri) else folder.url
        return Path(folder.url if folder.is_local else f"{Settings().storage}/.mlflow").absolute().as_uri()


def _tags_of(record: Record) -> dict[str, str]:
    return {key: str(value) for key, value in record.tags.items()}
