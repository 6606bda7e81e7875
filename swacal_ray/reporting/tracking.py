"""Writes MLflow's view of a run, from a thread of its own.

Every write can be repeated: runs are found again by a key, and a point that is there is not logged twice. So a
tracker that is down costs nothing, and running the command again fills in what it missed.
"""

import os
import shlex
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import Self

from swacal_ray.config import Settings
from swacal_ray.environment import environment
from swacal_ray.errors import InputError
from swacal_ray.events import Emit, Notice
from swacal_ray.redact import redact, redact_uri
from swacal_ray.reporting.experiment import Experiment
from swacal_ray.reporting.record import Point, Record
from swacal_ray.reporting.tracking_uri import OFF, QUIET, sqlite_file, tracking_uri
from swacal_ray.store import Folder, check_writable

_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
_AT_ONCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class Tracker:
    def __init__(self, settings: Settings, emit: Emit) -> None:
        self.uri = tracking_uri(settings)
        self._settings, self._emit = settings, emit
        self._thread, self._undo = ThreadPoolExecutor(max_workers=1), ExitStack()
        self._running: str | None = None
        self._error: Exception | None = None
        self._stop_sampling: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        wanted = QUIET | _IMPATIENT | {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}
        self._undo.enter_context(environment({name: os.environ.get(name, value) for name, value in wanted.items()}))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._thread.submit(lambda: self._stop_sampling())
        if kind:
            status = "FAILED" if issubclass(kind, Exception) else "KILLED"
            self._while_running(lambda run: self.experiment.client.set_terminated(run, status))
        self._thread.shutdown()
        self._undo.close()

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.uri, self._settings)

    def begin(self, parent: Record) -> None:
        def open_parent() -> None:
            self._running = self.experiment.resume(parent)
            self._stop_sampling = self.experiment.sample_machine(self._running)

        self._later(open_parent)

    def add(self, points: Sequence[Point]) -> None:
        """Extend the curves of the run that `begin` opened."""
        self._while_running(lambda run: self.experiment.log(run, points))

    def add_children(self, children: Callable[[], Iterable[Record]]) -> None:
        """Show results under the run that `begin` opened, while it goes on."""
        self._while_running(lambda run: self.experiment.add_children(run, children()))

    def finish(self, parent: Record, children: Iterable[Record]) -> str | None:
        """Make the record complete, whatever was missed before. Returns the run's id if it now is."""
        finished: list[str] = []

        def start_afresh() -> None:
            self._stop_sampling()
            self._error = None

        self._thread.submit(start_afresh)
        self._later(lambda: finished.append(self.experiment.complete(parent, children)))
        self._thread.submit(lambda: None).result()
        return finished[0] if finished else None

    def serving(self, run_id: str) -> str:
        """The command that serves a run's model."""
        variable = f"MLFLOW_TRACKING_URI={shlex.quote(redact_uri(self.uri))}"
        return f"{variable} mlflow models serve --model-uri runs:/{run_id}/model --env-manager local --port 5001"

    def surely_has(self, run_id: str) -> bool:
        """Whether a database on this machine has that run, finished. Asking does not wait for MLflow's import."""
        query = "SELECT 1 FROM runs WHERE run_uuid = ? AND status = 'FINISHED' AND lifecycle_stage = 'active'"
        if not (file := sqlite_file(self.uri)):
            return False
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            return bool(database.execute(query, [run_id]).fetchone())
        return False

    def check(self) -> str:
        """Raise unless it could be written. Nothing is."""
        if self.uri == OFF:
            return "it is off"
        if file := sqlite_file(self.uri):
            check_writable(Folder(str(file.parent)), "the folder of tracking.uri")
            return f"can write {file}"
        try:
            with environment(_AT_ONCE):
                self.experiment.client.search_experiments(max_results=1)
        except Exception as error:  # its stores and their drivers share no base class
            cause, remedy = self._explained(error)
            raise InputError(f"{cause}. {remedy or 'Start the server, or correct tracking.uri.'}") from None
        return f"reached {redact_uri(self.uri)}"

    def _while_running(self, write: Callable[[str], None]) -> None:
        self._later(lambda: write(self._running) if self._running else None)

    def _later(self, write: Callable[[], object]) -> None:
        def attempt() -> None:
            try:
                if self._error is None:
                    write()
            except Exception as error:  # whatever is wrong with the tracker, the run goes on
                self._error, (cause, remedy) = error, self._explained(error)
                advice = "No work is lost: run the same command again to fill in its record."
                self._emit(Notice(" ".join(filter(None, [f"{cause}.", remedy, advice]))))

        if self.uri != OFF:
            self._thread.submit(attempt)

    def _explained(self, error: Exception) -> tuple[str, str | None]:
        """The cause, and a remedy if one is known."""
        address = redact_uri(self.uri)
        text = redact(str(error).replace(self.uri, address) or type(error).__name__)
        cause = f"MLflow at {address} could not be written ({text.splitlines()[0][:200]})"
        if "code 403" in text:
            return cause, "If it refuses this host name, add the name to the server's --allowed-hosts."
        return cause, "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD." if "code 401" in text else None
