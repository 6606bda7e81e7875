"""What a user would run without swacal. Each is a whole program: `python -m benchmarks.peers NAME ARGUMENT…`."""

import json
import sys
from pathlib import Path
from typing import Any


def network(model: str) -> Any:
    """The shipped weights in timm's own network."""
    import safetensors.torch
    import timm

    card = json.loads(Path(model, "model.json").read_text())
    name, size = card["architecture"]["name"].removeprefix("timm/"), card["architecture"]["size"]
    plain = timm.create_model(name, num_classes=len(card["classes"]), img_size=size)
    plain.load_state_dict(safetensors.torch.load_file(Path(model, card["members"][0])))
    return plain.eval().requires_grad_(False)


def data_loader(model: str, folder: str) -> None:
    import torch
    from torchvision import datasets, transforms

    steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
    loader = torch.utils.data.DataLoader(datasets.ImageFolder(folder, transforms.Compose(steps)), 32, num_workers=2)
    plain = network(model)
    print(len(torch.cat([plain(inputs).softmax(1) for inputs, _ in loader])))


def one_pass(model: str) -> None:
    import torch

    network(model)(torch.zeros(1, 3, 224, 224))


def bootstrap(file: str) -> None:
    """torchmetrics' ECE, as often as swacal simulates its floors."""
    import pandas as pd
    import torch
    from torchmetrics.functional.classification import binary_calibration_error

    table = pd.read_csv(file)
    confidence, right = torch.tensor(table["confidence"]), torch.tensor(table["true_label"] == table["pred_label"])
    draws = (torch.randint(len(table), (len(table),)) for _ in range(400))
    print(torch.stack([binary_calibration_error(confidence[rows], right[rows].long()) for rows in draws]).std())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
