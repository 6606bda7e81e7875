"""`ModelSpec` says all that a model is. Evaluation, `predict`, export and serving build from it with `build_model`."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from swacal_ray.data.framing import Framing
from swacal_ray.networks.architecture import Architecture
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json

SHARED = {"architecture", "framing", "classes", "decisions", "novelty", "unknown", "model_id"}
"""The fields that a run's report does not repeat for each method."""


class Stored(BaseModel):
    """A fitted calibrator or scorer."""

    part: str
    numbers: dict[str, Any] = {}
    file: str | None = None
    """With the rest of its state."""
    witness: tuple[int, list[float]] | None = None
    """If it is a user's: the width of the features that it takes, and what it gives for fixed inputs."""


class ModelSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    method: str
    """With any suffix, as in `swa+temperature`."""
    classes: list[str]
    framing: Framing
    architecture: Architecture
    members: list[str]
    """Files of weights. Paths start at `model/`, or at the run folder."""
    frozen: str | None = None
    """The file with whatever weights those lack."""
    combine: Literal["probs", "logits"] = "probs"
    dropout_samples: int = 0
    calibrator: Stored | None = None
    scorers: dict[str, Stored] = {}
    """By their columns in `predict`'s table."""
    confidence: str | None = None
    """The scorer that gives the confidence, if the softmax does not."""
    adaptations: list[Stored] = []
    """Corrections for other places, which follow the calibrator in this order."""
    novelty: Stored | None = None
    unknown: Json = {}
    """The `threshold` on the novelty, and the `share` of ordinary inputs that at most lie above it."""
    decisions: dict[str, Json] = {}
    model_id: str = ""
    """Once it is shipped or loaded."""

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def forward_passes(self) -> int:
        return len(self.members) * max(self.dropout_samples, 1)

    @property
    def fitted(self) -> list[Stored]:
        return [
            stored for stored in (self.calibrator, *self.scorers.values(), *self.adaptations, self.novelty) if stored
        ]


class Candidate(BaseModel):
    """A model that could be shipped, and how it did on the validation split."""

    spec: ModelSpec
    branch: str
    cv_nll: float
    facts: Json = {}
    """For its row in the report."""

    @property
    def name(self) -> str:
        return self.spec.method

    @property
    def method(self) -> str:
        return self.name.partition("+")[0]

    @property
    def suffix(self) -> str:
        return self.name.partition("+")[2]


def candidates_of(*calibrations: Stage) -> list[Candidate]:
    return [Candidate(**values) for stage in calibrations for values in (stage.record() or {})["candidates"]]
