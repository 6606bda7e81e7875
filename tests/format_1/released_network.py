"""The network of the recorded runs. Their keys hold a hash of this file, so it must never change."""

import itertools
import os
import time

from torch import nn

_steps = itertools.count()


def network(classes):
    features = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    result = nn.Sequential(*features, nn.Dropout(0.2), nn.Linear(6, classes))
    result.register_forward_pre_hook(_fail_when_told)
    return result


def _fail_when_told(network, inputs):
    if network.training and "FAIL_AFTER_STEPS" in os.environ:
        time.sleep(0.05)  # so that every checkpoint is stored
        if next(_steps) == int(os.environ["FAIL_AFTER_STEPS"]):
            raise RuntimeError("interrupted")
