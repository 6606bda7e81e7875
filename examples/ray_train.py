"""Weight averaging in your own Ray Train function:

ray job submit --working-dir examples -- python ray_train.py s3://bucket/mine
"""

import sys

import ray.train
import torch
from digits import TRAIN, accuracy, network
from ray.train.torch import TorchTrainer, prepare_data_loader, prepare_model
from torch.utils.data import DataLoader

from swacal_ray import swa

EPOCHS = 12


def train(config: dict[str, str]) -> float:
    plain = network()
    model, loader = prepare_model(plain), prepare_data_loader(DataLoader(TRAIN, batch_size=25, shuffle=True))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    scheduler = swa.Scheduler(optimizer, total_steps=EPOCHS * len(loader))
    snapshots = swa.Snapshots(config["place"], scheduler)

    for epoch in range(EPOCHS):
        loader.sampler.set_epoch(epoch)
        for inputs, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
            scheduler.step()
            snapshots.step(model)  # on every worker; the first one stores

    swa.average(model, snapshots, loader)  # pools BatchNorm over the workers
    return accuracy(plain)


workers = ray.train.ScalingConfig(num_workers=2)
result = TorchTrainer(train, train_loop_config={"place": sys.argv[1]}, scaling_config=workers).fit()
print(f"Accuracy of the average: {result.return_value:.3f}")
