"""Writes MLflow's view of a run, from a thread of its own.

Every write can be repeated: runs are found again by a key, and a point that is there is not logged twice. So a
tracker that is down costs nothing, and running the command again fills in what it missed.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from filelock import FileLock

from swacal_ray.config import Settings
from swacal_ray.environment import environment
from swacal_ray.events import Emit, Notice
from swacal_ray.redact import redact, redact_uri
from swacal_ray.reporting.serving import log_model
from swacal_ray.reporting.tracking_uri import OFF, QUIET, is_server, sqlite_file, tracking_uri
from swacal_ray.store import Folder

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_KEY = "swacal.key"
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
_KIND = "custom_model_development"  # makes MLflow's pages open on training runs, not on traces
_LONGEST_VALUE = 6000  # MLflow's limit for a parameter


class Point(NamedTuple):
    metric: str
    step: int
    value: float


@dataclass(frozen=True)
class Record:
    """One MLflow run."""

    key: str
    name: str
    params: Mapping[str, object]
    tags: Mapping[str, object] = field(default_factory=dict)
    points: Sequence[Point] = ()
    files: Callable[[], Mapping[str, bytes]] = dict
    model: Folder | None = None
    failed: bool = False


class Tracker:
    def __init__(self, settings: Settings, emit: Emit) -> None:
        self.uri = tracking_uri(settings)
        self._settings, self._emit = settings, emit
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._running: str | None = None
        self._logged: dict[tuple[str, str], set[int]] = {}
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        wanted = QUIET | _IMPATIENT | {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}
        self._environment = environment({name: os.environ.get(name, value) for name, value in wanted.items()})
        self._environment.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            status = "FAILED" if issubclass(kind, Exception) else "KILLED"
            self._later(lambda: self._client.set_terminated(self._running, status) if self._running else None)
        self._thread.shutdown()
        self._environment.__exit__(None, None, None)

    def begin(self, parent: Record) -> None:
        def open_parent() -> None:
            self._running = self._open(parent, self._find(parent))
            self._client.update_run(self._running, status="RUNNING")

        self._later(open_parent)

    def add(self, points: Sequence[Point]) -> None:
        """Extend the curves of the run that `begin` opened."""
        self._later(lambda: self._log(self._running, points) if self._running else None)

    def add_children(self, children: Callable[[], Iterable[Record]]) -> None:
        """Show results under the run that `begin` opened, while it goes on."""

        def write() -> None:
            for child in children():
                self._complete(child, parent_id=self._running)

        self._later(write)

    def finish(self, parent: Record, children: Iterable[Record]) -> bool:
        """Make the record complete, whatever was missed before, and say whether it now is."""
        self._thread.submit(setattr, self, "_error", None)
        self._later(lambda: self._complete(parent, children))
        self._thread.submit(lambda: None).result()
        return self.uri != OFF and self._error is None

    def _later(self, write: Callable[[], object]) -> None:
        def attempt() -> None:
            try:
                if self._error is None:
                    write()
            except Exception as error:  # whatever is wrong with the tracker, the run goes on
                self._error = error
                address = redact_uri(self.uri)
                cause = redact(str(error).replace(self.uri, address) or type(error).__name__).splitlines()[0][:200]
                advice = "No work is lost: run the same command again to fill in its record."
                self._emit(Notice(f"MLflow at {address} could not be written ({cause}). {advice}"))

        if self.uri != OFF:
            self._thread.submit(attempt)

    def _complete(self, record: Record, children: Iterable[Record] = (), parent_id: str | None = None) -> None:
        found = self._find(record)
        status = "FAILED" if record.failed else "FINISHED"
        tags = {key: str(value) for key, value in record.tags.items()}
        if found and found.info.status == status and tags.items() <= found.data.tags.items():
            return
        run_id = self._open(record, found, parent_id)
        if found:
            self._client.update_run(run_id, status="RUNNING")  # until it is whole again
        self._log(run_id, record.points)
        with tempfile.TemporaryDirectory() as folder:
            stored = found and found.info.status == status and parent_id  # a child's files never change
            for name, data in ({} if stored else record.files()).items():
                Path(folder, name).write_bytes(data)
                self._client.log_artifact(run_id, str(Path(folder, name)))
        if record.model:
            log_model(self._client, self._experiment, run_id, record.model)
        for child in children:
            self._complete(child, parent_id=run_id)
        self._client.set_terminated(run_id, status)

    def _find(self, record: Record) -> "Run | None":
        runs = self._client.search_runs([self._experiment], f"tags.`{_KEY}` = '{record.key}'", max_results=1)
        return runs[0] if runs else None

    def _open(self, record: Record, found: "Run | None", parent_id: str | None = None) -> str:
        from mlflow.entities import Param, RunTag

        tags = {_KEY: record.key} | ({"mlflow.parentRunId": parent_id} if parent_id else {})
        run = found or self._client.create_run(self._experiment, run_name=record.name, tags=tags)
        run_id: str = run.info.run_id
        new = {key: value for key, value in record.params.items() if key not in run.data.params}
        self._client.log_batch(
            run_id,
            params=[Param(key, str(value)[:_LONGEST_VALUE]) for key, value in new.items()],
            tags=[RunTag(key, str(value)) for key, value in record.tags.items()],
        )
        for metric in run.data.metrics:
            self._logged[run_id, metric] = {point.step for point in self._client.get_metric_history(run_id, metric)}
        return run_id

    def _log(self, run_id: str, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric

        new = [point for point in points if point.step not in self._logged.get((run_id, point.metric), ())]
        now = int(1000 * time.time())
        self._client.log_batch(run_id, metrics=[Metric(point.metric, point.value, now, point.step) for point in new])
        for point in new:
            self._logged.setdefault((run_id, point.metric), set()).add(point.step)

    @cached_property
    def _client(self) -> "MlflowClient":
        from mlflow import MlflowClient

        database = sqlite_file(self.uri)
        # MLflow fails when several processes create one database at once.
        with FileLock(database.with_name(f".{database.name}.lock")) if database else nullcontext():
            return MlflowClient(self.uri)

    @cached_property
    def _experiment(self) -> str:
        from mlflow.exceptions import MlflowException

        name = self._settings.tracking.experiment
        if not (experiment := self._client.get_experiment_by_name(name)):
            # A server knows where artifacts go. Without one, MLflow would scatter them in the working folder.
            folder = Folder.at(self._settings.storage) / ".mlflow"
            if not folder.is_local and not folder.url.startswith("s3:"):  # MLflow does not know fsspec's other places
                folder = Folder.at(Settings().storage) / ".mlflow"
            artifacts = None if is_server(self.uri) else Path(folder.url).as_uri() if folder.is_local else folder.url
            try:
                return self._client.create_experiment(name, artifacts, tags={"mlflow.experimentKind": _KIND})
            except MlflowException:  # another job may just have created it
                if not (experiment := self._client.get_experiment_by_name(name)):
                    raise
        return experiment.experiment_id
