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
from swacal_ray.pipeline.resuming import StageRecorder
from swacal_ray.pipeline.stage import Stage
from swacal_ray.store.folder import Folder
from swacal_ray.store.run import RunFolder
from swacal_ray.training.augment import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.examples import InMemory
from swacal_ray.training.loop import Recorder, train
from swacal_ray.training.models import build
from swacal_ray.training.schedule import Cycles, Decay
from swacal_ray.training.state import Optimization, TrainState
from swacal_ray.training.world import World

ARCHITECTURE, BATCH = CASES["resnet50"]
EPOCH = 90_000 // BATCH  # steps of CINIC-10, where the paper's recipe stores both once an epoch
BEFORE, AFTER = 1, 20  # steps around an epoch's end; the uploads end within them


def timed(state: TrainState, storage: Folder | None) -> float:
    labels = torch.randint(10, (EPOCH * BATCH,), device=state.world.device)
    pixels = torch.randint_like(ARCHITECTURE.blank(len(labels)), 256).to(state.world.device)
    batches = Batches(InMemory(pixels, labels), BATCH, Augmentation(4, flip=True), 0, state.world)
    val, state.step = InMemory(pixels[:BATCH], labels[:BATCH]), EPOCH - BEFORE
    start = time.perf_counter()
    if storage is None:
        train(state, batches, Decay(0, EPOCH + AFTER, 2 * EPOCH, 1e-4), val, Recorder())
        state.settle()
        return time.perf_counter() - start

    run, cycles = RunFolder(storage / uuid.uuid4().hex), Cycles(0, 2 * EPOCH, 2, 1e-4, 1e-4)
    recorder = StageRecorder(Stage("cycles", "cycles", 0, cycles, run.stage("cycles", "cycles")), 1e9, lambda _: None)
    train(state, batches, Cycles(0, EPOCH, 1, 1e-4, 1e-4), val, recorder)
    train(state, batches, Decay(0, EPOCH + AFTER, 2 * EPOCH, 1e-4), val, recorder)
    state.settle()
    recorder.drain()
    taken = time.perf_counter() - start
    assert len(run.root.fs.find(run.root.url)) == 2
    run.root.remove("")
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
