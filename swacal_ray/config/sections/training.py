"""The settings of the network and its training."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from swacal_ray.config.values import Auto, Count, Fraction, Listed, Location, NonNegative, Positive, Section, Share

Shape = Literal["cyclic", "constant"]


class Model(Section):
    name: str = "resnet18"
    """The [network](settings.md#networks)."""
    pretrained: Annotated[bool | str | None, Field(union_mode="left_to_right"), Auto] = None
    """`true`, `false` or a file. Auto is `true` for timm and torchvision."""
    checkpoint: Annotated[Location | None, Auto] = None
    """A [trained model](calibrate.md), which stands in for the trunk and the baseline."""
    transform_input: Annotated[bool | None, Auto] = None
    """Whether a checkpoint of torchvision's GoogLeNet or Inception was built with that option. It must be given with
    `data.mean` or `data.std`."""
    dropout: Fraction = 0.2
    """Put before the last layer of a library network that has none."""
    freeze: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of the network's blocks that do not train, from the first on."""

    @property
    def from_library(self) -> bool:
        is_users = ":" in self.name and not self.name.startswith(("hf-hub:", "hf_hub:"))
        return self.name not in ("small_cnn", "small_cnn3d", "quick_cnn", "mirror_cnn", "glimpse_cnn") and not is_users

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if self.checkpoint and self.pretrained:
            raise ValueError("a checkpoint brings its own weights, so leave model.pretrained out")
        if self.pretrained is True and not self.from_library:
            raise ValueError(f"{self.name} has no published weights: set model.pretrained to false, or to a file")
        return self


class Train(Section):
    optimizer: str = "sgd"
    """Or `adamw`, `muon` or [your own](extending.md#an-optimizer). Those need a `train.lr`."""
    epochs: Count = 20
    """The epochs of the trunk and one branch together."""
    minutes: Annotated[Annotated[float, Field(gt=0, le=10**6)] | None, Auto] = None
    """A [budget of time](fine-tuning.md#a-budget-of-time) for the whole command."""
    epoch_steps: Annotated[Count | None, Auto] = None
    """The steps of an epoch. Auto is one pass through the data, or what `train.minutes` allows."""
    batch_size: Annotated[int, Field(ge=2)] = 64
    """The batch of all workers together. Each needs at least 2."""
    lr: Annotated[Positive | None, Auto] = None
    """The learning rate. Unless told it is 0.01 from pretrained weights or a checkpoint, and else 0.1."""
    momentum: Share = 0.9
    """The optimizer's momentum."""
    weight_decay: NonNegative = 5e-4
    """The optimizer's weight decay."""
    label_smoothing: Fraction = 0
    """The share of each label that is spread over all classes. Mixed labels are left as they are."""
    warmup: Fraction = 0.05
    """The share of all steps over which the rate rises."""
    decay: Literal["cosine", "linear", "step"] = "cosine"
    """Or `linear`, or `step`: a tenth every `train.decay_epochs`."""
    decay_epochs: Count = 7
    """The epochs between two drops of a `step` decay."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1
    """Each block's rate, as a share of the next one's."""
    probe: bool = False
    """First fit [only the last layer](fine-tuning.md), and start from that."""
    soup: Listed[NonNegative] = ()
    """Multiples of `train.lr`, at each of which a network is trained for the `soup`. 0 stands for the probe."""
    baseline: bool = True
    """`false` skips the baseline, and with it the comparison against `sgd`."""
    precision: Literal["auto", "fast", "float32", "bfloat16", "float16"] = "auto"
    """On GPUs `bfloat16`, or `float16` if any lacks it; on CPUs `float32`. `fast` also takes `bfloat16` on CPUs that
    have it."""
    compile: Annotated[bool | None, Auto] = None
    """`torch.compile`, on a GPU with CUDA graphs. Auto is on for GPU runs of 10,000 steps or more where gcc and
    Python's headers are installed, except with your own network, a `joint` or `head` network, or pooled BatchNorm."""
    checkpoint_minutes: Positive = 5
    """Between checkpoints inside a long epoch."""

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
    """The trunk's share of the epochs, rounded to whole ones."""
    shape: Shape = "cyclic"
    """`cyclic`, or `constant`."""
    cycle_epochs: Annotated[Annotated[float, Field(ge=1e-6)] | None, Auto] = None
    """May be a fraction. Auto gives four cycles, or as many as a small data set has steps for; fewer than two are
    refused."""
    peak_lr: Annotated[Positive | None, Auto] = None
    """The rate at which each cycle starts. Unless told, it is half of `train.lr`."""
    floor_lr: Annotated[NonNegative | None, Auto] = None
    """The rate at which each cycle ends. Unless told, it is a hundredth of the peak."""


class Confidence(Section):
    kind: Literal["none", "separate", "joint", "head"] = "none"
    """A [learned confidence](confidence.md): `separate`, `joint` or `head`."""
    loss: Literal["log", "squared"] = "log"
    """`log`, or `squared`."""
    holdout: Annotated[Share | None, Auto] = None
    """The share of the training data that `separate` learns from. Unless told, it is 0.1."""

    @property
    def in_network(self) -> str | None:
        """The kind, if it trains along with the classifier."""
        return self.kind if self.kind in ("joint", "head") else None


class Distill(Section):
    epochs: Annotated[Count | None, Auto] = None
    """The epochs of [`distilled`](costly-methods.md). Unless told, they are as many as the tail's."""
    lr: Annotated[Positive | None, Auto] = None
    """Half of `train.lr`, falling to 0 along a cosine."""
    softness: Annotated[float, Field(ge=1, le=100)] = 2
    """Divides the logits of teacher and student."""
    mixup: bool = True
    """Teach on blends of two examples."""
