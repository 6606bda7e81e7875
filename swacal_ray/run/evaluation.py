"""The stage that runs methods over the held-out data. Every network sees each split once, one network at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from swacal_ray.calibration.base import Fittable, Scorer
from swacal_ray.data.corruptions import CORRUPTED
from swacal_ray.errors import DivergedError
from swacal_ray.events import Status
from swacal_ray.methods import Method
from swacal_ray.methods.spec import ModelSpec
from swacal_ray.metrics import Predictions
from swacal_ray.run.outputs import SEEN, features_file, outputs_file
from swacal_ray.stages import format1
from swacal_ray.stages.plan import FOLD, Plan
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Trunk
from swacal_ray.store import Json
from swacal_ray.user_code import code_digests

if TYPE_CHECKING:
    from torch import Tensor

    from swacal_ray.calibration.base import Outputs
    from swacal_ray.networks.passes import Ensemble, Pass
    from swacal_ray.stages.worker import Worker
    from swacal_ray.training.examples import Examples


_SEEN, _SEEN_OF_CLASS, _MOST_SEEN = 5000, 20, 100_000


class Evaluate(Stage):
    reads = ("evaluation",)

    def __init__(self, plan: Plan, methods: list[Method], parents: Sequence[Stage], fitted: Sequence[Fittable]) -> None:
        """The `methods` share the networks of the `parents`. What will be `fitted` may need more than logits."""
        super().__init__(plan, methods[0].name, parents)
        self.methods, self.has_own_folder = methods, len(parents) > 1
        self.code |= code_digests(*(method.reference() for method in methods))
        fitted = fitted if len(self.networks) == 1 else []
        self.needs_features = any(part.needs_features for part in fitted)
        self.samples = plan.settings.eval.dropout_samples * any(method.samples_dropout for method in methods)
        learned_from = [part.learns_from for part in fitted if isinstance(part, Scorer)]
        self.splits = [*dict.fromkeys([*plan.held_out, *learned_from]), *[CORRUPTED] * plan.settings.eval.corruptions]
        self.splits = self.splits if plan.fold is None else list(plan.held_out)
        self.checks_labels = False
        """Whether it keeps the features of the whole training split, and not just of a sample."""

    def values(self) -> Json:
        values: Json = {"methods": [(method.name, method.combine, method.samples_dropout) for method in self.methods]}
        shift, leaked = self.plan.shift and self.plan.shift.fingerprint, self.plan.dataset.leaked
        values |= {"leaked": leaked} if leaked else {}
        return values | {
            "splits": self.splits,
            "shift": shift,
            "features": self.needs_features,
            "samples": self.samples,
        }

    @property
    def record_file(self) -> str:
        return f"evaluation-{self.kind}.json"

    @property
    def networks(self) -> list[str]:
        return [file for parent in self.parents for file in parent.networks]

    def outputs(self, record: Json) -> list[str]:
        files = [outputs_file(self.branch, method, split) for method in record["methods"] for split in self.splits]
        featured = self._featured if record.get("format") != 1 else []
        return files + [features_file(self.branch, self.networks, split) for split in featured]

    @property
    def seen(self) -> int:
        """How many training examples it keeps the features of."""
        enough = _MOST_SEEN if self.checks_labels else max(_SEEN, _SEEN_OF_CLASS * len(self.plan.dataset.classes))
        return min(enough, len(self.plan.train_rows)) if self.plan.fold is None else 0

    @property
    def _featured(self) -> list[str]:
        splits = [split for split in self.splits if split not in (CORRUPTED, FOLD) or self.needs_features]
        return splits + [SEEN] * bool(self.seen)

    def format_1_record(self) -> Json | None:
        stored = format1.evaluation(self.plan, self.home)
        needs_more = self.needs_features or self.plan.settings.eval.unknown_share or CORRUPTED in self.splits
        if not stored or not stored["is_current"] or needs_more or self.plan.dataset.leaked:
            return None  # it kept neither features nor whole outputs for corrupted examples
        return stored | {"methods": [method.name for method in self.methods if method.name in stored["methods"]]}

    def spec(self, method: Method) -> ModelSpec:
        return ModelSpec(
            method=method.name,
            classes=self.plan.dataset.classes,
            framing=self.plan.dataset.pack.codec.framing,
            architecture=Trunk(self.plan).architecture(),
            members=self.networks,
            frozen=Trunk(self.plan).initial if self.plan.settings.model.freeze else None,
            combine=method.combine,
            dropout_samples=self.samples * method.samples_dropout,
        )

    def run(self, worker: Worker) -> Json:
        from swacal_ray.methods.model import combined
        from swacal_ray.networks.passes import Ensemble

        specs, ensembles = [self.spec(method) for method in self.methods], {name: Ensemble() for name in self.splits}
        for number, file in enumerate(self.networks, start=1):
            member = f"member {number} of {len(self.networks)} of " if len(self.networks) > 1 else ""
            worker.emit(Status(f"Evaluating {member}{self.kind}"))
            self._add_passes(specs[0].but(members=[file], dropout_samples=self.samples), ensembles, worker)

        def is_new(spec: ModelSpec) -> bool:  # not so without dropout, or with one that is never called
            plain = combined(spec.but(dropout_samples=0), first := ensembles[self.splits[0]]).logits
            return not spec.dropout_samples or not plain.allclose(combined(spec, first).logits, 0, 1e-12)

        made = list(filter(is_new, specs))
        for spec, split in ((spec, split) for spec in made for split in self.splits):
            worker.on_first(partial(self._store, spec.method, split, combined(spec, ensembles[split]), worker))
        return {"methods": [spec.method for spec in made]}

    def _add_passes(self, spec: ModelSpec, ensembles: dict[str, Ensemble], worker: Worker) -> None:
        import torch

        from swacal_ray.methods.model import build_model
        from swacal_ray.swa.batchnorm import evaluating
        from swacal_ray.swa.weights import cpu_copy
        from swacal_ray.training.examples import thinned
        from swacal_ray.training.inference import outputs

        model = build_model(spec, worker.read, partial(worker.initial, self.plan) if spec.frozen else None)
        model = model.to(worker.world.device)
        featured = self._featured if spec.members == self.networks[-1:] else []

        def passes(split: str, examples: Examples) -> Pass:
            model.needs_features = split in featured
            return outputs(lambda pixels: model.passes(pixels)[0], examples, self.plan.batch_size, worker.world)

        def keep(split: str, **tensors: Tensor) -> None:
            worker.write(features_file(self.branch, self.networks, split), lambda: (cpu_copy(tensors), {}))

        with evaluating(model):
            for split, ensemble in ensembles.items():
                ensemble.add(made := passes(split, worker.examples(self.plan, split)))
                if split in featured:
                    keep(split, features=made.pop("features"))
            if SEEN in featured:
                model.spec, sample = spec.but(dropout_samples=0), thinned(worker.splits["train"], self.seen)
                keep(SEEN, features=passes(SEEN, sample)["features"], rows=torch.from_numpy(sample.rows))

    def _store(self, method: str, name: str, outputs: Outputs, worker: Worker) -> None:
        from swacal_ray.calibration.fitted import Evaluated

        outputs = outputs.map(lambda values: values.cpu())
        if not all(values is None or values.isfinite().all() for values in outputs):
            raise DivergedError(f"{method} predicts NaN on the {name} split. Lower swa.peak_lr or train.lr.")
        split = self.plan.splits.get(name) or worker.splits[name].split  # type: ignore[attr-defined]
        plain = Predictions(split.ids, split.labels, outputs.logits.numpy(), split.units)
        self.plan.run.root.write_table(outputs_file(self.branch, method, name), Evaluated(outputs, plain).to_table())
