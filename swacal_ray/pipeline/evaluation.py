"""Turns a trained branch into the predictions of each of its methods. Every member sees each split once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from swacal_ray.errors import DivergedError
from swacal_ray.methods.averaging import BATCHNORM_IMAGES, average
from swacal_ray.methods.dropout import sample_dropout
from swacal_ray.methods.ensembles import Combine, Ensemble
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.pipeline.events import Emit, Status
from swacal_ray.pipeline.plan import Plan, Stage
from swacal_ray.store.folder import Folder, Json
from swacal_ray.store.stage import AVERAGED, EVALUATION, FINAL, step_file
from swacal_ray.store.tensors import read_tensors, write_tensors
from swacal_ray.training.batches import Batches
from swacal_ray.training.batchnorm import refresh_batchnorm
from swacal_ray.training.classifier import Classifier
from swacal_ray.training.examples import Examples
from swacal_ray.training.inference import evaluating, outputs
from swacal_ray.training.models import active_dropouts

BySplit = dict[str, Tensor]
_NO_DROPOUT = "mc_dropout is left out: the network has no dropout layer to sample, so it would only repeat sgd."


@dataclass(frozen=True)
class Evaluator:
    plan: Plan
    classifier: Classifier
    batches: Batches
    splits: dict[str, Examples]
    """The held-out splits."""
    emit: Emit

    def evaluate(self, stage: Stage) -> None:
        """Store the predictions, and then how each method is made, which marks the branch as evaluated."""
        world = self.batches.world
        world.on_first(lambda: stage.files.home.remove(EVALUATION))
        methods = self._baseline(stage) if stage.kind == "sgd" else self._averaged(stage) | self._ensembles(stage)
        notes = [_NO_DROPOUT] if stage.kind == "sgd" and "mc_dropout" not in methods else []
        record = {"fingerprint": stage.evaluation, "methods": methods, "notes": notes}
        world.on_first(lambda: stage.files.home.write_json(EVALUATION, record))

    def _baseline(self, stage: Stage) -> Json:
        self.emit(Status("Evaluating sgd and mc_dropout"))
        samples = self.plan.settings.eval.dropout_samples if active_dropouts(self.classifier) else 1

        def with_and_without_dropout(pixels: Tensor) -> Tensor:
            logits, sampled = sample_dropout(self.classifier, pixels, samples)
            return torch.stack([logits.double().log_softmax(1), sampled], dim=1)

        self._load(stage.files.home, FINAL)
        both = self._run(with_and_without_dropout)
        members = [stage.files.home / FINAL]
        methods = self._store(stage, "sgd", {split: values[:, 0] for split, values in both.items()}, members)
        if both["val"].diff(dim=1).abs().max() > 1e-12:  # not so without dropout, or with one that is never called
            sampled = {split: values[:, 1] for split, values in both.items()}
            methods |= self._store(stage, "mc_dropout", sampled, members, dropout_samples=samples)
        return methods

    def _averaged(self, stage: Stage) -> Json:
        self.emit(Status("Averaging the snapshots"))
        files, steps, world = stage.files, stage.schedule.snapshot_steps, self.batches.world
        world.on_first(lambda: files.check_snapshots(steps))
        snapshots = (read_tensors(files.snapshots, step_file(step))[0] for step in steps)
        self.classifier.load(world.on_first(lambda: average(snapshots)))
        refresh_batchnorm(self.classifier, self.batches.sample(BATCHNORM_IMAGES), world)
        world.on_first(lambda: write_tensors(files.home, AVERAGED, self.classifier.weights()))
        log_probs = self._run(lambda pixels: self.classifier(pixels).double().log_softmax(1))
        return self._store(stage, "swa", log_probs, [files.home / AVERAGED])

    def _ensembles(self, stage: Stage) -> Json:
        names = [step_file(step) for step in stage.schedule.snapshot_steps]
        ensembles = {split: Ensemble() for split in self.splits}
        for number, name in enumerate(names, start=1):
            self.emit(Status(f"Evaluating snapshot {number} of {len(names)}"))
            self._load(stage.files.snapshots, name)
            for split, logits in self._run(self.classifier).items():
                ensembles[split].add(logits)
        methods: Json = {}
        members = [stage.files.snapshots / name for name in names]
        ways: tuple[Combine, ...] = "probs", "logits"
        for combine in ways:
            log_probs = {split: ensemble.log_probs(combine) for split, ensemble in ensembles.items()}
            methods |= self._store(stage, f"ensemble_{combine}", log_probs, members, combine)
        return methods

    def _load(self, folder: Folder, name: str) -> None:
        self.classifier.load(self.batches.world.on_first(lambda: read_tensors(folder, name)[0]))

    def _run(self, forward: Callable[[Tensor], Tensor]) -> BySplit:
        size, world = self.batches.size, self.batches.world
        with evaluating(self.classifier):
            return {split: outputs(forward, examples, size, world) for split, examples in self.splits.items()}

    def _store(
        self,
        stage: Stage,
        method: str,
        log_probs: BySplit,
        members: list[Folder],
        combine: Combine = "probs",
        dropout_samples: int = 0,
    ) -> Json:
        for name, values in log_probs.items():
            if not values.isfinite().all():
                raise DivergedError(f"{method} predicts NaN on the {name} split. Lower swa.peak_lr or train.lr.")
            split = self.plan.dataset.splits[name]
            table = Predictions(split.ids, split.labels, values.cpu().numpy(), split.units).to_table()
            self.batches.world.on_first(partial(stage.files.predictions.write_table, f"{method}.{name}.parquet", table))
        paths = [member.url.removeprefix(self.plan.run.root.url + "/") for member in members]
        recipe = {"members": paths, "combine": combine, "dropout_samples": dropout_samples}
        return {method: recipe | {"forward_passes": len(members) * max(dropout_samples, 1)}}
