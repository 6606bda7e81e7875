"""How `runs.tar.xz` was made: `python record.py FOLDER`, where `python -m swacal_ray` is the release of format 1."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

COMMON = {
    "model.name": "released_network:network",
    "data.path": "images",
    "data.size": 8,
    "data.val_fraction": 0.2,
    "data.test_fraction": 0.2,
    "augment.flip": True,
    "train.epochs": 8,
    "train.batch_size": 16,
    "train.lr": 0.2,
    "swa.cycle_epochs": 0.5,
    "eval.dropout_samples": 5,
    "cluster.workers": 1,
    "cluster.retries": 0,
    "tracking.uri": "off",
}
COSTLY = {"eval.extra_methods": "swag,deep_ensemble,distilled", "eval.swag_samples": 3, "eval.seeds": 2}
RUNS = {
    # storage: the command, its own settings, and the optimizer steps after which it fails
    "finished": ("train", {}, None),
    "in-trunk": ("train", {}, 17),
    "in-tail": ("train", {"name": "mine"}, 46),
    "sweep": ("sweep", {"sweep.cycle_epochs": "0.5,1", "sweep.seed": "0,1"}, None),
    "calibrate": ("calibrate", {"data.path": "held-out", "model.checkpoint": "own.pt", "decide.coverage": 0.8}, None),
    "costly": ("train", COSTLY | {"confidence.kind": "separate", "eval.corruptions": True, "name": "mine"}, None),
    "joint": ("train", COSTLY | {"confidence.kind": "joint", "eval.class_bias": True}, None),
}


def arithmetic():
    """A hash of what plain PyTorch computes here. Other processors and versions round differently."""
    from released_network import network

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = network(3).to(memory_format=torch.channels_last)
        optimizer = torch.optim.SGD(model.parameters(), 0.2, momentum=0.9, weight_decay=5e-4, fused=True)
        for _ in range(20):
            optimizer.zero_grad()
            logits = model(torch.randn(16, 8, 8, 3).movedim(-1, 1))
            torch.nn.functional.cross_entropy(logits, torch.arange(16) % 3).backward()
            optimizer.step()
    values = torch.logaddexp(*logits.detach().double().log_softmax(1).chunk(2)).numpy()
    return hashlib.sha256(values.tobytes() + np.log(np.exp(values).cumsum()).tobytes()).hexdigest()


def write_images(root, count, seed):
    generator = np.random.default_rng(seed)
    for label, name in enumerate(("ant", "bee", "cat")):
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = generator.normal(120, 30, (8, 8, 3)) + generator.normal(0, 12, 3) + 25 * np.eye(3)[label]
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name / f"{number:03d}.png")


def swacal(*words, fail_after=None):
    environment = os.environ | ({"FAIL_AFTER_STEPS": str(fail_after)} if fail_after else {})
    assert subprocess.run([sys.executable, "-m", "swacal_ray", *words], env=environment).returncode == bool(fail_after)


def main(folder):
    from safetensors.torch import load_file

    shutil.copy(Path(__file__).with_name("released_network.py"), folder)
    os.chdir(folder)
    for seed, (path, count) in enumerate([("images", 50), ("held-out/train", 24), ("held-out/val", 40), ("new", 4)]):
        write_images(Path(path), count, seed)
    for storage, (command, own, fail_after) in RUNS.items():
        settings = COMMON | own | {"storage": storage}
        swacal(command, "images", *(f"{key}={value}" for key, value in settings.items()), fail_after=fail_after)
        (run,) = Path(storage).glob("[!.]*")
        if not fail_after:
            swacal("predict", str(run), "new", "--out", f"{storage}.parquet")
        if storage == "finished":
            torch.save(load_file(*run.glob("branches/sgd-*/final.safetensors")), "own.pt")
        for local in (run / ".lease", Path(storage, ".cache")):
            shutil.rmtree(local)
    torch.set_num_threads(2)
    Path("arithmetic.txt").write_text(arithmetic())


if __name__ == "__main__":
    main(sys.argv[1])
