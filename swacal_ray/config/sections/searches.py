"""The settings of sweeps and studies."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from swacal_ray.config import values
from swacal_ray.config.sections.training import Shape
from swacal_ray.config.values import Auto, Count, Listed, NonNegative, Positive, Section, Share

StudyKind = Literal["a", "b", "c"]
StudyFunction = Literal["linear", "polynomial", "coefficients"]


class Sweep(Section):
    cycle_epochs: values.ListedOrRange[Positive] = ()
    """Values for `swa.cycle_epochs`: a list, or `LOW..HIGH` with `sweep.search=optuna`."""
    peak_lr: values.ListedOrRange[Positive] = ()
    """The same for `swa.peak_lr`."""
    floor_lr: values.ListedOrRange[NonNegative] = ()
    """The same for `swa.floor_lr`."""
    shape: Listed[Shape] = ()
    """A list of values for `swa.shape`."""
    seed: Listed[values.Seed] = ()
    """The same for `seed`."""
    start: Listed[Share] = ()
    """The same for `swa.start`."""
    lr: Listed[Positive] = ()
    """The same for `train.lr`."""
    over: values.Axes = Field(default_factory=dict)
    """Values for [any setting](sweeps.md) of the training: a list, or `LOW..HIGH`."""
    methods: Listed[str] = ()
    """Which of `swa`, `ensemble_probs` and `ensemble_logits` compete. Unless told, all do."""
    search: Literal["grid", "optuna"] = "grid"
    """`grid`, or `optuna`, which a range under `sweep.over` implies."""
    trials: Annotated[int, Field(ge=1, le=1000)] = 12
    """Optuna's budget. It, like a grid, may have up to 1,000."""
    minutes: Annotated[Positive | None, Auto] = None
    """A budget of time, after which the sweep is finished with what it has."""
    stop_early: Annotated[bool | None, Auto] = None
    """Stops trunks that fall behind. Unless told, it is on with `sweep.over` and nine trials or more."""
    concurrency: Annotated[Count | None, Auto] = None
    """The most stages that train at once."""
    deadline_minutes: Annotated[Positive | None, Auto] = None
    """Interrupts the command after that time. The same command goes on."""

    @model_validator(mode="after")
    def _ranges_are_sampled(self) -> Self:
        if self.search == "grid" and any(isinstance(axis, values.Range) for _, axis in self):
            raise ValueError("a range such as 0.01..0.1 needs sweep.search=optuna; a grid takes lists")
        return self


class Study(Section):
    kinds: Annotated[Listed[StudyKind], Field(min_length=1)] = get_args(StudyKind)
    """The kinds of data in a [study](confidence.md#the-study)."""
    functions: Annotated[Listed[StudyFunction], Field(min_length=1)] = get_args(StudyFunction)
    """The functions that make its classes."""
    degrees: Annotated[Listed[Annotated[int, Field(ge=2, le=7)]], Field(min_length=1)] = (3, 4, 5, 6)
    """The numbers of inputs, from 2 to 7."""
    seeds: Annotated[int, Field(ge=1, le=100)] = 3
    """How many, counting up from `seed`."""
