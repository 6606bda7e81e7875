"""The files of one stage of training: the trunk, or a branch."""

from dataclasses import dataclass

from swacal_ray.errors import SwacalError
from swacal_ray.store.folder import Folder, Json

TRAINING = "training.json"  # written last by training, so it marks the stage as trained
EVALUATION = "evaluation.json"  # likewise for a branch's predictions
ARCHITECTURE = "architecture.json"  # written after the initial weights, so it marks both as stored
FAILURE = "failure.json"  # a sweep's note that the stage diverged, so that it is not tried again
INITIAL = "initial.safetensors"
STATE = "state.safetensors"
FINAL = "final.safetensors"
AVERAGED = "averaged.safetensors"


def step_file(step: int) -> str:
    return f"step-{step:09d}.safetensors"


def steps_in(folder: Folder) -> list[int]:
    names = [name for name in folder.names() if name.startswith("step-") and name.endswith(".safetensors")]
    return [int(name.removeprefix("step-").removesuffix(".safetensors")) for name in names]


@dataclass(frozen=True)
class StageFiles:
    home: Folder
    snapshots: Folder
    checkpoints: Folder

    @property
    def predictions(self) -> Folder:
        return self.home / "predictions"

    def architecture(self) -> Json:
        return self.home.read_json(ARCHITECTURE)["architecture"]

    def training(self) -> Json:
        return self.home.read_json(TRAINING)

    def evaluation(self) -> Json:
        return self.home.read_json(EVALUATION)

    def check_snapshots(self, expected: tuple[int, ...]) -> None:
        """Raise unless the stored snapshots are exactly those of the schedule."""
        stored = steps_in(self.snapshots)
        if stored != list(expected):
            raise SwacalError(
                f"{self.snapshots} holds snapshots of steps {stored}, but the schedule's are {list(expected)}. "
                "Remove any that do not belong, and run the command again."
            )
