"""Runs that are cut short, and their files."""

from pathlib import Path

import pytest

from support import HERE, make_clips, plan_here, run_here
from swacal_ray.events import Stepped


class KilledError(Exception):
    pass


def killed_at(settings, moment):
    """Run until an event that `moment(plan, event)` picks."""
    plan = plan_here(settings)

    def emit(event):
        if moment(plan, event):
            raise KilledError

    with pytest.raises(KilledError):
        run_here(settings, emit)
    return plan


def at_step(stage, step):
    return lambda plan, event: isinstance(event, Stepped) and (event.stage, event.step) == (stage(plan).key, step)


def files(plan, pattern):
    return sorted(Path(plan.run.root.url).glob(pattern))


def clip_probe_words(folder, name):
    """For the `videos` recipe with a small network, whose random weights stand in for pretrained ones."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=2, **({"img_size": 32} if "vit" in name else {}))
    safetensors.torch.save_file(network.state_dict(), folder / "w.safetensors")
    words = [f"model.name={name}", f"model.pretrained={folder}/w.safetensors", "train.probe=true", "data.size=32"]
    words += ["data.frames=4", "train.epochs=4", "train.batch_size=5", "eval.choose_on=0", "data.test_fraction=0.3"]
    return [*words, *HERE, f"data.path={make_clips(folder / 'clips')}"]
