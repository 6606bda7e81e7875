"""Where evaluation keeps what the networks made of each split, and how that is read again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from swacal_ray.config import fingerprint
from swacal_ray.store import Folder

if TYPE_CHECKING:
    from torch import Tensor

    from swacal_ray.calibration.fitted import Evaluated
    from swacal_ray.methods.spec import ModelSpec

SEEN = "seen"
"""A sample of the training split, of which only the features are kept."""


def outputs_file(branch: str, method: str, split: str) -> str:
    return f"branches/{branch}/predictions/{method}.{split}.parquet"


def features_file(branch: str, members: list[str], split: str) -> str:
    """A method of several networks has the features of its last."""
    return f"branches/{branch}/features/{fingerprint(members[-1])}.{split}.safetensors"


def read_outputs(root: Folder, branch: str, spec: ModelSpec, split: str, features: bool = False) -> Evaluated:
    from swacal_ray.calibration.fitted import Evaluated

    stored = Evaluated.from_table(root.read_table(outputs_file(branch, spec.method.partition("+")[0], split)))
    if not features:
        return stored
    values = read_features(root, branch, spec, split)["features"].double()
    return Evaluated(stored.outputs._replace(features=values), stored.plain)


def read_features(root: Folder, branch: str, spec: ModelSpec, split: str) -> dict[str, Tensor]:
    """The `features`, and for `SEEN` the `rows` of the training split that they belong to."""
    from swacal_ray.store.tensors import read_tensors

    return read_tensors(root, features_file(branch, spec.members, split))[0]
