"""Writes `model/`: the selected method with all that it needs, and the decisions that the settings ask for."""

from collections.abc import Mapping

from swacal_ray.calibration.decisions import certify, with_outcomes
from swacal_ray.calibration.guarantees import Evidence
from swacal_ray.methods.spec import CARD, ModelSpec
from swacal_ray.metrics import Predictions
from swacal_ray.stages.plan import Plan
from swacal_ray.store import Json


def ship(plan: Plan, spec: ModelSpec, predictions: Mapping[str, Predictions]) -> tuple[Json, list[str]]:
    """Returns the decisions with how they fare on the test split, and why any that was asked for is missing."""
    evidence = {split: Evidence.of(predictions.get(split)) for split in ("calib", "val")}
    rules, refusals = certify(plan.settings.decide, evidence["calib"], evidence["val"], spec.classes)
    shipped = spec.model_copy(update={"decisions": with_outcomes(rules, predictions["test"], spec.classes)}, deep=True)
    folder = plan.run.model

    def copied(source: str, name: str) -> str:
        folder.write(name, plan.run.root.read(source))
        return name

    folder.remove(CARD)  # it goes first and comes back last, so that no reader finds it beside other weights
    folder.remove("")
    shipped.members[:] = [copied(file, f"weights-{number}.safetensors") for number, file in enumerate(spec.members)]
    for stored in shipped.fitted:
        stored.file = stored.file and copied(stored.file, stored.file.rpartition("/")[2])
    for split, of_split in evidence.items():  # from which any decision can be certified later
        folder.write_table(f"evidence-{split}.parquet", of_split.to_table())
    folder.write_json(CARD, shipped.model_dump(mode="json"))
    return shipped.decisions, refusals
