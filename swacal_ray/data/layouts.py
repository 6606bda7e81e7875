"""Picks the reader for what the settings point at."""

from dataclasses import replace

from swacal_ray.config.schema import Settings
from swacal_ray.config.sections import Data
from swacal_ray.data.digits import DIGITS, write_digits
from swacal_ray.data.folders import read_folders
from swacal_ray.data.jester import read_jester
from swacal_ray.data.labels import read_labels
from swacal_ray.data.manifest import Manifest, check_held_out, check_trainable
from swacal_ray.data.subsets import choose
from swacal_ray.data.tables import TABLES
from swacal_ray.errors import InputError
from swacal_ray.store.folder import Folder, StorageError


def read_manifest(settings: Settings) -> Manifest:
    data = settings.data
    if not (data.path or data.manifest):
        raise InputError("Say where the data is: data.path=FOLDER for class folders, or data.manifest=TABLE.")
    if data.path and data.path.lower().endswith(TABLES):
        raise InputError(f"data.path is a folder. Give a table as data.manifest={data.path}.")
    if data.path == DIGITS:
        manifest = read_folders(write_digits(Folder.at(settings.cache) / "digits"))
    else:
        manifest = _read(data.path, data.manifest, data)
    if settings.model.checkpoint:
        check_held_out(manifest)
        manifest = replace(manifest, test_from_val=all(example.split != "test" for example in manifest.examples))
    else:
        check_trainable(manifest)
    return choose(manifest, settings)


def read_other(location: str, data: Data) -> Manifest:
    """A further data set, as a folder or a table. It has the main one's columns, but need not have its splits."""
    data = data.model_copy(update={"split_column": None})
    return _read(None, location, data) if location.lower().endswith(TABLES) else _read(location, None, data)


def _read(folder: str | None, table: str | None, data: Data) -> Manifest:
    root = Folder.at(folder) if folder else None
    try:
        if table:
            return read_labels(table, data, root)
        assert root is not None
        return (read_jester(root) or read_folders(root, clips=True)) if data.frames else read_folders(root)
    except (StorageError, OSError) as error:
        raise InputError(f"{table or folder} cannot be listed: {error.__cause__ or error}") from None
