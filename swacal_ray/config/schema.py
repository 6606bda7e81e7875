"""All settings together: the values that follow from others, and the rules that span sections."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from swacal_ray.config.sections import (
    Augment,
    Cluster,
    Confidence,
    Data,
    Decide,
    Eval,
    Model,
    Study,
    Swa,
    Sweep,
    Tracking,
    Train,
)
from swacal_ray.config.values import (
    Auto,
    Location,
    Section,
    Seed,
    folder_name,
)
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
    name: Annotated[Annotated[str, Field(max_length=120), AfterValidator(folder_name)] | None, Auto] = None
    storage: Location = "runs"
    seed: Seed = 0
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    train: Train = Train()
    swa: Swa = Swa()
    sweep: Sweep = Sweep()
    confidence: Confidence = Confidence()
    study: Study = Study()
    eval: Eval = Eval()
    decide: Decide = Decide()
    cluster: Cluster = Cluster()
    tracking: Tracking = Tracking()

    @property
    def cache(self) -> str:
        return self.data.cache or f"{self.storage.rstrip('/')}/.cache"

    @property
    def pretrained(self) -> bool | str:
        return self.model.from_library if self.model.pretrained is None else self.model.pretrained

    @property
    def lr(self) -> float:
        return self.train.lr or (0.01 if self.pretrained else 0.1)

    @property
    def trunk_epochs(self) -> int:
        return round(self.swa.start * self.train.epochs)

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

    def resolved(self) -> dict[str, Any]:
        """The settings as nested plain values, with the derived ones filled in."""
        values = self.model_dump(mode="json")
        values["model"]["pretrained"] = self.pretrained
        values["train"]["lr"] = self.lr
        values["swa"].update(cycle_epochs=self.cycle_epochs, peak_lr=self.peak_lr, floor_lr=self.floor_lr)
        return values

    @model_validator(mode="after")
    def _feeds_every_worker(self) -> Self:
        check_share(self.train.batch_size, self.cluster.workers or 1)
        return self

    @model_validator(mode="after")
    def _has_a_tail(self) -> Self:
        if not self.trunk_epochs or not self.tail_epochs:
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
