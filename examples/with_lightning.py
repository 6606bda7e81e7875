"""Weight averaging in Lightning: `python examples/with_lightning.py FOLDER`."""

import sys
from typing import Any

import lightning
import torch
from digits import TRAIN, accuracy, network
from torch.utils.data import DataLoader

from swacal_ray import swa


class Digits(lightning.LightningModule):
    def __init__(self, place: str) -> None:
        super().__init__()
        self.network, self.place = network(), place

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)
        scheduler = swa.Scheduler(optimizer, total_steps=int(self.trainer.estimated_stepping_batches))
        self.snapshots = swa.Snapshots(self.place, scheduler)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_batch_end(self, *arguments: Any) -> None:
        self.snapshots.step(self.network)

    def on_train_end(self) -> None:
        swa.average(self.network, self.snapshots, self.trainer.train_dataloader or ())


model = Digits(sys.argv[1])
trainer = lightning.Trainer(max_epochs=12, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(model, DataLoader(TRAIN, batch_size=50, shuffle=True))
print(f"Accuracy of the average: {accuracy(model.network):.3f}")
