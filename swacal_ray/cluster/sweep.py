"""Runs a sweep's agenda under Ray Tune. Each Tune trial is one stage, which it hands to Ray Train."""

import os
import tempfile
import uuid
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from swacal_ray.cluster.capacity import Team
from swacal_ray.cluster.connect import silence
from swacal_ray.cluster.train import fit, without_secrets
from swacal_ray.errors import DivergedError, SwacalError
from swacal_ray.pipeline.events import Emit
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.sweep.agenda import Agenda, Trial, plan_at

# A trial only waits for its workers. If it took a CPU, trials could hold all of them and their workers none.
_TRIAL = {"memory": 2**29}


def tune_agenda(
    base: Plan,
    agenda: Agenda,
    team: Team,
    one_machine: bool,
    post: Emit,
    before: Callable[[Trial, Stage], None],
    seconds: float | None,
) -> None:
    """Returns when the agenda is finished, or after `seconds`. `before` is called ahead of each stage."""
    silence("ray.tune", "ray.air", "ray.train")
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # the newer output prints a banner even when told to be silent
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_MAX_PENDING_TRIALS_PG=str(agenda.width))
    trial = tune.with_parameters(
        _train_stage, base=without_secrets(base), team=team, one_machine=one_machine, post=post
    )
    with tempfile.TemporaryDirectory(prefix="swacal-", ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(trial, _TRIAL),
            tune_config=tune.TuneConfig(
                search_alg=_AgendaSearcher(agenda, before), num_samples=-1, time_budget_s=seconds, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name=f"swacal-{uuid.uuid4().hex[:8]}",
                storage_path=scratch,  # the run folder is what resumes a sweep, not Tune's state
                failure_config=tune.FailureConfig(max_failures=base.settings.cluster.retries),
                verbose=0,
            ),
        ).fit()


def _train_stage(config: dict[str, Any], base: Plan, team: Team, one_machine: bool, post: Emit) -> dict[str, Any]:
    plan = plan_at(base, config["point"])
    stage = next(stage for stage in plan.stages if stage.key == config["stage"])
    try:
        fit(plan, [stage], team, one_machine, post)
    except SwacalError as error:  # `fit` has done its own retrying; Tune's is for when this process is lost
        return {"error": str(error), "diverged": isinstance(error, DivergedError)}
    return {"error": "", "diverged": False}


class _AgendaSearcher(Searcher):  # type: ignore[misc]
    def __init__(self, agenda: Agenda, before: Callable[[Trial, Stage], None]) -> None:
        super().__init__()
        self._agenda, self._before = agenda, before
        self._running: dict[str, str] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if len(self._running) < self._agenda.width and (ready := self._agenda.start_next()):
            trial, stage = ready
            self._before(trial, stage)
            self._running[trial_id] = stage.key
            return {"point": trial.point, "stage": stage.key}
        return Searcher.FINISHED if self._agenda.is_finished else None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        key = self._running.pop(trial_id)
        if error:
            self._agenda.end(key, "Its process was lost more often than cluster.retries allows.")
        elif result and "error" in result:  # else the deadline stopped it
            self._agenda.end(key, result["error"], is_final=result["diverged"])

    # Tune saves its searcher now and then. There is nothing to save that the run folder does not have.
    def save(self, checkpoint_path: str) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        return {}
