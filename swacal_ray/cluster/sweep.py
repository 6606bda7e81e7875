"""Runs a sweep under Ray Tune. Each Tune trial is one branch, which it hands to Ray Train."""

import tempfile
import time
import uuid
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from swacal_ray.cluster.connect import Parcel, silenced
from swacal_ray.cluster.session import Session
from swacal_ray.cluster.train import Training
from swacal_ray.environment import environment
from swacal_ray.errors import DivergedError, SwacalError
from swacal_ray.sweeps.trials import Trials, graph_at, stages_of

# A trial only waits for its workers. If it took a CPU, trials could hold all of them and their workers none.
_TRIAL = {"memory": 2**29}
_QUIET = {"RAY_AIR_NEW_OUTPUT": "0", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1"}  # the newer output prints a banner


def tune_trials(session: Session, training: Training, trials: Trials, deadline: float | None) -> None:
    """Returns when the trials are finished, or at the deadline."""
    trial = tune.with_parameters(_run_branch, base=Parcel(trials.base), training=training)
    seconds, variables = (
        deadline and max(deadline - time.monotonic(), 0.001),
        {"TUNE_MAX_PENDING_TRIALS_PG": str(trials.width)},
    )
    scratch = tempfile.TemporaryDirectory(prefix="swacal-", ignore_cleanup_errors=True)
    with scratch, environment(_QUIET | variables), silenced("ray.tune", "ray.air", "ray.train"):
        tuner = tune.Tuner(
            tune.with_resources(trial, _TRIAL),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(trials), num_samples=-1, time_budget_s=seconds, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name=f"swacal-{uuid.uuid4().hex[:8]}",
                storage_path=scratch.name,  # the run folder is what resumes a sweep, not Tune's state
                failure_config=tune.FailureConfig(max_failures=training.retries),
                stop=(stopper := _Stopper()),
                verbose=0,
            ),
        )
        session.watch(tuner.fit, str(training.workers), lambda: setattr(stopper, "is_stopped", True))


def _run_branch(config: dict[str, Any], base: Parcel, training: Training) -> dict[str, Any]:
    try:
        training.fit(stages_of(graph_at(base.opened, config["point"]), config["branch"]))
    except SwacalError as error:  # `fit` has done its own retrying; Tune's is for when this process is lost
        return {"error": str(error), "diverged": isinstance(error, DivergedError)}
    return {"error": "", "diverged": False}


class _Stopper(tune.Stopper):  # type: ignore[misc]
    is_stopped = False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.is_stopped


class _Searcher(Searcher):  # type: ignore[misc]
    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self._trials = trials
        self._running: dict[str, str] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if len(self._running) < self._trials.width and (ready := self._trials.start_next()):
            point, self._running[trial_id] = ready
            return {"point": point, "branch": self._running[trial_id]}
        return Searcher.FINISHED if self._trials.is_finished else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        branch = self._running.pop(trial_id)
        if error:
            self._trials.end(branch, "Its process was lost more often than cluster.retries allows.")
        elif result and "error" in result:  # else the deadline stopped it
            self._trials.end(branch, result["error"], is_final=result["diverged"])

    # Tune saves its searcher now and then. There is nothing to save that the run folder does not have.
    def save(self, checkpoint_path: str) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}
