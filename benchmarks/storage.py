"""What a snapshot and a checkpoint of a ResNet-50 cost its training: `python -m benchmarks.storage s3://BUCKET/PREFIX`.

The same steps are timed with both, including the snapshot's BatchNorm pass and the uploads, and with neither.
"""

import sys
import time
import uuid
from functools import partial

import torch

from benchmarks.loop import CASES
from benchmarks.measuring import side_by_side, summary
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import Classifier, blank
from swacal_ray.store import Folder
from swacal_ray.swa import Scheduler, Snapshots
from swacal_ray.swa.schedule import Cycles, Decay
from swacal_ray.swa.world import World
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.checkpoints import Checkpoints
from swacal_ray.training.examples import InMemory
from swacal_ray.training.loop import train
from swacal_ray.training.state import Optimization, TrainState

ARCHITECTURE, BATCH = CASES["resnet50"]
EPOCH = 90_000 // BATCH  # steps of CINIC-10, where the paper's recipe stores both once an epoch
BEFORE, AFTER = 1, 20  # steps around an epoch's end; the uploads end within them


def timed(state: TrainState, storage: Folder | None) -> float:
    labels = torch.randint(10, (EPOCH * BATCH,), device=state.world.device)
    pixels = torch.randint_like(blank(ARCHITECTURE, len(labels)), 256).to(state.world.device)
    batches = Batches(InMemory(pixels, labels), BATCH, Augmentation(4, flip=True), 0, state.world)
    val, state.step = InMemory(pixels[:BATCH], labels[:BATCH]), EPOCH - BEFORE
    start, stop, folder = time.perf_counter(), EPOCH + AFTER, storage and storage / uuid.uuid4().hex
    schedule = Cycles(0, 2 * EPOCH, 2, 1e-4, 1e-4) if folder else Decay(0, stop, 2 * EPOCH, 1e-4)
    scheduler = Scheduler(state.optimizer, stop, schedule=schedule, last_epoch=state.step - 1)
    snapshots = Snapshots(folder / "snapshots", scheduler, Classifier.weights) if folder else None
    checkpoints = folder and Checkpoints(folder / "checkpoints", 1e9)

    def settled(ends_epoch: bool) -> None:
        if checkpoints and snapshots:
            checkpoints.step(state, ends_epoch, snapshots.uploads)

    train(state, batches.between(state.step, stop), scheduler, snapshots, batches, val, settled)
    state.settle()
    if snapshots:
        snapshots.wait()
    taken = time.perf_counter() - start
    if folder:
        assert len(folder.fs.find(folder.url)) == 2
        folder.remove("")
    return taken


def main(storage: str) -> None:
    world = World(device=torch.device("cuda:0" if torch.cuda.is_available() else "cpu"))
    state = TrainState(build(ARCHITECTURE), Optimization(BATCH, compile=torch.cuda.is_available()), world)
    torch.backends.cudnn.benchmark = True
    timed(state, None)
    times = side_by_side({"stored": partial(timed, state, Folder.at(storage)), "not": partial(timed, state, None)}, "s")
    steps = [(stored / plain - 1) * (BEFORE + AFTER) for stored, plain in zip(*times.values(), strict=True)]
    print(
        f"  Storing takes as long as {summary(steps)} steps: {summary([100 * s / EPOCH for s in steps])}% of an epoch"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
