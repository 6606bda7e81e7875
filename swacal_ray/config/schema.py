"""All settings together: the values that follow from others, and the rules that span sections."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from swacal_ray.config import sections
from swacal_ray.config.values import Auto, Location, Section, Seed, folder_name
from swacal_ray.errors import InputError

DEFAULT_CYCLES = 4


def check_share(batch_size: int, workers: int) -> None:
    if batch_size // workers < 2:
        raise InputError(
            f"A batch of {batch_size} leaves some of {workers} workers fewer than two images, and BatchNorm cannot "
            "train on one. Raise train.batch_size, which is global, or lower cluster.workers."
        )


class Settings(Section):
    """`None` stands for `auto`: a value that follows from other settings (see `resolved`) or from the machine."""

    recipe: Annotated[str, AfterValidator(folder_name)] = "images"
    """The first part of an automatic name. It is the name of the recipe's file."""
    name: Annotated[Annotated[str, Field(max_length=120), AfterValidator(folder_name)] | None, Auto] = None
    """The run's folder. Unless told, it is the recipe with a fingerprint of the data and the trunk."""
    storage: Location = "runs"
    """Where the runs lie: a folder, or [an address](data.md#other-places) such as `s3://bucket/prefix`."""
    replace: bool = False
    """Lets `train` replace a [sweep's results](sweeps.md#after-a-sweep), or train a pruned run again."""
    seed: Seed = 0
    """Decides the first weights, the order, the augmentation and dropout, and never the splits."""
    data: sections.Data = sections.Data()
    augment: sections.Augment = sections.Augment()
    model: sections.Model = sections.Model()
    train: sections.Train = sections.Train()
    swa: sections.Swa = sections.Swa()
    sweep: sections.Sweep = sections.Sweep()
    confidence: sections.Confidence = sections.Confidence()
    distill: sections.Distill = sections.Distill()
    study: sections.Study = sections.Study()
    eval: sections.Eval = sections.Eval()
    decide: sections.Decide = sections.Decide()
    cluster: sections.Cluster = sections.Cluster()
    tracking: sections.Tracking = sections.Tracking()

    @property
    def cache(self) -> str:
        return self.data.cache or f"{self.storage.rstrip('/')}/.cache"

    @property
    def pretrained(self) -> bool | str:
        usual = self.model.from_library and not self.model.checkpoint
        return usual if self.model.pretrained is None else self.model.pretrained

    @property
    def lr(self) -> float:
        return self.train.lr or (0.01 if self.pretrained or self.model.checkpoint else 0.1)

    @property
    def trunk_epochs(self) -> int:
        """With a checkpoint, the epochs that it stands in for. Its tail never costs more than its share."""
        epochs = self.swa.start * self.train.epochs
        return min(math.ceil(epochs - 1e-9), self.train.epochs - 1) if self.model.checkpoint else round(epochs)

    @property
    def tail_epochs(self) -> int:
        return self.train.epochs - self.trunk_epochs

    @property
    def cycle_epochs(self) -> float:
        return self.swa.cycle_epochs or self.tail_epochs / DEFAULT_CYCLES

    @property
    def cycles(self) -> int:
        return round(self.tail_epochs / self.cycle_epochs)

    @property
    def peak_lr(self) -> float:
        return self.swa.peak_lr or self.lr / 2

    @property
    def floor_lr(self) -> float:
        return self.peak_lr / 100 if self.swa.floor_lr is None else self.swa.floor_lr

    @property
    def calib_fraction(self) -> float:
        """With a checkpoint this comes out of the validation data, so none is taken unless a decision needs it."""
        if self.data.calib_fraction is not None:
            return self.data.calib_fraction
        return 0.03 if not self.model.checkpoint else 0.5 if self.decide.needs_calib else 0.0

    @property
    def holdout_fraction(self) -> float:
        if self.confidence.kind != "separate":
            return 0
        return self.confidence.holdout or (0.25 if self.model.checkpoint else 0.1)

    @property
    def exact_splits(self) -> bool:
        """Unless told, for the one data set that is known never to grow."""
        return self.data.path == "builtin:digits" if self.data.exact_splits is None else self.data.exact_splits

    @property
    def interpolation(self) -> str:
        return self.data.interpolation or ("bilinear" if self.model.checkpoint else "bicubic")

    @property
    def plain_decoding(self) -> bool:
        return bool(self.model.checkpoint) if self.data.plain_decoding is None else self.data.plain_decoding

    def resolved(self) -> dict[str, Any]:
        """The settings as nested plain values, with the derived ones filled in."""
        values = self.model_dump(mode="json")
        values["model"]["pretrained"] = self.pretrained
        values["data"].update(
            {name: getattr(self, name) for name in ("calib_fraction", "interpolation", "plain_decoding")}
        )
        values["train"]["lr"] = self.lr
        values["confidence"]["holdout"] = self.holdout_fraction or None
        values["swa"].update(cycle_epochs=self.cycle_epochs, peak_lr=self.peak_lr, floor_lr=self.floor_lr)
        return values

    @model_validator(mode="after")
    def _feeds_every_worker(self) -> Self:
        check_share(self.train.batch_size, self.cluster.most or 1)
        return self

    @model_validator(mode="after")
    def _leaves_data(self) -> Self:
        cut = self.calib_fraction + self.holdout_fraction
        if self.model.checkpoint and cut >= 1:
            raise ValueError("data.calib_fraction and confidence.holdout leave nothing to validate on.")
        if not self.model.checkpoint and cut + self.data.val_fraction + self.data.test_fraction >= 1:
            raise ValueError("The data.…_fraction settings and confidence.holdout leave nothing to train on.")
        return self

    @model_validator(mode="after")
    def _suits_a_checkpoint(self) -> Self:
        if self.model.checkpoint and self.confidence.in_network:
            raise ValueError("A checkpoint was trained without a confidence network, so use confidence.kind=separate.")
        if self.model.checkpoint and (self.train.probe or self.train.soup):
            raise ValueError(
                "A checkpoint has its last layer, and trains only a tail. Leave out train.probe and .soup."
            )
        if self.model.checkpoint and not self.train.baseline:
            raise ValueError("A checkpoint is its own baseline, at no cost. Leave train.baseline out.")
        return self

    @model_validator(mode="after")
    def _may_mirror(self) -> Self:
        if self.model.name == "mirror_cnn" and not self.augment.flip:
            raise ValueError(
                "mirror_cnn gives a mirror image the same label. Give augment.flip=true, or take quick_cnn."
            )
        return self

    @model_validator(mode="after")
    def _has_a_tail(self) -> Self:
        if not (self.trunk_epochs or self.model.checkpoint) or not self.tail_epochs:
            part = "the tail" if self.trunk_epochs else "the trunk"
            raise ValueError(
                f"swa.start={self.swa.start:g} of train.epochs={self.train.epochs} leaves no epoch for {part}. "
                "Train for more epochs, or move swa.start."
            )
        if self.cycles < 2:
            raise ValueError(
                f"swa.cycle_epochs={self.cycle_epochs:g} gives fewer than two snapshots in a tail of "
                f"{self.tail_epochs} epoch(s). Use {self.tail_epochs / 2:g} or less, or train for more epochs."
            )
        if self.swa.shape == "cyclic" and self.floor_lr >= self.peak_lr:
            raise ValueError(f"swa.floor_lr={self.floor_lr:g} must be below swa.peak_lr={self.peak_lr:g}.")
        return self
