"""`make test-gpu`: trains, resumes and evaluates on CUDA, against the CPU's result. It needs only PyTorch.

`python tests/on_gpu.py cpu` runs the same checks without a GPU, and without the compiler.
"""

import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.swa import Scheduler
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.swa.schedule import Cycles
from swacal_ray.swa.world import World
from swacal_ray.training.augmentations.basic import Augmentation
from swacal_ray.training.batches import Batches
from swacal_ray.training.examples import InMemory
from swacal_ray.training.inference import outputs
from swacal_ray.training.loop import train
from swacal_ray.training.optimizers import OPTIMIZERS
from swacal_ray.training.state import Optimization, TrainState

BATCH, STEPS, CPU = 32, 32, torch.device("cpu")
LABELS = torch.arange(256) % 4
NOISE = torch.randint(128, (256, 16, 16, 3), generator=torch.Generator().manual_seed(0))
PIXELS = (NOISE + 60 * torch.eye(4, 3)[LABELS][:, None, None]).byte()


def trained(device, stop=STEPS, start=None, on_host=False, **options):
    torch.manual_seed(0)
    world, examples = World(device=device), InMemory(PIXELS.to(CPU if on_host else device), LABELS.to(device))
    state = TrainState(build(Architecture("small_cnn", 4, 16)), Optimization(BATCH, **options), world)
    if start:
        state.restore(*start)
    batches = Batches(examples, BATCH, Augmentation(2, flip=True), 0, world)
    schedule = Cycles(0, STEPS, 2, 0.01, 0.001)
    scheduler = Scheduler(state.optimizer, STEPS, schedule=schedule, last_epoch=state.step - 1)
    train(state, batches.between(state.step, stop), scheduler, None, batches, examples)
    return state


def probabilities(state, device):
    (classifier := build(state.classifier.architecture)).load(state.classifier.weights())
    with evaluating(classifier.to(device)):
        logits = outputs(classifier.outputs, InMemory(PIXELS, LABELS.to(device)), BATCH, World(device=device))["logits"]
    return logits.softmax(1).cpu()


def check(what, ours, theirs, tolerance):
    gap, accuracy = (ours - theirs).abs().max().item(), (ours.argmax(1) == LABELS).double().mean().item()
    print(f"{what}: probabilities differ by {gap:.1e} at most, at {accuracy:.0%} accuracy", flush=True)
    assert gap <= tolerance, f"over {tolerance}"
    assert accuracy > 0.95


def main(device):
    reference = trained(CPU, precision="float32")
    expected, is_gpu = probabilities(reference, CPU), device.type == "cuda"
    check("evaluation of the CPU's weights", probabilities(reference, device), expected, 1e-4)
    unbroken = probabilities(trained(device, precision="float32"), device)
    check("training in float32", unbroken, expected, 0.05)
    resumed = trained(device, start=trained(device, STEPS // 2, precision="float32").capture(), precision="float32")
    check("resuming", probabilities(resumed, device), unbroken, 0.02 if is_gpu else 0)
    ways = {"data in host memory": {"on_host": True}, "bfloat16": {"precision": "bfloat16"}}
    ways |= {"float16": {"precision": "float16"}, "compiled": {"compile": True}} if is_gpu else {}
    for what, options in ways.items():
        check(what, probabilities(trained(device, **options), device), expected, 0.15)
    for name in ("adamw", "muon"):
        on = [trained(one, optimizer=OPTIMIZERS[name], precision="float32") for one in (device, CPU)]
        check(name, probabilities(on[0], device), probabilities(on[1], CPU), 0.15)


if __name__ == "__main__":
    if sys.argv[1:] == ["cpu"]:
        main(CPU)
    elif not torch.cuda.is_available():
        print(f"Skipped: PyTorch {torch.__version__} finds no GPU that it can use.")
    else:
        from benchmarks import loop

        main(torch.device("cuda:0"))
        loop.main()
