"""The demo's data, written out as class folders so that it takes the same road as anyone's.

The images are the test part of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI
Machine Learning Repository, CC BY 4.0), as scikit-learn ships it.
"""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from swacal_ray.store.folder import Folder

DIGITS = "builtin:digits"
_COMPLETE = ".complete"


def write_digits(folder: Folder) -> Folder:
    if folder.has(_COMPLETE):
        return folder
    from sklearn.datasets import load_digits  # takes a second to import

    digits = load_digits()

    def write(index: int) -> None:
        png = io.BytesIO()
        Image.fromarray(np.rint(digits.images[index] * (255 / 16)).astype(np.uint8)).save(png, "PNG")
        folder.write(f"{digits.target[index]}/{index:04d}.png", png.getvalue())

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(write, range(len(digits.target))))
    folder.write(_COMPLETE, b"")
    return folder
