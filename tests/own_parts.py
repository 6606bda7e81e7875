"""The module of `docs/extending.md`, and data on which each of its parts has something to gain."""

import re
import shlex

import numpy as np

from support import PROJECT

PAGE = (PROJECT / "docs/extending.md").read_text()
TRAIN, EXPORT = map(shlex.split, re.search("```sh\n(.*?)\n```", PAGE, re.DOTALL)[1].replace("\\\n", "").splitlines())


def write_module(folder):
    (folder / "my_parts.py").write_text("\n\n".join(re.findall("```python\n(.*?)```", PAGE, re.DOTALL)))


def write_scans(folder):
    """A quarter of the held-out images have loud stripes that training never showed, and a random label."""
    generator, splits = np.random.default_rng(0), np.repeat(["train", "val", "test"], [150, 300, 100])
    labels = generator.integers(3, size=len(splits))
    images = generator.normal(120, 30, (len(splits), 8, 8, 3)) + 25 * np.eye(3)[labels][:, None, None]
    odd = (splits != "train") & (generator.random(len(splits)) < 0.25)
    images[odd] += 100 * (-1) ** np.arange(8)[:, None, None]
    labels[odd] = generator.integers(3, size=odd.sum())
    np.savez(folder / "scans.npz", images=images.clip(0, 255).astype(np.uint8), labels=labels, splits=splits)
    return images.clip(0, 255).astype(np.uint8)
