"""What a method has to say for itself."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from swacal_ray.config import Settings
from swacal_ray.parts import Part
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json


class Method(Part):
    combine: ClassVar[Literal["probs", "logits"]] = "probs"
    """Which of the two it averages, if it has several networks."""
    samples_dropout: ClassVar[bool] = False

    def stages(self, plan: Plan, earlier: Sequence[Stage]) -> Sequence[Stage]:
        """The stages whose networks it predicts with. `earlier` are those that calibrate the methods before it."""
        raise NotImplementedError

    def is_wanted(self, plan: Plan) -> bool:
        """Whether one of ours runs without being named in `eval.extra_methods`."""
        return False

    def complete(self, settings: Settings) -> Settings:
        """If it is named: the settings with its own defaults filled in. It refuses those that it cannot work with."""
        return settings

    def seeds(self, settings: Settings) -> int:
        """How many seeds it needs. Each of them gets every other method too."""
        return 1

    def facts(self, stages: Sequence[Stage]) -> Json:
        """Plain values for its rows in the report, once its stages are done."""
        return {}
