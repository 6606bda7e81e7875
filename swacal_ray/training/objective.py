"""What a step minimises, as one module, so that DDP and the compiler see all of it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from swacal_ray.networks.classifier import Classifier
from swacal_ray.networks.confidence import confidence_loss, credit


class Objective(nn.Module):
    def __init__(self, classifier: Classifier, confidence_loss: str, softness: float, smoothing: float = 0) -> None:
        super().__init__()
        self.classifier, self.confidence_loss, self.softness = classifier, confidence_loss, softness
        self.smoothing = smoothing

    def forward(self, pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The summed loss, and a tally of the classifier's part of it, its right answers and the examples.

        `targets` are labels (n,), or logits (n, classes) from mixed labels or a teacher. Both sides are then
        divided by `softness`, which brings out the classes that a teacher thinks unlikely (Hinton et al. 2015).
        """
        outputs = self.classifier.outputs(pixels)
        logits, log_odds = outputs["logits"], outputs.get("log_odds")
        if targets.ndim == 1:
            loss = F.cross_entropy(logits, targets, reduction="sum", label_smoothing=self.smoothing)
        else:
            soft = (targets / self.softness).softmax(1)
            loss = self.softness**2 * F.cross_entropy(logits / self.softness, soft, reduction="sum")
        right = credit(logits, targets)
        tally = torch.stack([loss.detach(), right.sum(), right.new_full((), len(right))])
        return loss if log_odds is None else loss + confidence_loss(log_odds, right, self.confidence_loss), tally
