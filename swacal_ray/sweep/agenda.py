"""Decides which stage may train next, so that each trunk and each distinct branch is trained exactly once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from swacal_ray.errors import InputError
from swacal_ray.methods.selection import Candidate, select
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.pipeline.stored import candidates_of
from swacal_ray.store.stage import FAILURE
from swacal_ray.sweep.search import Point, Search, label, settings_at


@dataclass
class Trial:
    point: Point
    plan: Plan | None = None
    """None if the point is not a valid setting."""
    error: str | None = None
    candidates: list[Candidate] | None = None
    """Its averaging branch's, once that is evaluated."""

    @property
    def is_open(self) -> bool:
        return self.error is None and self.candidates is None

    @property
    def best(self) -> Candidate:
        assert self.plan is not None
        assert self.candidates is not None
        return select(self.candidates, self.plan.settings.eval.max_forward_passes)


def plan_at(base: Plan, point: Point) -> Plan:
    """Refuses a point whose cycles the data cannot fill."""
    plan = replace(base, settings=settings_at(base.settings, point))
    try:
        _ = plan.cycles
    except InputError as error:
        raise InputError(f"In the sweep, at {label(point)}: {error}") from None
    return plan


class Agenda:
    def __init__(self, base: Plan, search: Search) -> None:
        self.trials: list[Trial] = []
        self.errors: dict[str, str] = {}
        """Why each stage that failed did, by its key."""
        self.width = 1
        """How many stages train at once."""
        self.on_close: Callable[[Trial], None] = lambda trial: None
        self._base, self._search = base, search
        self._done: set[str] = set()
        self._running: dict[str, Stage] = {}
        self._refill()

    @property
    def unasked(self) -> int:
        return self._search.left

    @property
    def is_finished(self) -> bool:
        return not (self.unasked or self.waiting())

    @property
    def is_final(self) -> bool:
        """Whether running the sweep again would change nothing. What failed may be tried again."""
        return self.is_finished and not self.errors

    def waiting(self) -> list[tuple[Trial, Stage]]:
        """Every stage that is still to be finished, once, in the order of the trials that need it."""
        stages: dict[str, tuple[Trial, Stage]] = {}
        for trial in self.trials:
            for stage in trial.plan.stages if trial.plan else ():
                if stage.key not in self._done and not self._error_of(stage):
                    stages.setdefault(stage.key, (trial, stage))
        return list(stages.values())

    def is_done(self, stage: Stage) -> bool:
        return stage.key in self._done

    def start_next(self) -> tuple[Trial, Stage] | None:
        """A stage that can start now, if there is one. It counts as running until `end` is called."""
        self._refill()
        for trial, stage in self.waiting():
            if stage.key not in self._running and all(map(self.is_done, stage.parents)):
                self._running[stage.key] = stage
                return trial, stage
        return None

    def end(self, key: str, error: str | None = None, is_final: bool = False) -> None:
        """A final error, such as divergence, is stored, so that no later command pays for it again."""
        stage = self._running.pop(key)
        if is_final:
            stage.files.home.write_json(FAILURE, {"error": error})
        if error:
            self.errors[key] = error
        else:
            self._done.add(key)
        self._close_trials()

    def _error_of(self, stage: Stage) -> str | None:
        """Its own, or that of a stage which it needs."""
        return next(filter(None, (self.errors.get(one.key) for one in (*stage.parents, stage))), None)

    def _refill(self) -> None:
        while self.unasked and (not self._search.learns or sum(trial.is_open for trial in self.trials) < self.width):
            self.trials.append(trial := Trial(self._search.ask()))
            try:
                trial.plan = plan_at(self._base, trial.point)
                for stage in trial.plan.stages:
                    self._look_up(stage)
            except InputError as error:
                if not self._search.learns:
                    raise
                trial.error = str(error)
                self._close(len(self.trials) - 1)
            self._close_trials()

    def _look_up(self, stage: Stage) -> None:
        """Learn from the run folder what an earlier command did."""
        if stage.key in self._done.union(self._running, self.errors):
            return
        if stage.is_done():
            self._done.add(stage.key)
        elif stage.files.home.has(FAILURE):
            self.errors[stage.key] = stage.files.home.read_json(FAILURE)["error"]

    def _close_trials(self) -> None:
        for number, trial in enumerate(self.trials):
            if trial.is_open and (plan := trial.plan):
                trial.error = self._error_of(plan.cycles)
                if not trial.error and self.is_done(plan.cycles):
                    methods = plan.settings.sweep.methods
                    trial.candidates = [c for c in candidates_of(plan.cycles) if c.method in methods]
                if not trial.is_open:
                    self._close(number)

    def _close(self, number: int) -> None:
        trial = self.trials[number]
        self._search.tell(number, None if trial.error else trial.best.cv_nll)
        self.on_close(trial)
