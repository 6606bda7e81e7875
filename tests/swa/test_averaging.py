import numpy as np
import pytest
import torch
from torch import nn

from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.classifier import Classifier
from swacal_ray.networks.passes import Ensemble, forward_pass
from swacal_ray.swa.batchnorm import evaluating, refresh_batchnorm
from swacal_ray.swa.weights import mean_weights
from swacal_ray.swa.world import World

ARCHITECTURE = Architecture("small_cnn", classes=3, size=8, dropout=0.5)


def test_each_snapshot_weighs_the_same_and_counters_are_copied():
    mean = mean_weights({"w": torch.tensor([value]), "n": torch.tensor(n)} for n, value in enumerate([1.0, 2.0, 6.0]))
    assert (mean["w"].item(), mean["n"].item(), mean["n"].dtype) == (3.0, 2, torch.int64)


def test_half_precision_weights_are_summed_in_full_precision():
    assert mean_weights({"w": torch.ones(1, dtype=torch.bfloat16)} for _ in range(1000))["w"].item() == 1


def test_snapshots_of_different_networks_are_not_averaged():
    with pytest.raises(ValueError, match="differ in their keys"):
        mean_weights([{"a": torch.ones(1)}, {"b": torch.ones(1)}])


def test_batchnorm_is_refreshed_by_batch_size_with_dropout_off():
    model = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(1))
    small, large = torch.tensor([[0.0], [2.0]]), torch.tensor([[4.0], [4.0], [4.0], [6.0], [6.0], [6.0]])
    refresh_batchnorm(model, [small, large], World())
    assert model[1].running_mean.item() == pytest.approx((2 * 1 + 6 * 5) / 8)
    assert model[1].running_var.item() == pytest.approx((2 * 2 + 6 * 1.2) / 8)
    assert (model[1].momentum, model.training) == (0.1, True)


def test_a_model_without_batchnorm_reads_no_batch():
    batches = iter([torch.ones(2, 1)])
    refresh_batchnorm(nn.Linear(1, 1), batches, World())
    assert len(list(batches)) == 1


def test_ensembles_average_probabilities_or_logits():
    ensemble = Ensemble()
    for probs in ([0.9, 0.1], [0.5, 0.5]):
        ensemble.add({"logits": torch.tensor([probs]).log() + 7})
    np.testing.assert_allclose(ensemble.logits("probs").softmax(1), [[0.7, 0.3]], atol=1e-6)
    np.testing.assert_allclose(ensemble.logits("logits").softmax(1), [[0.75, 0.25]], atol=1e-6)  # odds √(9 × 1)


def pixels(count):
    return torch.randint(256, (count, 8, 8, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("layer", [nn.Dropout, nn.Dropout2d])
def test_mc_dropout_converges_to_pytorchs_own_dropout_and_leaves_batchnorm_alone(layer):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 7), nn.BatchNorm2d(4), layer(0.5), nn.Flatten(), nn.Linear(16, 3))
    network[4].weight.data *= 10
    classifier = Classifier(network, ARCHITECTURE)
    with evaluating(classifier):
        plain, sampled = forward_pass(classifier, pixels(2), dropout_samples=1500).values()
        network[2].train()
        expected = classifier(pixels(2).repeat(5000, 1, 1, 1)).softmax(1).reshape(5000, 2, 3).mean(0)
    np.testing.assert_allclose(sampled.softmax(1), expected, atol=0.03)
    assert (plain.softmax(1) - expected).abs().max() > 0.1
    assert network[1].num_batches_tracked == 0


def test_dropout_in_the_head_alone_costs_one_pass_and_does_not_depend_on_the_batch():
    classifier, passes = build(ARCHITECTURE), []
    classifier.network[0].register_forward_hook(lambda *_: passes.append(1))
    with evaluating(classifier):
        together = forward_pass(classifier, pixels(4), 10)["sampled"]
        assert len(passes) == 1
        np.testing.assert_allclose(forward_pass(classifier, pixels(4)[3:], 10)["sampled"], together[3:], atol=1e-6)
