"""What the runs in a storage have held out stays so: the same data is cut as before, and grown data alike."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from swacal_ray.config import Settings
from swacal_ray.data.dataset import Dataset, Uncut
from swacal_ray.data.splits import HELD_OUT
from swacal_ray.errors import DamagedFileError, InputError, StorageError
from swacal_ray.stages.run_folder import CONFIG, RunFolder, twins
from swacal_ray.store import Folder

Runs = dict[Folder, list[str]]
"""Run folders, each with the names in it."""


def cut_as_before(data: Uncut, settings: Settings) -> Dataset:
    storage = Folder.at(settings.storage)
    if own := settings.name and _as_recorded(data, _runs(storage, [settings.name])):
        return own
    runs = _runs(storage, storage.names())
    return _as_recorded(data, runs) or data.cut(_earlier(runs, data.cutter.prefix))


def _as_recorded(data: Uncut, runs: Runs) -> Dataset | None:
    cutter = data.cutter
    # Format 1 cut exactly and stored no splits, only the fingerprint of the result.
    unrecorded = [
        run for run, names in runs.items() if CONFIG in names and not any(n.startswith("splits-") for n in names)
    ]
    if labels := " ".join(map(_data_of, unrecorded)):
        with suppress(InputError):
            if (exact := data.as_in_format_1()).fingerprint in labels:
                return exact

    for run in (run for run, names in runs.items() if cutter.file in names or run in unrecorded):
        for name in twins(cutter.file):
            with suppress(FileNotFoundError, DamagedFileError):
                return data.split(cutter.given(run.read_table(name)["split"].to_pylist()))
    return None


def _earlier(runs: Runs, prefix: str) -> dict[str, str]:
    earlier: dict[str, str] = {}
    for name, run in {n: run for run, names in runs.items() for n in names if n.startswith(prefix)}.items():
        with suppress(DamagedFileError):
            table = (whole := run.read_table(name)).filter(whole["drawn"])
            for digest, split in zip(table["digest"].to_pylist(), table["split"].to_pylist(), strict=True):
                earlier[digest] = min(earlier.get(digest, split), split, key=_rank)
    return earlier


def _runs(storage: Folder, names: list[str]) -> Runs:
    def listed(folder: Folder) -> list[str]:
        try:
            return folder.names()
        except StorageError as error:
            if isinstance(error.__cause__, PermissionError):  # someone else's
                return []
            raise

    folders = [storage / name for name in names]
    with ThreadPoolExecutor(16) as threads:
        return {run: found for run, found in zip(folders, threads.map(listed, folders), strict=True) if found}


def _data_of(folder: Folder) -> str:
    with suppress(InputError):  # a folder that is no run of this release, which matters only if it is the one meant
        run = RunFolder(folder).config()["run"]
        return run["data"] if run["first_format"] == 1 else ""
    return ""


def _rank(split: str) -> int:
    return HELD_OUT.index(split) if split in HELD_OUT else len(HELD_OUT)
