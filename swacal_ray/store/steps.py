"""A folder with a file of tensors for each of some steps: snapshots, or checkpoints."""

from swacal_ray.errors import SwacalError
from swacal_ray.store.folder import Folder


def step_file(step: int) -> str:
    return f"step-{step:09d}.safetensors"


def steps_in(folder: Folder) -> list[int]:
    names = [name for name in folder.names() if name.startswith("step-") and name.endswith(".safetensors")]
    return [int(name.removeprefix("step-").removesuffix(".safetensors")) for name in names]


def check_snapshots(folder: Folder, expected: tuple[int, ...]) -> None:
    """Raise unless the stored snapshots are exactly those of the schedule."""
    if (stored := steps_in(folder)) != list(expected):
        raise SwacalError(
            f"{folder} holds snapshots of steps {stored}, but the schedule's are {list(expected)}. "
            "Remove any that do not belong, and train to the end of the schedule."
        )
