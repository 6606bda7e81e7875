"""`swacal prepare`: a look at the data before training."""

import numpy as np

from swacal_ray.commands.driver import Driver
from swacal_ray.config import Settings
from swacal_ray.data.manifest import OPEN
from swacal_ray.store import Json


def prepare(settings: Settings) -> Json:
    with Driver(settings) as driver:
        data = driver.datasets()[0]
    splits, file = {name: split for name, split in data.splits.items() if name != OPEN}, f"data-{data.fingerprint}.json"
    found = {
        "classes": data.classes,
        "counts": {
            name: np.bincount(split.labels, minlength=len(data.classes)).tolist() for name, split in splits.items()
        },
        "independent": {name: len(np.unique(split.units)) for name, split in splits.items()},
        "copies": data.copies,
        "skipped": data.skipped,
        "notes": data.notes,
        "pack": data.pack.folder.url,
        "file": (data.pack.folder / file).url,
    }
    data.pack.folder.write_json(file, found)
    return found
