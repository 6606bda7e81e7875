"""The settings of how methods are judged, and of what the shipped one decides."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from swacal_ray.config.values import Auto, Count, Listed, Location, Section, Share


class Eval(Section):
    bins: Annotated[int, Field(ge=1, le=1000)] = 15
    """The bins of confidence, for calibration errors and diagrams."""
    dropout_samples: Annotated[int, Field(ge=2)] = 20
    """The passes of `mc_dropout`."""
    max_forward_passes: Count = 1
    """The most that the selected method may cost."""
    choose_on: Annotated[int, Field(ge=0)] = 0
    """If `val` has fewer examples, [cross-fitting](fine-tuning.md#small-data) supplies the rest."""
    extra_methods: Listed[str] = ()
    """Of the [costly ones](costly-methods.md): `swag`, `deep_ensemble`, `distilled`. Or [your
    own](extending.md#a-method)."""
    calibrators: Listed[str] = ()
    """`matrix`, which a run with a probe and up to 50 classes has unasked, or [your own](extending.md#a-calibrator)."""
    scorers: Listed[str] = ()
    """Your own [scorers](extending.md#a-scorer), which compete with the softmax's confidence."""
    swag_samples: Annotated[int, Field(ge=2, le=100)] = 10
    """The networks that `swag` draws, up to 100."""
    seeds: Annotated[int, Field(ge=2, le=100)] = 3
    """The members of `deep_ensemble`, counting up from `seed`."""
    class_bias: Annotated[bool | None, Auto] = None
    """Adds `+bias`. Unless told, it is on for a checkpoint, and [for imbalanced data](methods.md) with enough `val`."""
    unknown_share: Annotated[Annotated[float, Field(gt=0, le=0.5)] | None, Auto] = None
    """The most of ordinary inputs that the model calls [unknown](after-shipping.md#unknown-inputs). Unless told, it is
    0.05."""
    shift_path: Annotated[Location | None, Auto] = None
    """A [second test set](costly-methods.md#shift), as class folders or a table."""
    corruptions: bool = False
    """Also test under noise, blur, compression and low contrast."""
    corrupted_size: Count = 2000
    """The most test examples that are corrupted."""
    slice_by: Listed[str] = ()
    """Columns of the manifest to report by, each with up to 100 values."""
    shown_inputs: Annotated[int, Field(ge=0, le=64)] = 8
    """Examples pictured in `inputs.png`, which no page or MLflow run holds. 0 for none. A run in S3 has that file only
    if you give another number than 8."""


class Decide(Section):
    max_error: Annotated[Share | None, Auto] = None
    """The model abstains so that errors stay under this rate."""
    coverage: Annotated[Share | None, Auto] = None
    """The model gives sets that hold the truth this often."""
    by_class: bool = False
    """That coverage holds for each class."""
    sensitivity: Annotated[Share | None, Auto] = None
    """The model flags at least this share of the positive classes."""
    positive: Annotated[str | tuple[str, ...] | None, Auto] = None
    """Those classes, as `a,b`. Unless told, it is the rarer of two, if the other is over twice as common."""
    min_confidence: Annotated[Annotated[float, Field(ge=0, le=1)] | None, Auto] = None
    """The model abstains below this confidence, with no guarantee."""

    @property
    def needs_calib(self) -> bool:
        return bool(self.max_error or self.coverage or self.sensitivity)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.max_error and self.min_confidence is not None:
            raise ValueError("max_error and min_confidence both set the threshold for answering, so give one")
        if self.by_class and not self.coverage:
            raise ValueError("by_class asks for sets that cover each class, so give a coverage too")
        if self.positive and not self.sensitivity:
            raise ValueError("positive names the class of a sensitivity, so give that too")
        return self
