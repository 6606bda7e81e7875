"""Runs a sweep under Ray Tune. Each Tune trial is one piece of work, which it hands to Ray Train."""

import pickle
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from ray import train, tune
from ray.exceptions import RayError
from ray.tune.search import Searcher
from ray.util.queue import Empty, Queue

from swacal_ray.cluster.connect import Parcel, silenced
from swacal_ray.cluster.session import Session
from swacal_ray.cluster.train import Training
from swacal_ray.environment import environment
from swacal_ray.errors import DivergedError, SwacalError
from swacal_ray.redact import redact
from swacal_ray.run.executor import for_workers, work_here
from swacal_ray.stages.stage import Stage
from swacal_ray.sweeps.trials import Piece, Trials

# A trial only waits for its workers. If it took a CPU, trials could hold all of them and their workers none.
_TRIAL = {"memory": 2**29}
_QUIET = {"RAY_AIR_NEW_OUTPUT": "0", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}  # the newer output prints a banner
_QUIET["TUNE_DISABLE_STRICT_METRIC_CHECKING"] = "1"


def tune_trials(session: Session, training: Training, trials: Trials, deadline: float | None) -> None:
    """Returns when the trials are finished, or at the deadline. They stay with the driver, off any spot node."""
    seconds, stopper = deadline and max(deadline - time.monotonic(), 0.001), _Stopper()
    variables = _QUIET | {"TUNE_MAX_PENDING_TRIALS_PG": str(trials.width)}
    scratch = tempfile.TemporaryDirectory(prefix="swacal-", ignore_cleanup_errors=True)
    trial = tune.with_parameters(_run_piece, training=training, scratch=scratch.name)
    with scratch, environment(variables), silenced("ray.tune", "ray.air", "ray.train"):
        tuner = tune.Tuner(
            tune.with_resources(trial, _TRIAL | session.this_node),
            tune_config=tune.TuneConfig(
                search_alg=_Pieces(trials, scratch.name), num_samples=-1, time_budget_s=seconds, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name=f"swacal-{uuid.uuid4().hex[:8]}",
                storage_path=scratch.name,  # the run folder is what resumes a sweep, not Tune's state
                failure_config=tune.FailureConfig(max_failures=training.retries),
                stop=stopper,
                verbose=0,
            ),
        )
        session.watch(tuner.fit, str(training.workers), lambda: setattr(stopper, "is_stopped", True))


def _run_piece(config: dict[str, Any], training: Training, scratch: str) -> dict[str, Any]:
    first, rest = for_workers(stages := pickle.loads(Path(scratch, config["branch"]).read_bytes()).opened)
    try:
        _fit_and_report(training, first)
        work_here(rest, stages[0].plan.settings.cluster, training.post)
    except SwacalError as error:  # `fit` has done its own retrying; Tune's is for when this process is lost
        return {"error": str(error), "diverged": isinstance(error, DivergedError)}
    except RayError:
        raise
    except Exception as error:  # such as one in the user's own code, which Tune would try again and then not show
        return {"error": redact(repr(error)), "diverged": False}
    return {"error": "", "diverged": False}


def _fit_and_report(training: Training, stages: list[Stage]) -> None:
    """Ray's `TuneReportCallback` would do, but that it deadlocks if a trial ends before its last report is fetched."""
    reports, stopped = Queue(actor_options={"num_cpus": 0}), Event()
    with ThreadPoolExecutor(1) as thread:
        fitting = thread.submit(replace(training, callbacks=(_Forward(reports),)).fit, stages, stopped)
        try:
            while not (fitting.done() and reports.empty()):
                with suppress(Empty):
                    tune.report(reports.get(timeout=0.2))
        finally:
            stopped.set()
            reports.shutdown(force=True)
    fitting.result()


class _Forward(train.UserCallback):  # type: ignore[misc]
    def __init__(self, reports: Queue) -> None:
        self._reports = reports

    def after_report(self, run_context: object, metrics: list[dict[str, Any]], checkpoint: object) -> None:
        self._reports.put(metrics[0])


class _Stopper(tune.Stopper):  # type: ignore[misc]
    is_stopped = False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.is_stopped


class _Pieces(Searcher):  # type: ignore[misc]
    def __init__(self, trials: Trials, scratch: str) -> None:
        super().__init__()
        self._trials, self._scratch = trials, scratch
        self._running: dict[str, Piece] = {}
        self._outcomes: dict[str, dict[str, Any]] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if len(self._running) < self._trials.width and (piece := self._trials.start_next()):
            self._running[trial_id] = piece
            Path(self._scratch, piece.branch).write_bytes(pickle.dumps(Parcel(piece.stages)))
            return {"point": piece.trial.point, "branch": piece.branch}
        return None if self._running else Searcher.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._outcomes |= {trial_id: result} if "diverged" in result else {}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self.on_trial_result(trial_id, result or {})
        piece, outcome = self._running.pop(trial_id), self._outcomes.pop(trial_id, None)
        Path(self._scratch, piece.branch).unlink()
        if error:
            self._trials.end(piece, "Its process was lost more often than cluster.retries allows.")
        elif outcome:  # else the deadline stopped it
            self._trials.end(piece, outcome["error"], is_final=outcome["diverged"])

    # Tune saves its searcher now and then. There is nothing to save that the run folder does not have.
    def save(self, checkpoint_path: str) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}
