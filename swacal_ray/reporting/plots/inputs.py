"""A sheet of inputs as the network gets them, before normalisation."""

import io

import numpy as np
import torch
from PIL import Image

from swacal_ray.stages.plan import Plan
from swacal_ray.training.augmentations import augmentation_of

_COLUMNS, _CELL, _GAP = 8, 128, 6


def input_sheet(plan: Plan) -> bytes:
    """A PNG: validation examples of each class in turn, and below each, one way in which training may show it.

    A clip takes a row, with up to eight of its frames, and so counts for four images.
    """
    val, settings = plan.dataset.splits["val"], plan.settings
    place_in_class = np.empty(len(val), np.int64)
    for label in np.unique(val.labels):
        place_in_class[val.labels == label] = np.arange((val.labels == label).sum())
    rows = np.lexsort((val.labels, place_in_class))[: settings.eval.shown_inputs]
    plain, augmentation = plan.dataset.pack.read(val.spans[rows]), augmentation_of(settings)
    draws = torch.from_numpy(augmentation.draw(np.random.default_rng(0), len(rows)))
    both = [plain, augmentation.apply(torch.from_numpy(plain), draws).numpy()]
    if frames := settings.data.frames:
        shown = np.unique(np.linspace(0, frames - 1, _COLUMNS).round().astype(int))
        lines = [pixels[clip, shown] for clip in range(-(-len(rows) // 4)) for pixels in both]
    else:
        lines = [pixels[start : start + _COLUMNS] for start in range(0, len(rows), _COLUMNS) for pixels in both]

    step = _CELL + _GAP
    sheet = Image.new("RGB", (step * _COLUMNS - _GAP, step * len(lines) - _GAP), "white")
    resampling = Image.Resampling.NEAREST if settings.data.size < _CELL else Image.Resampling.LANCZOS
    for y, line in enumerate(lines):
        for x, picture in enumerate(line):
            sheet.paste(Image.fromarray(picture).resize((_CELL, _CELL), resampling), (step * x, step * y))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
