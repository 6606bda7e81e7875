"""The settings of what a network is given."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from swacal_ray.config import values
from swacal_ray.config.values import Auto, Count, Fraction, Listed, Location, Section, Share


class Data(Section):
    source: Annotated[str | None, Auto] = None
    """The layout: `folders`, `table`, `parquet`, `webdataset`, `archive`, `jester`, `metadata`, `digits` or [your
    own](extending.md#a-source). Auto takes the one that fits."""
    path: Annotated[Location | None, Auto] = None
    """The [data](data.md), on a disk or in object storage. Its content counts, and not its place."""
    manifest: Annotated[Location | None, Auto] = None
    """A CSV, Parquet or JSON Lines table of files and labels."""
    cache: Annotated[Location | None, Auto] = None
    """Where packed data is kept. Unless told, that is `.cache` in `storage`."""
    path_column: Annotated[str, Field(min_length=1)] = "path"
    """The table's column of files."""
    image_column: Annotated[str | None, Auto] = None
    """The column of a [Parquet file](data.md#parquet-webdataset-and-archives) that holds the pictures. Auto is `image`,
    or the only one of bytes."""
    label_column: Annotated[str, Field(min_length=1)] = "label"
    """The table's column of labels."""
    split_column: Annotated[str | None, Auto] = None
    """The table's column of splits, or `none`. Unless told, it is any that [holds splits](data.md#manifests)."""
    group_column: Annotated[str | None, Auto] = None
    """The table's column of groups, or `folder`, or `none`. Unless told, those that [the data
    shows](data.md#groups)."""
    size: Annotated[int, Field(ge=4, le=2048)] = 224
    """The side of the square input, in pixels."""
    resize: Annotated[Annotated[int, Field(le=4096)] | None, Auto] = None
    """Resize to this, and then cut `data.size` from the centre. Unless told, it is `data.size`."""
    fit: Literal["stretch", "crop", "pad"] = "stretch"
    """Which side gets that length: `stretch` both, `crop` the shorter, `pad` the longer."""
    interpolation: Annotated[Literal["bicubic", "bilinear", "nearest", "lanczos"] | None, Auto] = None
    """`bicubic`, or `bilinear` for a checkpoint. Also `nearest` or `lanczos`."""
    plain_decoding: Annotated[bool | None, Auto] = None
    """Ignore EXIF and transparency, and decode JPEGs at full size. On for a checkpoint."""
    window: Annotated[values.Window | None, Auto] = None
    """`LOW,HIGH`: the stored values that become black and white."""
    mean: Annotated[values.Channels[Annotated[float, Field(ge=0, le=1)]] | None, Auto] = None
    """For normalising pixels from 0 to 1: one number, or three. Unless told, it is the network's own."""
    std: Annotated[values.Channels[Annotated[float, Field(gt=0, le=1)]] | None, Auto] = None
    """The standard deviation that goes with `data.mean`."""
    frames: Annotated[Annotated[int, Field(ge=1, le=1024)] | None, Auto] = None
    """Frames taken from each [clip](video.md). Unset for images."""
    stream: bool = False
    """Stream images even if they fit in memory."""
    skip_bad: bool = False
    """Leave out examples that cannot be used, and count them in the report."""
    find_copies: bool = True
    """Keep [near copies](data.md#copies) in one split, and leave out held-out examples that another split gives
    away."""
    split_seed: values.Seed = 0
    """Decides every cut and subset."""
    exact_splits: Annotated[bool | None, Auto] = None
    """Cut splits of exact, stratified sizes, for [data that will not grow](data.md#splits). Unless told, only for the
    demo's."""
    val_fraction: Share = 0.1
    """The share of the training data that becomes `val`, if there is no such split."""
    test_fraction: Share = 0.1
    """The same for `test`."""
    calib_fraction: Annotated[Fraction | None, Auto] = None
    """The same for `calib`, which may be 0. Unless told it is 0.03, and it [differs](calibrate.md#checkpoints) for a
    checkpoint."""
    classes: Listed[str] = ()
    """A closed set of classes, by name and in the order of the outputs. The others become the `open` split."""
    class_count: Annotated[Annotated[int, Field(ge=2)] | None, Auto] = None
    """A seeded closed set of this many, if none is named."""
    train_size: Annotated[Count | None, Auto] = None
    """Keeps a seeded, stratified subset of `train`, of at most this size."""
    val_size: Annotated[Count | None, Auto] = None
    """The same for `val`."""
    test_size: Annotated[Count | None, Auto] = None
    """The same for `test`, and for `open`."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.resize is not None and self.resize < self.size:
            raise ValueError(f"resize={self.resize} is below size={self.size}, which is cut from its centre")
        if len(self.classes) == 1:
            raise ValueError("`classes` takes two or more names; for a number of classes, set data.class_count")
        return self


class Augment(Section):
    policy: str = "basic"
    """`basic` only shifts and flips. Each of the others adds to that: `mixup` blends pairs of examples and their
    labels, `zoom` scales by up to 20% and turns by up to 7°, and `trivial`, `rand` and `augmix` are torchvision's
    TrivialAugment, RandAugment and AugMix. Or [your own](extending.md#an-augmentation)."""
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.125
    """The largest random shift, as a share of the side. Edges are mirrored."""
    flip: bool = False
    """Random mirror images. Off, since a mirror image can have another label."""
    flip_vertical: bool = False
    """Random images upside down."""
    patches: Annotated[float, Field(gt=0, le=1)] = 1
    """The share of its patches that an image keeps in each step, after a transformer's frozen blocks."""
