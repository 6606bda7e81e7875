"""The demo's data, written out as class folders so that it takes the same road as anyone's.

The images are the test part of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI
Machine Learning Repository, CC BY 4.0), as scikit-learn ships it.
"""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
from PIL import Image

from swacal_ray.config import fingerprint
from swacal_ray.data.listing import list_files
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.sources.base import Source
from swacal_ray.data.sources.folders import read_folders
from swacal_ray.store import Folder

_COMPLETE = ".complete"


class Digits(Source):
    @cached_property
    def root(self) -> Folder:
        return self.cache / "digits"

    def fits(self) -> bool:
        return self.data.path == "builtin:digits"

    def manifest(self) -> Manifest:
        return read_folders(_written(self.root))


def _written(folder: Folder) -> Folder:
    """The mark holds a fingerprint of the files, so a lost one is written again. That of format 1 is empty."""
    if folder.has(_COMPLETE) and folder.read(_COMPLETE) in (b"", _listed(folder)):
        return folder
    from sklearn.datasets import load_digits  # takes a second to import

    digits = load_digits()

    def write(index: int) -> None:
        png = io.BytesIO()
        Image.fromarray(np.rint(digits.images[index] * (255 / 16)).astype(np.uint8)).save(png, "PNG")
        folder.write(f"{digits.target[index]}/{index:04d}.png", png.getvalue())

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(write, range(len(digits.target))))
    folder.write(_COMPLETE, _listed(folder))
    return folder


def _listed(folder: Folder) -> bytes:
    return fingerprint(list_files(folder)).encode()
