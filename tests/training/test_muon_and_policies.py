"""Muon, and the augmentations that change more than an example's place."""

import numpy as np
import pytest
import torch
from torch import nn

from swacal_ray.training.augmentations import AUGMENTATIONS
from swacal_ray.training.optimizers.muon import Muon, orthogonalised


def stepped(optimizer_of, weights, gradients):
    parameters = {name: nn.Parameter(value.clone()) for name, value in weights.items()}
    optimizer = optimizer_of(parameters)
    for step in gradients:
        for name, parameter in parameters.items():
            parameter.grad = step[name].clone()
        optimizer.step()
    return parameters


def ours(parameters):
    groups = [group | {"lr": 0.1 * group.get("lr", 1)} for group in Muon().groups(parameters)]
    return Muon().build(groups, 0.7, 0.2)


def test_muon_steps_as_pytorchs_does_on_a_flat_convolution_and_as_adam_on_the_last_layer():
    torch.manual_seed(0)
    shapes = {"conv.weight": (8, 4, 3, 3), "head.weight": (3, 8), "head.bias": (3,)}
    weights, *gradients = ({name: torch.randn(shape) for name, shape in shapes.items()} for _ in range(4))
    result = stepped(ours, weights, gradients)

    flat = [{"conv.weight": one["conv.weight"].flatten(1)} for one in (weights, *gradients)]
    peer = stepped(lambda p: torch.optim.Muon(p.values(), 0.1, 0.2, 0.7, ns_steps=3), flat[0], flat[1:])
    torch.testing.assert_close(result["conv.weight"].flatten(1), peer["conv.weight"], atol=5e-3, rtol=0)  # its bfloat16
    adam = stepped(lambda p: torch.optim.Adam(p.values(), 0.03, (0.9, 0.99)), weights, gradients)
    for name in ("head.weight", "head.bias"):
        torch.testing.assert_close(result[name], adam[name])


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_an_update_has_singular_values_near_one(shape):
    values = torch.linalg.svdvals(orthogonalised(100 * torch.randn(shape, generator=torch.Generator().manual_seed(0))))
    assert 0.6 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize("name", ["zoom", "trivial", "rand", "augmix"])
def test_a_policy_treats_an_example_alike_in_any_batch_and_all_frames_of_a_clip_alike(name):
    generator, policy = np.random.default_rng(0), AUGMENTATIONS[name](shift=1, flip=True)
    images = torch.from_numpy(generator.integers(256, size=(12, 8, 8, 3), dtype=np.uint8))
    draws, state = torch.from_numpy(policy.draw(generator, 12)), torch.get_rng_state()
    changed, plain = policy.apply(images, draws), AUGMENTATIONS["basic"](1, True).apply(images, draws[:, :3])
    assert (changed.dtype, changed.shape) == (torch.uint8, images.shape)
    assert (changed != plain).flatten(1).any(1).sum() >= 8
    assert policy.apply(images[5:], draws[5:]).equal(changed[5:])
    clips = policy.apply(images[:, None].repeat(1, 3, 1, 1, 1), draws)
    assert clips[:, 0].equal(clips[:, 2])
    assert torch.get_rng_state().equal(state)
