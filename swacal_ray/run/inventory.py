"""The runs in a storage folder, as they are now."""

import glob
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC
from typing import Any

from swacal_ray.errors import InputError, StorageError, SwacalError
from swacal_ray.stages.run_folder import CONFIG, PAGE, REPORT, RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.store.lease import is_held


def runs_in(storage: Folder) -> list[RunFolder]:
    """Whatever else lies there is passed over."""
    try:
        return _runs_among(storage.impatient() / name for name in storage.impatient().names())
    except StorageError as error:
        raise InputError(f"{storage} cannot be listed: {error.__cause__ or error}") from None


def runs_at(place: str) -> list[RunFolder]:
    """The run that lies there, or those in a storage folder, or those that a pattern with `*` or `?` fits."""
    folder = Folder.at(place).impatient()
    if own := _runs_among([folder]):
        return own
    if not glob.has_magic(place) or folder.names():
        return runs_in(folder) if folder.has("") and folder.size("") is None else []
    prefix = "" if folder.is_local else f"{folder.url.partition(':')[0]}://"
    return _runs_among(Folder(prefix + path) for path in sorted(folder.request(lambda: folder.fs.glob(folder.url))))


def files_in(folder: Folder) -> dict[str, int]:
    """The size of each, by its path below the folder. Links are not followed."""
    start = len(folder.fs._strip_protocol(folder.url).rstrip("/")) + 1
    found: dict[str, Any] = folder.request(lambda: folder.fs.find(folder.url, detail=True))
    return {path[start:]: info["size"] for path, info in found.items() if path[start:] and not info.get("islink")}


def model_id_of(run: RunFolder, report: Json) -> str | None:
    """A report of format 1 has none, so it is computed from the model, if that is whole."""
    if report.get("model_id") or not report:
        return report.get("model_id")
    from swacal_ray.methods.card import read_card, tensors_of
    from swacal_ray.methods.identity import model_id

    with suppress(SwacalError, FileNotFoundError):
        return model_id(read_card(run.model), tensors_of(run.model))
    return None


def summary_of(run: RunFolder) -> Json:
    """A run that a later release has written, or that has lost its settings, is `unreadable`."""
    files = files_in(run.root)
    latest = next(name for name in (REPORT, CONFIG, f".{CONFIG}") if name in files)
    date = run.root.request(lambda: run.root.fs.modified((run.root / latest).url)).astimezone(UTC)
    try:
        report, is_study = run.last_report(), run.config().get("recipe") == "study"
        state = (
            "running" if is_held(run.root) else "finished" if report or (is_study and PAGE in files) else "unfinished"
        )
    except InputError:
        report, state = {}, "unreadable"
    test = report["methods"][report["selected"]]["test"] if report else {}
    summary = {"name": run.name, "state": state, "date": date.isoformat(timespec="seconds")}
    summary |= {"selected": report.get("selected"), "model_id": model_id_of(run, report), "pruned": run.is_pruned}
    return summary | {name: test.get(name) for name in ("accuracy", "nll", "ece")} | {"bytes": sum(files.values())}


def _runs_among(folders: Iterable[Folder]) -> list[RunFolder]:
    def is_run(folder: Folder) -> bool:
        with suppress(StorageError):  # a file, or someone else's
            return folder.has(REPORT) or (folder.has(CONFIG) and bool((folder / ".lease").names()))
        return False

    with ThreadPoolExecutor(16) as threads:
        listed = list(folders)
        return [RunFolder(folder) for folder, found in zip(listed, threads.map(is_run, listed), strict=True) if found]
