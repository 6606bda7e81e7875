"""Decides which branch may run next, so that each trunk and each distinct branch is trained exactly once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from swacal_ray.errors import DivergedError, InputError
from swacal_ray.methods.spec import Candidate, candidates_of
from swacal_ray.run.executor import pending, work_here
from swacal_ray.run.graph import Graph
from swacal_ray.run.selection import select
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.sweeps.search import Point, Search, changes_at, label

FAILURE = "failure.json"  # a note that the branch diverged, so that it is not tried again


@dataclass
class Trial:
    point: Point
    graph: Graph | None
    """None if the point is not a valid setting."""
    error: str | None = None
    candidates: list[Candidate] = field(default_factory=list)
    """Those that use its snapshots, once they are calibrated."""

    @property
    def is_open(self) -> bool:
        return not (self.error or self.candidates)

    @property
    def best(self) -> Candidate:
        assert self.graph is not None
        return select(self.candidates, self.graph.plan.settings.eval.max_forward_passes)


def graph_at(base: Plan, point: Point) -> Graph:
    """Refuses a point that is no valid setting, or whose cycles the data cannot fill."""
    try:
        graph = Graph(base.with_settings(changes_at(point)))
        _ = graph.plan.cycles
    except InputError as error:
        raise InputError(f"In the sweep, at {label(point)}: {error}") from None
    return graph


def stages_of(graph: Graph, branch: str) -> list[Stage]:
    """A branch is what one group of workers does at a time: some training, and all that is made of it."""
    return [stage for stage in graph.stages if stage.branch == branch]


class Trials:
    def __init__(self, base: Plan, search: Search) -> None:
        self.all: list[Trial] = []
        self.errors: dict[str, str] = {}
        """Why each branch that failed did."""
        self.done: set[str] = set()
        self.width = 1
        """How many branches run at once."""
        self.on_start: Callable[[Graph], None] = lambda graph: None
        self.on_close: Callable[[Trial], None] = lambda trial: None
        self.base, self.search = base, search
        self._running: dict[str, list[Stage]] = {}
        self._branches: dict[str, tuple[Point, Graph, list[Stage]]] = {}
        """Each with the first trial that needs it."""
        self._refill()

    @property
    def is_finished(self) -> bool:
        return not (self.search.left or self.waiting())

    def waiting(self) -> dict[str, list[Stage]]:
        """Every branch that is still to be finished."""
        left = {branch: stages for branch, (*_, stages) in self._branches.items() if branch not in self.done}
        return {branch: stages for branch, stages in left.items() if not self._error_of(stages)}

    def start_next(self) -> tuple[Point, str] | None:
        """A branch that can start now, if there is one. It counts as running until `end` is called."""
        self._refill()
        for branch, stages in self.waiting().items():
            if branch not in self._running and _needs(stages) - self.done == {branch}:
                self._running[branch], (point, graph, _) = stages, self._branches[branch]
                self.on_start(graph)
                return point, branch
        return None

    def end(self, branch: str, error: str | None = None, is_final: bool = False) -> None:
        """A final error, such as divergence, is stored, so that no later command pays for it again."""
        stages = self._running.pop(branch)
        if is_final:
            stages[0].home.write_json(FAILURE, {"error": error})
        if error:
            self.errors[branch] = error
        else:
            self.done.add(branch)
        self._close_trials()

    def work_off(self, run: Callable[[list[Stage]], None], deadline: float | None = None) -> None:
        """One branch at a time."""
        while not (deadline and time.monotonic() > deadline) and (ready := self.start_next()):
            try:
                run(self._running[ready[1]])
            except DivergedError as error:
                self.end(ready[1], str(error), is_final=True)
            else:
                self.end(ready[1])

    def _error_of(self, stages: Sequence[Stage]) -> str | None:
        return next((error for branch, error in self.errors.items() if branch in _needs(stages)), None)

    def _refill(self) -> None:
        while self.search.left and (not self.search.learns or sum(trial.is_open for trial in self.all) < self.width):
            point = self.search.ask()
            try:
                graph = graph_at(self.base, point)
            except InputError as error:  # a sampler may draw anything
                self.all.append(Trial(point, None, str(error)))
                self._close(len(self.all) - 1)
            else:
                self.all.append(Trial(point, graph))
                self._look_up(point, graph)
            self._close_trials()

    def _look_up(self, point: Point, graph: Graph) -> None:
        """Learn from the run folder what an earlier command did. What needs no workers is done at once."""
        for branch in dict.fromkeys(stage.branch for stage in graph.stages if stage.branch not in self._branches):
            stages = stages_of(graph, branch)
            self._branches[branch] = point, graph, stages
            left = pending(stages)
            if not any(stage.needs_workers for stage in left):
                work_here(left, graph.plan.settings.cluster, lambda event: None)
                self.done.add(branch)
            elif stages[0].home.has(FAILURE):
                self.errors[branch] = stages[0].home.read_json(FAILURE)["error"]

    def _close_trials(self) -> None:
        for number, trial in enumerate(self.all):
            if trial.is_open and trial.graph:
                averaging, methods = trial.graph.averaging, trial.graph.plan.settings.sweep.methods
                trial.error = self._error_of(self._branches[averaging[0].branch][2])
                if not trial.error and averaging[0].branch in self.done:
                    trial.candidates = [c for c in candidates_of(*averaging) if c.method in methods or not methods]
                if not trial.is_open:
                    self._close(number)

    def _close(self, number: int) -> None:
        trial = self.all[number]
        self.search.tell(number, None if trial.error else trial.best.cv_nll)
        self.on_close(trial)


def _needs(stages: Sequence[Stage]) -> set[str]:
    """Their own branch, and those that they wait for."""
    return {other.branch for stage in stages for other in (stage, *stage.parents, *stage.after)}
