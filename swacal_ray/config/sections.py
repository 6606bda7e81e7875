"""The settings of each section, with their types, limits and defaults. `docs/settings.md` explains them."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from swacal_ray.config import values
from swacal_ray.config.values import Auto, Count, Fraction, Listed, Location, NonNegative, Positive, Section, Share

Shape = Literal["cyclic", "constant"]
StudyKind = Literal["a", "b", "c"]
StudyFunction = Literal["linear", "polynomial", "coefficients"]


class Data(Section):
    source: Annotated[str | None, Auto] = None
    path: Annotated[Location | None, Auto] = None
    manifest: Annotated[Location | None, Auto] = None
    cache: Annotated[Location | None, Auto] = None
    path_column: Annotated[str, Field(min_length=1)] = "path"
    image_column: Annotated[str | None, Auto] = None
    label_column: Annotated[str, Field(min_length=1)] = "label"
    split_column: Annotated[str | None, Auto] = None
    group_column: Annotated[str | None, Auto] = None
    size: Annotated[int, Field(ge=4, le=2048)] = 224
    resize: Annotated[Annotated[int, Field(le=4096)] | None, Auto] = None
    fit: Literal["stretch", "crop", "pad"] = "stretch"
    interpolation: Annotated[Literal["bicubic", "bilinear", "nearest", "lanczos"] | None, Auto] = None
    plain_decoding: Annotated[bool | None, Auto] = None
    window: Annotated[values.Window | None, Auto] = None
    mean: Annotated[values.Channels[Annotated[float, Field(ge=0, le=1)]] | None, Auto] = None
    std: Annotated[values.Channels[Annotated[float, Field(gt=0, le=1)]] | None, Auto] = None
    frames: Annotated[Annotated[int, Field(ge=1, le=1024)] | None, Auto] = None
    stream: bool = False
    skip_bad: bool = False
    find_copies: bool = True
    split_seed: values.Seed = 0
    exact_splits: Annotated[bool | None, Auto] = None
    val_fraction: Share = 0.1
    test_fraction: Share = 0.1
    calib_fraction: Annotated[Fraction | None, Auto] = None
    classes: Listed[str] = ()
    class_count: Annotated[Annotated[int, Field(ge=2)] | None, Auto] = None
    train_size: Annotated[Count | None, Auto] = None
    val_size: Annotated[Count | None, Auto] = None
    test_size: Annotated[Count | None, Auto] = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.resize is not None and self.resize < self.size:
            raise ValueError(f"resize={self.resize} is below size={self.size}, which is cut from its centre")
        if len(self.classes) == 1:
            raise ValueError("`classes` takes two or more names; for a number of classes, set data.class_count")
        return self


class Augment(Section):
    policy: str = "basic"
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.125
    flip: bool = False
    flip_vertical: bool = False
    patches: Annotated[float, Field(gt=0, le=1)] = 1


class Model(Section):
    name: str = "resnet18"
    pretrained: Annotated[bool | str | None, Field(union_mode="left_to_right"), Auto] = None
    checkpoint: Annotated[Location | None, Auto] = None
    transform_input: Annotated[bool | None, Auto] = None
    dropout: Fraction = 0.2
    freeze: Annotated[float, Field(ge=0, le=1)] = 0

    @property
    def from_library(self) -> bool:
        return self.name not in ("small_cnn", "small_cnn3d", "quick_cnn", "quick_cnn3d") and ":" not in self.name

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if self.checkpoint and self.pretrained:
            raise ValueError("a checkpoint brings its own weights, so leave model.pretrained out")
        if self.pretrained is True and not self.from_library:
            raise ValueError(f"{self.name} has no published weights: set model.pretrained to false, or to a file")
        return self


class Train(Section):
    optimizer: str = "sgd"
    epochs: Count = 20
    minutes: Annotated[Annotated[float, Field(gt=0, le=10**6)] | None, Auto] = None
    epoch_steps: Annotated[Count | None, Auto] = None
    batch_size: Annotated[int, Field(ge=2)] = 64
    lr: Annotated[Positive | None, Auto] = None
    momentum: Share = 0.9
    weight_decay: NonNegative = 5e-4
    label_smoothing: Fraction = 0
    warmup: Fraction = 0.05
    decay: Literal["cosine", "linear", "step"] = "cosine"
    decay_epochs: Count = 7
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1
    probe: bool = False
    soup: Listed[NonNegative] = ()
    baseline: bool = True
    precision: Literal["auto", "fast", "float32", "bfloat16", "float16"] = "auto"
    compile: Annotated[bool | None, Auto] = None
    checkpoint_minutes: Positive = 5

    @model_validator(mode="after")
    def _has_a_rate(self) -> Self:
        if self.lr is None and self.optimizer != Train.model_fields["optimizer"].default:
            raise ValueError("a rate belongs to its optimizer, so give train.lr with train.optimizer")
        return self

    @model_validator(mode="after")
    def _has_its_ingredients(self) -> Self:
        if self.soup == (0,):
            raise ValueError("a soup needs a rate above 0")
        return self


class Swa(Section):
    start: Share = 0.75
    shape: Shape = "cyclic"
    cycle_epochs: Annotated[Annotated[float, Field(ge=1e-6)] | None, Auto] = None
    peak_lr: Annotated[Positive | None, Auto] = None
    floor_lr: Annotated[NonNegative | None, Auto] = None


class Sweep(Section):
    cycle_epochs: values.ListedOrRange[Positive] = ()
    peak_lr: values.ListedOrRange[Positive] = ()
    floor_lr: values.ListedOrRange[NonNegative] = ()
    shape: Listed[Shape] = ()
    seed: Listed[values.Seed] = ()
    start: Listed[Share] = ()
    lr: Listed[Positive] = ()
    methods: Listed[str] = ()
    search: Literal["grid", "optuna"] = "grid"
    trials: Annotated[int, Field(ge=1, le=1000)] = 12
    concurrency: Annotated[Count | None, Auto] = None
    deadline_minutes: Annotated[Positive | None, Auto] = None

    @model_validator(mode="after")
    def _ranges_are_sampled(self) -> Self:
        if self.search == "grid" and any(isinstance(axis, values.Range) for _, axis in self):
            raise ValueError("a range such as 0.01..0.1 needs sweep.search=optuna; a grid takes lists")
        return self


class Confidence(Section):
    kind: Literal["none", "separate", "joint", "head"] = "none"
    loss: Literal["log", "squared"] = "log"
    holdout: Annotated[Share | None, Auto] = None

    @property
    def in_network(self) -> str | None:
        """The kind, if it trains along with the classifier."""
        return self.kind if self.kind in ("joint", "head") else None


class Distill(Section):
    epochs: Annotated[Count | None, Auto] = None
    lr: Annotated[Positive | None, Auto] = None
    softness: Annotated[float, Field(ge=1, le=100)] = 2
    mixup: bool = True


class Study(Section):
    kinds: Annotated[Listed[StudyKind], Field(min_length=1)] = get_args(StudyKind)
    functions: Annotated[Listed[StudyFunction], Field(min_length=1)] = get_args(StudyFunction)
    degrees: Annotated[Listed[Annotated[int, Field(ge=2, le=7)]], Field(min_length=1)] = (3, 4, 5, 6)
    seeds: Annotated[int, Field(ge=1, le=100)] = 3


class Eval(Section):
    bins: Annotated[int, Field(ge=1, le=1000)] = 15
    dropout_samples: Annotated[int, Field(ge=2)] = 20
    max_forward_passes: Count = 1
    choose_on: Annotated[int, Field(ge=0)] = 0
    extra_methods: Listed[str] = ()
    calibrators: Listed[str] = ()
    scorers: Listed[str] = ()
    swag_samples: Annotated[int, Field(ge=2, le=100)] = 10
    seeds: Annotated[int, Field(ge=2, le=100)] = 3
    class_bias: Annotated[bool | None, Auto] = None
    unknown_share: Annotated[Annotated[float, Field(gt=0, le=0.5)] | None, Auto] = None
    shift_path: Annotated[Location | None, Auto] = None
    corruptions: bool = False
    corrupted_size: Count = 2000
    slice_by: Listed[str] = ()
    shown_inputs: Annotated[int, Field(ge=0, le=64)] = 8


class Decide(Section):
    max_error: Annotated[Share | None, Auto] = None
    coverage: Annotated[Share | None, Auto] = None
    by_class: bool = False
    sensitivity: Annotated[Share | None, Auto] = None
    positive: Annotated[str | None, Auto] = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.by_class and not self.coverage:
            raise ValueError("by_class asks for sets that cover each class, so give a coverage too")
        if self.positive and not self.sensitivity:
            raise ValueError("positive names the class of a sensitivity, so give that too")
        return self


class Cluster(Section):
    executor: Literal["auto", "ray", "local"] = "auto"
    address: Annotated[str | None, Auto] = None
    workers: Annotated[Count | None, Auto] = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    retries: Annotated[int, Field(ge=0)] = 5
    wait_minutes: Positive = 20


class Tracking(Section):
    uri: Annotated[str | None, Auto] = None
    experiment: Annotated[str, Field(min_length=1)] = "swacal"
