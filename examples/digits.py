"""The data and the network that the examples share."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

_digits = load_digits()
_pixels, _labels = torch.tensor(_digits.data / 16, dtype=torch.float32), torch.tensor(_digits.target)
TRAIN, TEST = TensorDataset(_pixels[:1400], _labels[:1400]), TensorDataset(_pixels[1400:], _labels[1400:])


def network() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 10))


def accuracy(model: nn.Module) -> float:
    pixels, labels = TEST.tensors
    return (model.cpu().eval()(pixels).argmax(1) == labels).float().mean().item()
