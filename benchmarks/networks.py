"""Which pretrained network gives the best probe: `python -m benchmarks.networks DATA [KEY=VALUE]…`.

It looks only at `val`. The features are computed in bfloat16, so it needs a CPU with those instructions.
"""

import sys
import tempfile
import time

import torch

from swacal_ray.api import load_settings
from swacal_ray.config.load import parse_overrides
from swacal_ray.data.dataset import Uncut
from swacal_ray.errors import InputError
from swacal_ray.networks.building import build, describe, with_whole_patches
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.swa.batchnorm import evaluating
from swacal_ray.training.linear_head import fit_head

NETWORKS = (
    "vit_small_patch14_dinov2.lvd142m",
    "vit_base_patch14_dinov2.lvd142m",
    "vit_base_patch16_siglip_224.v2_webli",
    "convnext_tiny.fb_in22k_ft_in1k",
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "resnet50.a1_in1k",
    "mobilenetv3_large_100.ra_in1k",
)


def main(data: str, *words: str) -> None:
    with tempfile.TemporaryDirectory() as storage:
        dataset = Uncut(load_settings("images", {"data.path": data, "storage": storage} | parse_overrides(words))).cut(
            {}
        )
        pixels = {name: torch.from_numpy(images) for name, images in dataset.load_images().items()}
    print(dataset.describe())
    train, val = (torch.tensor(dataset.splits[name].labels) for name in ("train", "val"))
    for name in NETWORKS:
        architecture = with_whole_patches(describe(name, len(dataset.classes), 224, 0))
        try:
            (classifier := build(architecture)).load(initial_weights(architecture, True, 0))
        except InputError as error:
            print(str(error).splitlines()[0])
            continue
        start = time.perf_counter()
        with evaluating(classifier), torch.autocast("cpu"):
            parts = [
                classifier.outputs(part, True)["features"]
                for split in ("train", "val")
                for part in pixels[split].split(16)
            ]
        features, each = torch.cat(parts), (time.perf_counter() - start) / (len(train) + len(val))
        weight, bias, _ = fit_head(features[: len(train)], train, dataset.splits["train"].units, len(dataset.classes))
        logits = features[len(train) :] @ weight.T + bias
        accuracy, nll = (logits.argmax(1) == val).double().mean(), torch.nn.functional.cross_entropy(logits, val)
        print(f"{name:45}{accuracy:.1%}  NLL {nll:.3f}  {1000 * each:.0f} ms an image", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
