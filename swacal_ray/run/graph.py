"""The graph of a run: all the stages that its methods need, each after those that it waits for."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from swacal_ray.calibration import CALIBRATORS, SCORERS, Calibrator, Scorer
from swacal_ray.calibration.base import Fittable
from swacal_ray.errors import InputError
from swacal_ray.methods import METHODS, Method
from swacal_ray.parts import find
from swacal_ray.run.calibration import Calibrate
from swacal_ray.run.evaluation import Evaluate
from swacal_ray.run.own_model import CheckOwnModel
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.probe import FitProbe
from swacal_ray.stages.stage import Stage, distinct
from swacal_ray.stages.train import Train, Trunk

F = TypeVar("F", bound=Fittable)


class Graph:
    def __init__(self, plan: Plan) -> None:
        """For the plan's own seed. Refuses what the data cannot do."""
        self.plan, self.trunk, options = plan, Trunk(plan), plan.settings.eval
        usual = [name for name, method in METHODS.items() if name in options.extra_methods or method().is_wanted(plan)]
        self.methods = [find(name, METHODS, Method)() for name in dict.fromkeys([*usual, *options.extra_methods])]
        self.calibrators = self._parts(CALIBRATORS, Calibrator, options.calibrators)
        self.scorers = self._parts(SCORERS, Scorer, options.scorers)
        _check_distinct(method.name for method in self.methods)
        _check_distinct([*(part.name for part in self.calibrators), *(s.suffix or s.name for s in self.scorers)])

        # Features of other networks tell a calibrator nothing, and a student has no teacher in a fold.
        can_cross_fit = not (options.extra_methods or any(part.needs_features for part in self.calibrators))
        self.folds = plan.folds if can_cross_fit else []
        sharing: dict[tuple[str, ...], Calibrate] = {}  # methods with the same networks are evaluated together
        for method in self.methods:
            parents = method.stages(plan, list(sharing.values()))
            networks = tuple(parent.key for parent in parents)
            together = [*(sharing[networks].evaluation.methods if networks in sharing else []), method]
            evaluation = Evaluate(plan, together, parents, [*self.calibrators, *self.scorers])
            folds = [Evaluate(fold, together, method.stages(fold, []), []) for fold in self.folds]
            sharing[networks] = Calibrate(evaluation, self.calibrators, self.scorers, folds)
        self.calibrations = list(sharing.values())
        self.probe = next((s for s in self.calibrations if isinstance(s.evaluation.parents[0], FitProbe)), None)
        self.label_checker = (self.probe or self.calibrations[0]).evaluation
        """The one whose features were not fitted to the labels, or else the first."""
        self.label_checker.checks_labels = True
        self.averaging = [stage for stage in self.calibrations if stage.averages]
        self.rivals = [stage for stage in self.calibrations if not stage.averages]
        self.needs_features = any(stage.evaluation.needs_features for stage in self.calibrations)
        has_baseline = self.methods[0].name == next(iter(METHODS))
        self.baseline = self.calibrations[0] if has_baseline else None
        self.reference = f"{self.methods[0].name}+{self.calibrators[0].name}" if has_baseline else None
        """The rival to beat: it costs one forward pass, and no training beyond the usual."""

    @cached_property
    def other_seeds(self) -> list["Graph"]:
        return [Graph(self.plan.for_seed(seed)) for seed in self.plan.seeds[1:]]

    @cached_property
    def stages(self) -> list[Stage]:
        """Of every seed."""
        ends: list[Stage] = [stage for graph in (self, *self.other_seeds) for stage in graph.calibrations]
        checks = (
            [CheckOwnModel(self.baseline.evaluation)] if self.baseline and self.plan.settings.model.checkpoint else []
        )
        stages = distinct(stage for end in (*checks, self.probe, *ends) if end for stage in end.lineage)
        for stage in stages:
            stage.after += checks if stage.steps else []
        _check_distinct(stage.kind for stage in stages if self.is_own_training(stage))
        return stages

    def is_own_training(self, stage: Stage) -> bool:
        """Neither another seed's nor a fold's."""
        plan = stage.plan
        return isinstance(stage, Train) and plan.settings.seed == self.plan.settings.seed and plan.fold is None

    def _parts(self, table: Mapping[str, type[F]], interface: type[F], named: Iterable[str]) -> list[F]:
        usual = [name for name, part in table.items() if part().is_wanted(self.plan.settings, self.plan.dataset)]
        return [find(name, table, interface)() for name in dict.fromkeys([*usual, *named])]


def _check_distinct(names: Iterable[str]) -> None:
    listed = list(names)
    if twice := [name for name in listed if listed.count(name) > 1]:
        raise InputError(f"Two parts or branches of this run are called {twice[0]}. Give yours another name.")
