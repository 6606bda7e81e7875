"""Picks the reader for what the settings point at."""

from swacal_ray.config.sections import Data
from swacal_ray.data.digits import DIGITS, write_digits
from swacal_ray.data.folders import read_folders
from swacal_ray.data.jester import read_jester
from swacal_ray.data.labels import read_labels
from swacal_ray.data.manifest import Manifest
from swacal_ray.data.subsets import choose
from swacal_ray.errors import InputError
from swacal_ray.store.folder import Folder, StorageError


def read_manifest(data: Data, cache: Folder) -> Manifest:
    try:
        return choose(_read(data, cache), data)
    except (StorageError, OSError) as error:
        raise InputError(f"{data.manifest or data.path} cannot be listed: {error.__cause__ or error}") from None


def _read(data: Data, cache: Folder) -> Manifest:
    if data.path == DIGITS:
        return read_folders(write_digits(cache / "digits"))
    root = Folder.at(data.path) if data.path else None
    if data.manifest:
        return read_labels(data.manifest, root)
    if root is None:
        raise InputError("Say where the data is: data.path=FOLDER for class folders, or data.manifest=TABLE.")
    if root.url.lower().endswith((".csv", ".tsv", ".parquet")):
        raise InputError(f"data.path is a folder. Give a table as data.manifest={data.path}.")
    if not data.frames:
        return read_folders(root)
    return read_jester(root) or read_folders(root, clips=True)
