"""The layouts that `data.source` names. Unless told, the first that fits is taken."""

from collections import Counter
from dataclasses import replace

from swacal_ray.config import Settings
from swacal_ray.data.groups import with_groups
from swacal_ray.data.manifest import SPLITS, Manifest, check_held_out, check_trainable
from swacal_ray.data.sources.archive import Archive
from swacal_ray.data.sources.base import Source
from swacal_ray.data.sources.digits import Digits
from swacal_ray.data.sources.folders import Folders
from swacal_ray.data.sources.jester import Jester
from swacal_ray.data.sources.label_table import LabelTable
from swacal_ray.data.sources.metadata import Metadata
from swacal_ray.data.sources.parquet import Parquet
from swacal_ray.data.sources.webdataset import WebDataset
from swacal_ray.data.subsets import choose
from swacal_ray.data.tables import TABLES
from swacal_ray.errors import InputError, StorageError, some
from swacal_ray.parts import find
from swacal_ray.store import Folder
from swacal_ray.user_code import code_digests

SOURCES: dict[str, type[Source]] = {
    part.name: part for part in (Digits, Parquet, LabelTable, WebDataset, Archive, Jester, Metadata, Folders)
}


def read_manifest(settings: Settings) -> Manifest:
    data = settings.data
    if not (data.path or data.manifest or ":" in (data.source or "")):
        raise InputError("Say where the data is: data.path=FOLDER for class folders, or data.manifest=TABLE.")
    manifest = _read(settings)
    if settings.model.checkpoint:
        check_held_out(manifest)
        manifest = replace(manifest, test_from_val=all(example.split != "test" for example in manifest.examples))
    else:
        check_trainable(manifest)
    return choose(manifest, settings)


def read_other(location: str, settings: Settings, **for_table: str | None) -> Manifest:
    """A further data set, as a folder or a table. It has the main one's columns, but need not have its splits."""
    if location.lower().endswith(TABLES):
        return _read(settings, manifest=location, source=None, **{"path": None, "split_column": None} | for_table)
    own = None if settings.data.source in SOURCES else settings.data.source
    return _read(settings, path=location, manifest=None, source=own)


def _read(settings: Settings, **changes: str | None) -> Manifest:
    data = settings.data.model_copy(update=changes)
    kinds = [find(data.source, SOURCES, Source)] if data.source else SOURCES.values()
    sources = (kind(data, Folder.at(settings.cache), Folder.at(settings.storage)) for kind in kinds)
    try:
        source = next(source for source in sources if data.source or source.fits())
        if data.path and data.path.lower().endswith(TABLES) and not (data.source or isinstance(source, Parquet)):
            raise InputError(f"data.path is a folder. Give a table as data.manifest={data.path}.")
        manifest = source.manifest()
    except (StorageError, OSError) as error:
        raise InputError(f"{data.manifest or data.path} cannot be listed: {error.__cause__ or error}") from None
    counts = Counter(example.id for example in manifest.examples)
    if bad := [e.id for e in manifest.examples if counts[e.id] > 1 or e.split not in SPLITS]:
        raise InputError(f"Each example needs an id of its own, and a split of {', '.join(SPLITS)}: {some(bad)}.")
    return replace(with_groups(manifest, data.group_column), read=source.read, code=code_digests(source.reference()))
