"""A stored model, ready to predict. It needs neither Ray nor MLflow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from swacal_ray.data.images import decode
from swacal_ray.methods.dropout import sample_dropout
from swacal_ray.methods.ensembles import Ensemble
from swacal_ray.methods.temperature import with_temperature
from swacal_ray.metrics.predictions import Floats
from swacal_ray.store.folder import Folder
from swacal_ray.store.model import CARD
from swacal_ray.store.tensors import read_tensors
from swacal_ray.training.classifier import Architecture
from swacal_ray.training.inference import evaluating
from swacal_ray.training.models import build


class Predictor:
    def __init__(self, model: str | Path) -> None:
        """Load a run's `model/` folder."""
        folder = Folder.at(model)
        self._card = folder.read_json(CARD)
        self._architecture = Architecture(**self._card["architecture"])
        self._members = [build(self._architecture) for _ in self._card["members"]]
        for classifier, name in zip(self._members, self._card["members"], strict=True):
            classifier.load(read_tensors(folder, name)[0])
        self.classes: list[str] = self._card["classes"]

    def probabilities(self, files: Sequence[str | Path]) -> Floats:
        """(files, classes), calibrated. The files are one batch."""
        pixels = torch.from_numpy(
            np.stack([decode(Path(file).read_bytes(), self._architecture.size) for file in files])
        )
        samples, ensemble = self._card["dropout_samples"], Ensemble()
        for classifier in self._members:
            with evaluating(classifier):
                ensemble.add(sample_dropout(classifier, pixels, samples)[1] if samples else classifier(pixels))
        return np.exp(with_temperature(ensemble.log_probs(self._card["combine"]).numpy(), self._card["temperature"]))
