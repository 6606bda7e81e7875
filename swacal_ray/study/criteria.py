"""What the study compares, and by what."""

from typing import NamedTuple

MODELS = ("none", "separate", "joint", "head")
"""The article's M, M+C, MC and M'."""


class Criterion(NamedTuple):
    title: str
    ideal: float | None = None
    """What a model that knew the rule behind the data would score."""
    ideal_with_noise: float | None = None

    def ideal_on(self, kind: str) -> float | None:
        return self.ideal_with_noise if kind == "c" else self.ideal


# With noise, that model is sure and right on two thirds of the inputs. On the rest it says 2/3, and is right as often.
# Criterion 4 takes the part of that rest that it needs, as any real model's confidences break the tie.
CRITERIA = {
    "accuracy": Criterion("1. Accuracy", 1, 8 / 9),
    "accuracy_q80": Criterion("2. Accuracy from the 0.8 quantile", 1, 1),
    "accuracy_q50": Criterion("3. Accuracy from the 0.5 quantile", 1, 1),
    "accuracy_q20": Criterion("4. Accuracy from the 0.2 quantile", 1, (2 / 3 + (0.8 - 2 / 3) * 2 / 3) / 0.8),
    "ratio_in_subsets": Criterion("5. Accuracy / confidence, least of ten subsets", 1, 1),
    "ratio": Criterion("6. Accuracy / confidence", 1, 1),
    "weighted_score": Criterion("7. Mean of ±1, weighted by confidence", 1, (2 / 3 + 2 / 27) / (8 / 9)),
    "seconds": Criterion("8. Seconds to converge"),
    "epochs": Criterion("9. Epochs to converge"),
}
