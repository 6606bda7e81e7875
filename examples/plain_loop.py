"""Weight averaging in a plain PyTorch loop: `python examples/plain_loop.py FOLDER`."""

import sys

import torch
from digits import TRAIN, accuracy, network
from torch.utils.data import DataLoader

from swacal_ray import swa

EPOCHS = 12
model, loader = network(), DataLoader(TRAIN, batch_size=50, shuffle=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
scheduler = swa.Scheduler(optimizer, total_steps=EPOCHS * len(loader), start=0.75, cycles=4)
snapshots = swa.Snapshots(sys.argv[1], scheduler)

for _ in range(EPOCHS):
    for inputs, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        scheduler.step()
        snapshots.step(model)

swa.average(model, snapshots, loader)
print(f"Accuracy of the average: {accuracy(model):.3f}")
