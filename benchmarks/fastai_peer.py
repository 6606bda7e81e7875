"""fastai as its tutorial uses it, in an environment of its own. It saves the logits of `validation/` and `test/`."""

import sys
from typing import Any

import numpy as np
from fastai.vision.all import ImageDataLoaders, Resize, aug_transforms, get_image_files, set_seed, vision_learner


def main(data: str, network: str, epochs: str, seed: str, out: str) -> None:
    set_seed(int(seed))
    loaders = ImageDataLoaders.from_folder(data, valid="validation", item_tfms=Resize(224), batch_tfms=aug_transforms())
    learner = vision_learner(loaders, network, **({"img_size": 224} if network.startswith("vit") else {}))
    with learner.no_bar():
        learner.fine_tune(int(epochs))
        saved: dict[str, Any] = {}
        for split in ("validation", "test"):
            loader = loaders.test_dl(get_image_files(f"{data}/{split}"), with_labels=True)
            logits, labels = learner.get_preds(dl=loader, act=lambda logits: logits)
            saved |= {split: logits.numpy(), f"{split}_labels": labels.numpy()}
    np.savez(out, **saved)


if __name__ == "__main__":
    main(*sys.argv[1:])
