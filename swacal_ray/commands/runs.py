"""`swacal runs`: what a storage folder holds."""

from concurrent.futures import ThreadPoolExecutor

from swacal_ray.errors import InputError
from swacal_ray.run.inventory import runs_in, summary_of
from swacal_ray.store import Folder, Json


def runs(storage: str) -> list[Json]:
    """The oldest first."""
    folder = Folder.at(storage).impatient()
    if not (found := runs_in(folder)) and folder.is_local and not folder.has(""):
        raise InputError(f"There is no folder {folder}. Give the storage that you trained with.")
    with ThreadPoolExecutor(4) as threads:
        return sorted(threads.map(summary_of, found), key=lambda summary: summary["date"])
