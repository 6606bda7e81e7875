"""`swacal prune`: removes what only resuming and the losing methods need, and packs that no run uses."""

import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from swacal_ray.errors import InputError
from swacal_ray.run.inventory import files_in, runs_in
from swacal_ray.run.publication import are_results_whole
from swacal_ray.stages.run_folder import PRUNED, RunFolder
from swacal_ray.store import Folder
from swacal_ray.store.lease import Lease, is_held

Sizes = dict[str, int]
"""The bytes that go, by their folder."""
Doomed = dict[Folder, dict[str, int]]
_CACHE = ".cache"
_OF_STAGES = ("trunk", "snapshots", "branches", "checkpoints")
_OURS = (".safetensors", ".parquet", ".json", ".partial", ".bin")
_PACK = re.compile(r"[0-9a-f]{12}")


def prune(place: str, confirm: Callable[[Sizes], bool]) -> Sizes:
    """`place` is a run, or a storage's cache. Returns what was removed, which is nothing unless `confirm` agrees."""
    (storage, name), run = Folder.holding(place), RunFolder(Folder.at(place))
    if name == _CACHE:
        doomed = _unused_packs(storage, [pack for pack in run.root.names() if _PACK.fullmatch(pack)], runs_in(storage))
        return _removed(doomed) if doomed and confirm(_sizes(doomed)) else {}
    if not RunFolder(run.root.impatient()).last_report():
        raise InputError(f"{run.root} is not a finished run. All of an unfinished one serves to resume it.")
    if is_held(run.root):
        raise InputError(f"{run.root} is in use. Wait for that job, or stop it.")
    if not (shown := _doomed(run, storage)) or not confirm(_sizes(shown)):
        return {}
    with Lease(run.root, lambda text: None):
        if not are_results_whole(run, run.report()):
            raise InputError(f"The results of {run.root} are not whole. First repeat the command that trained it.")
        run.root.write_json(PRUNED, {})  # first, so that whatever is missing after a kill is known to be pruned
        return _removed({folder: files for folder, files in _doomed(run, storage).items() if folder in shown})


def what_is_given_up(place: str) -> list[str]:
    """Besides the losing methods."""
    report = RunFolder(Folder.at(place).impatient()).last_report()
    losses = {
        "This sweep has trials left, and cannot go on with them afterwards.": report.get("fingerprint", "") is None,
        "This run is of format 1. To add `unknown`, `monitor` and `adapt`, first repeat the command that trained it "
        "with eval.unknown_share=0.05. Afterwards that takes training it again.": report.get("format") == 1,
    }
    return [text for text, applies in losses.items() if applies]


def _doomed(run: RunFolder, storage: Folder) -> Doomed:
    others, config = [other for other in runs_in(storage) if other.root.url != run.root.url], run.config()
    named = [file for other in others for file in _weights_named_by(other)]

    def is_named(path: str) -> bool:  # by its end alone, as a relative path may start anywhere
        return any(f"/{file}".endswith(f"/{path}") for file in named)

    own = {
        run.root / name: {f: size for f, size in _our_files(run.root / name).items() if not is_named(f"{name}/{f}")}
        for name in _OF_STAGES
    }
    packs = [] if config["data"]["cache"] else config["run"].get("packs", [])
    return {folder: files for folder, files in own.items() if files} | _unused_packs(storage, packs, others)


def _unused_packs(storage: Folder, packs: list[str], runs: list[RunFolder]) -> Doomed:
    """A live job may use a pack that it has not recorded. Should one be removed under a job, it is packed again."""
    if any(is_held(run.root) for run in runs):
        return {}
    used = {pack for run in runs if not run.is_pruned for pack in _config_of(run).get("run", {}).get("packs", ())}
    unused = (storage / _CACHE / pack for pack in packs if pack not in used and _PACK.fullmatch(pack))
    return {folder: files for folder in unused if (files := _our_files(folder))}


def _weights_named_by(run: RunFolder) -> list[str]:
    model = _config_of(run).get("model", {})
    return [model[key] for key in ("checkpoint", "pretrained") if isinstance(model.get(key), str)]


def _config_of(run: RunFolder) -> dict[str, Any]:
    with suppress(InputError):
        return run.config()
    return {}


def _our_files(folder: Folder) -> dict[str, int]:
    if folder.is_local and Path(folder.url).is_symlink():  # others may share what it leads to
        return {}
    return {path: size for path, size in files_in(folder).items() if path.endswith(_OURS)}


def _sizes(doomed: Doomed) -> Sizes:
    return {folder.url: sum(files.values()) for folder, files in doomed.items()}


def _removed(doomed: Doomed) -> Sizes:
    for folder, files in doomed.items():
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(folder.remove, files))
        for inner, *_ in os.walk(folder.url, topdown=False) if folder.is_local else ():
            with suppress(OSError):  # it holds a file of the user's
                Path(inner).rmdir()
    return _sizes(doomed)
