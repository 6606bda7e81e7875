"""A method as one module, from pixels to calibrated probabilities. Prediction and export both run this."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from swacal_ray.methods.dropout import sample_dropout
from swacal_ray.methods.ensembles import Combine
from swacal_ray.training.classifier import Classifier


class Calibrated(nn.Module):
    def __init__(
        self, members: Sequence[Classifier], combine: Combine, dropout_samples: int, temperature: float
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.combine, self.dropout_samples, self.temperature = combine, dropout_samples, temperature

    def forward(self, pixels: Tensor) -> Tensor:
        """(n, [frames,] size, size, 3) bytes to (n, classes), in float32."""
        return self.logits(pixels).float().softmax(-1)

    def logits(self, pixels: Tensor) -> Tensor:
        if self.dropout_samples:
            logits = sample_dropout(self.members[0], pixels, self.dropout_samples)[1]  # type: ignore[arg-type]
        else:
            each = torch.stack([member(pixels) for member in self.members])
            logits = each.log_softmax(-1).logsumexp(0) if self.combine == "probs" and len(each) > 1 else each.mean(0)
        return logits / self.temperature
