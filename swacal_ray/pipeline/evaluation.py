"""Runs a method over the held-out data, and stores its predictions with their calibrations.

Every member sees each split once, and only one is in memory at a time.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor

from swacal_ray.data.corruptions import CORRUPTED, VARIANTS
from swacal_ray.errors import DivergedError
from swacal_ray.methods.calibration import MOST_LOG_ODDS, Calibration
from swacal_ray.methods.confidence import Answers, fit_separate
from swacal_ray.methods.dropout import sample_dropout
from swacal_ray.methods.ensembles import Combine, Ensemble
from swacal_ray.methods.selection import Candidate, candidates
from swacal_ray.metrics.predictions import Predictions
from swacal_ray.metrics.shift import corruption_table
from swacal_ray.pipeline.corrupted import Corrupted
from swacal_ray.pipeline.events import Emit, Status
from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.store.folder import Folder, Json
from swacal_ray.store.tensors import Weights, read_tensors, write_tensors
from swacal_ray.training.batches import Batches
from swacal_ray.training.classifier import Architecture, Classifier
from swacal_ray.training.examples import Examples
from swacal_ray.training.inference import evaluating, outputs
from swacal_ray.training.models import build
from swacal_ray.training.world import World

BySplit = dict[str, Tensor]


@dataclass(frozen=True)
class Evaluator:
    plan: Plan
    stage: Stage
    architecture: Architecture
    batches: Batches
    splits: dict[str, Examples]
    """All but `train`."""
    emit: Emit

    @property
    def world(self) -> World:
        return self.batches.world

    def classifier(self, weights: Weights | None = None, confidence: str | None = None) -> Classifier:
        architecture = replace(self.architecture, confidence=confidence or self.architecture.confidence)
        classifier = build(architecture).to(self.world.device)
        if weights:
            classifier.load(weights)
        return classifier

    def read(self, file: Folder) -> Weights:
        return self.world.on_first(lambda: read_tensors(*Folder.holding(file.url))[0])

    def write(self, name: str, classifier: Classifier) -> Folder:
        self.world.on_first(lambda: write_tensors(self.stage.files.home, name, classifier.weights()))
        return self.stage.files.home / name

    def network(self, method: str, file: Folder, dropout_samples: int = 0, **facts: object) -> list[Candidate]:
        """A method of one network, with its learned confidence if there is one. With samples, also `mc_dropout`."""
        self.emit(Status(f"Evaluating {method}"))
        classifier, own_file = self.classifier(self.read(file)), file
        if "holdout" in self.splits:
            classifier = self._with_separate_network(classifier)
            own_file = self.write(f"{method}-with-confidence.safetensors", classifier)

        def forward(pixels: Tensor) -> Tensor:
            logits, sampled, log_odds = sample_dropout(classifier, pixels, dropout_samples)
            learned = [] if log_odds is None else [log_odds.double()[:, None]]
            return torch.cat([sampled, logits.double().log_softmax(1), *learned], dim=1)

        results, classes = self._run(classifier, forward), self.architecture.classes
        kind = classifier.confidence.kind if classifier.confidence else None
        plain = {name: values[:, classes:] for name, values in results.items()}
        found = self._store(method, plain, [own_file], confidence=kind, **facts)
        # Not so without dropout, or with one that is never called.
        if (results["val"][:, :classes] - results["val"][:, classes : 2 * classes]).abs().max() > 1e-12:
            sampled = {name: values[:, :classes] for name, values in results.items()}
            found += self._store("mc_dropout", sampled, [file], dropout_samples=dropout_samples)
        return found

    def ensemble(self, ways: Mapping[str, Combine], members: list[Folder], **facts: object) -> list[Candidate]:
        """A method for each way to combine the same members."""
        classifier, ensembles = self.classifier(), {name: Ensemble() for name in self._predicted}
        for number, file in enumerate(members, start=1):
            self.emit(Status(f"Evaluating member {number} of {len(members)} of {next(iter(ways))}"))
            classifier.load(self.read(file))
            for name, logits in self._run(classifier, classifier).items():
                ensembles[name].add(logits)
        found = []
        for method, combine in ways.items():
            log_probs = {name: ensemble.log_probs(combine) for name, ensemble in ensembles.items()}
            found += self._store(method, log_probs, members, combine=combine, **facts)
        return found

    @property
    def _predicted(self) -> dict[str, Examples]:
        return {name: examples for name, examples in self.splits.items() if name != "holdout"}

    def _run(self, classifier: Classifier, forward: Callable[[Tensor], Tensor]) -> BySplit:
        with evaluating(classifier):
            return {name: outputs(forward, of, self.batches.size, self.world) for name, of in self._predicted.items()}

    def _with_separate_network(self, classifier: Classifier) -> Classifier:
        classes, settings = self.architecture.classes, self.plan.settings

        def forward(pixels: Tensor) -> Tensor:
            with classifier.tapped() as features:
                return torch.cat([classifier(pixels), features[0]], dim=1)

        def answers(examples: Examples) -> Answers:
            with evaluating(classifier):
                both = outputs(forward, examples, self.batches.size, self.world).cpu()
            return Answers(both[:, classes:], both[:, :classes], examples.labels.cpu())

        holdout, val = answers(self.splits["holdout"]), answers(self.splits["val"])
        fitted = self.world.on_first(lambda: fit_separate(holdout, val, settings.confidence.loss, settings.seed))
        judged = self.classifier(confidence="separate")
        judged.network.load_state_dict(classifier.network.state_dict())
        assert judged.confidence is not None
        judged.confidence.load_state_dict(fitted)
        return judged

    def _store(self, method: str, results: BySplit, members: list[Folder], **facts: object) -> list[Candidate]:
        """`results` are log-probabilities, and in one more column the log-odds of any learned confidence."""
        for name, values in results.items():
            if not values.isfinite().all():
                raise DivergedError(f"{method} predicts NaN on the {name} split. Lower swa.peak_lr or train.lr.")
        paths = [member.url.removeprefix(self.plan.run.root.url + "/") for member in members]
        blueprint: Json = {"members": paths, "combine": "probs", "dropout_samples": 0}
        blueprint |= {"confidence": self.architecture.confidence} | facts
        passes, folder = len(members) * max(blueprint["dropout_samples"], 1), self.stage.files.predictions

        def store() -> list[Candidate]:
            predictions = {name: self._predictions(name, values.cpu()) for name, values in results.items()}
            found = candidates(method, self.stage.key, passes, predictions["val"], self.plan.class_bias)
            if corrupted := predictions.pop(CORRUPTED, None):  # too many to keep whole, so calibrated here
                for candidate in found:
                    table = corruption_table(candidate.calibration.apply(corrupted), VARIANTS)
                    folder.write_table(f"{candidate.name}.{CORRUPTED}.parquet", table)
            for name, of_split in predictions.items():
                folder.write_table(f"{method}.{name}.parquet", of_split.to_table())
            return _with_blueprints(found, blueprint)

        return self.world.on_first(store)

    def _predictions(self, name: str, values: Tensor) -> Predictions:
        classes, examples = self.architecture.classes, self.splits[name]
        split = examples.split if isinstance(examples, Corrupted) else self.plan.held_out[name]
        has_network = values.shape[1] > classes
        learned = values[:, -1].clamp(-MOST_LOG_ODDS, MOST_LOG_ODDS).sigmoid().numpy() if has_network else None
        return Predictions(split.ids, split.labels, values[:, :classes].numpy(), split.units, learned=learned)


def _with_blueprints(found: list[Candidate], blueprint: Json) -> list[Candidate]:
    """A confidence network goes along wherever it fits the answers; `learned` says whether it gives the confidence."""

    def own(calibration: Calibration) -> Json:
        platt = None if calibration.bias else found[-1].calibration.platt
        return blueprint | asdict(calibration) | {"platt": platt, "learned": calibration.platt is not None}

    return [replace(candidate, blueprint=own(candidate.calibration)) for candidate in found]
