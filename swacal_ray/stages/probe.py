"""The stage that fits only the last layer of a pretrained network. Fine-tuning starts from it (Kumar et al. 2022)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from swacal_ray.config import START
from swacal_ray.events import Status
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json

if TYPE_CHECKING:
    from swacal_ray.stages.worker import Worker


class FitProbe(Stage):
    reads, has_own_folder = START, True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, "probe")

    def values(self) -> Json:
        return self.plan.sources

    @property
    def networks(self) -> list[str]:
        return [f"{self.path}/probe.safetensors"]

    def run(self, worker: Worker) -> Json:
        """The `penalty` is None for a network whose logits do not come from one linear layer. That stays as it is."""
        import torch

        from swacal_ray.swa.batchnorm import evaluating
        from swacal_ray.training.inference import outputs
        from swacal_ray.training.linear_head import fit_head

        plan, classifier, train, penalty = (
            self.plan,
            worker.initial(self.plan),
            worker.examples(self.plan, "train"),
            None,
        )
        worker.emit(Status("Fitting the probe"))
        if head := classifier.linear_head():
            with (
                evaluating(classifier),
                torch.autocast(worker.world.device.type, torch.bfloat16, enabled=worker.is_quick),
            ):
                seen = outputs(lambda pixels: classifier.outputs(pixels, True), train, plan.batch_size, worker.world)
            units, classes = plan.dataset.splits["train"].units[plan.train_rows], len(plan.dataset.classes)
            weight, bias, penalty = fit_head(seen["features"], train.labels, units, classes)
            head.load_state_dict({"weight": weight, "bias": bias})
        worker.write(self.networks[0], lambda: (classifier.weights(), {}))
        return {"penalty": penalty}
