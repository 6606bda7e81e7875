"""Decides which branch may run next, so that whatever trials have in common is done exactly once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from swacal_ray.config import fingerprint
from swacal_ray.errors import DivergedError, InputError
from swacal_ray.methods.spec import Candidate, candidates_of
from swacal_ray.run.executor import pending, work_here
from swacal_ray.run.graph import Graph
from swacal_ray.run.selection import select
from swacal_ray.stages.stage import Stage
from swacal_ray.sweeps.rungs import Rung, rungs_of
from swacal_ray.sweeps.search import GoesOn, Search
from swacal_ray.sweeps.space import Point, space
from swacal_ray.sweeps.variants import Variants

FAILURE = "failure.json"  # a note that the branch diverged, so that it is not tried again


@dataclass
class Trial:
    point: Point
    graph: Graph | None
    """None if the point is not a valid setting."""
    error: str | None = None
    stopped_at: Rung | None = None
    candidates: list[Candidate] = field(default_factory=list)
    """Those that use its snapshots, once they are calibrated."""

    @property
    def is_open(self) -> bool:
        return not (self.error or self.stopped_at or self.candidates)

    @property
    def best(self) -> Candidate:
        assert self.graph is not None
        return select(self.candidates, self.graph.plan.settings.eval.max_forward_passes)

    @property
    def nll(self) -> float | None:
        """On validation data, as far as it came."""
        if self.stopped_at:
            return (self.stopped_at.record() or {})["nll"]
        return self.best.cv_nll if self.candidates else None


@dataclass(frozen=True)
class Piece:
    """What one group of workers does at a time: the stages of one branch."""

    trial: Trial
    """The first that needs it."""
    stages: list[Stage]
    needs: set[str]
    """The branches that it waits for, however indirectly."""

    @property
    def branch(self) -> str:
        return self.stages[0].branch


class Trials:
    def __init__(self, variants: Variants, search: Search, goes_on: GoesOn | None = None) -> None:
        """Without `goes_on`, every trial runs to its end."""
        self.all: list[Trial] = []
        self.errors: dict[str, str] = {}
        """Why each branch that failed did."""
        self.done: set[str] = set()
        self.width = 1
        """How many pieces run at once."""
        self.on_start: Callable[[Graph], None] = lambda graph: None
        self.on_close: Callable[[Trial], None] = lambda trial: None
        self.base, self.search, self._variants, self._goes_on = variants.base, search, variants, goes_on
        self._pieces: dict[str, Piece] = {}
        self._offers: list[Piece] = []
        """A branch that several trunks share is here for each, as it waits for other rungs under each."""
        self._running: set[str] = set()
        self._stops: dict[str, Rung] = {}
        self._refill()

    @property
    def is_finished(self) -> bool:
        return not (self.search.left or self.waiting())

    def waiting(self) -> list[Piece]:
        """All that are still to be finished."""
        ended, barred = self.done | self.errors.keys(), self.errors.keys() | self._stops.keys()
        first: dict[str, Piece] = {}
        for piece in (one for one in self._offers if one.branch not in ended and not one.needs & barred):
            first.setdefault(piece.branch, piece)
        return list(first.values())

    def start_next(self) -> Piece | None:
        """One that can start now, if there is one. It counts as running until `end` is called."""
        self._refill()
        for piece in self.waiting():
            if piece.branch not in self._running and piece.needs <= self.done:
                assert piece.trial.graph is not None
                self._running.add(piece.branch)
                try:
                    self.on_start(piece.trial.graph)
                except InputError as error:  # such as a network that cannot be built at that size
                    self.end(piece, str(error))
                    return self.start_next()
                return piece
        return None

    def end(self, piece: Piece, error: str | None = None, is_final: bool = False) -> None:
        """A final error, such as divergence, is stored, so that no later command pays for it again."""
        self._running.remove(piece.branch)
        if is_final:
            piece.stages[0].home.write_json(FAILURE, {"error": error})
        if error:
            self.errors[piece.branch] = error
        else:
            self._finish(piece)
        self._close_trials()

    def work_off(self, run: Callable[[list[Stage]], None]) -> None:
        """One piece at a time."""
        while piece := self.start_next():
            try:
                run(piece.stages)
            except DivergedError as error:
                self.end(piece, str(error), is_final=True)
            else:
                self.end(piece)

    def _finish(self, piece: Piece) -> None:
        """The scheduler's word on a rung is stored, as a resumed sweep may hear of the trunks in another order."""
        self.done.add(piece.branch)
        if self._goes_on and isinstance(rung := piece.stages[0], Rung) and not piece.needs & self._stops.keys():
            goes_on = self._goes_on(rung.trunk.key, rung.number, (rung.record() or {})["nll"])
            if not rung.home.has(file := f"verdict-{fingerprint(space(self.base.settings))}.json"):
                rung.home.write_json(file, {"goes_on": goes_on or rung.trunk.is_done()})
            self._stops |= {} if rung.home.read_json(file)["goes_on"] else {piece.branch: rung}

    def _refill(self) -> None:
        while self.search.left and (not self.search.learns or sum(trial.is_open for trial in self.all) < self.width):
            self.all.append(trial := Trial(self.search.ask(), None))
            try:
                trial.graph = self._variants.graph_at(trial.point)
            except InputError as error:  # a sampler may draw anything
                trial.error = str(error)
                self._close(len(self.all) - 1)
            else:
                self._look_up(trial, trial.graph)
            self._close_trials()

    def _look_up(self, trial: Trial, graph: Graph) -> None:
        """Learn from the run folder what an earlier command did. What needs no workers is done at once."""
        everything = [*(rungs_of(graph) if self._goes_on else ()), *graph.stages]
        for branch in dict.fromkeys(stage.branch for stage in everything):
            stages = [stage for stage in everything if stage.branch == branch]
            piece = Piece(trial, stages, _needs(stages, everything) - {branch})
            known = self._pieces.setdefault(branch, piece)
            self._offers += [piece] * (known is piece or known.needs != piece.needs)
            if known is not piece:
                continue
            left, trunk = pending(stages), [stage.trunk for stage in stages if isinstance(stage, Rung)]
            if not any(stage.needs_workers for stage in left):
                work_here(left, graph.plan.settings.cluster, lambda event: None)
                self._finish(piece)
            elif failed := [stage.home for stage in (stages[0], *trunk) if stage.home.has(FAILURE)]:
                self.errors[branch] = failed[0].read_json(FAILURE)["error"]

    def _close_trials(self) -> None:
        for number, trial in enumerate(self.all):
            if trial.is_open and trial.graph:
                averaging, methods = trial.graph.averaging, trial.graph.plan.settings.sweep.methods
                piece = self._pieces[averaging[0].branch]
                if piece.branch in self.done:
                    trial.candidates = [c for c in candidates_of(*averaging) if c.method in methods or not methods]
                else:
                    trial.error = next(
                        (why for b, why in self.errors.items() if b in {*piece.needs, piece.branch}), None
                    )
                    trial.stopped_at = next((rung for b, rung in self._stops.items() if b in piece.needs), None)
                if not trial.is_open:
                    self._close(number)

    def _close(self, number: int) -> None:
        trial = self.all[number]
        self.search.tell(number, trial.nll, trial.stopped_at.number + 1 if trial.stopped_at else None)
        self.on_close(trial)


def _needs(stages: Sequence[Stage], everything: Sequence[Stage]) -> set[str]:
    listed, found, left = {stage.key: stage for stage in everything}, dict[str, str](), list(stages)
    while left:
        stage = listed[left.pop().key]
        if stage.key not in found:
            found[stage.key] = stage.branch
            left += [*stage.parents, *stage.after]
    return set(found.values())
