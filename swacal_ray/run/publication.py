"""Replaces a run's results. Each file is switched whole, and only files that the last results named are removed."""

from collections.abc import Iterable
from contextlib import suppress

from swacal_ray.errors import DamagedFileError
from swacal_ray.methods.card import CARD, name_for, read_card
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Json
from swacal_ray.store.seal import checksum


class Publication:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.files: dict[str, str | None] = {}
        """The checksum of each that has been written, by its path below the run folder. None if users may edit it."""
        self._former = set(run.last_report().get("files", ()))
        with suppress(FileNotFoundError, DamagedFileError):
            card = read_card(run.model)
            self._former |= {f"model/{name}" for name in (*card.files, card.reference) if name}

    def write(self, path: str, data: bytes, is_checked: bool = True) -> None:
        self.run.root.write(path, data)
        self.files[path] = checksum(data) if is_checked else None

    def write_named(self, name: str, data: bytes) -> str:
        """A file of the model. Returns its name, which has the checksum in it."""
        self.write(f"model/{(name := name_for(data, name))}", data)
        return name

    def remove_former(self) -> None:
        for path in sorted(self._former - self.files.keys() - {f"model/{CARD}"}):
            folder, _, name = path.rpartition("/")
            if folder in ("", "model", "predictions") and name.strip("."):  # whatever a foreign report may list
                self.run.root.remove(path)


def is_whole(run: RunFolder, report: Json) -> bool:
    """Whether the results are as they were written, and every method still has its files, unless those were pruned."""
    used = [file for row in report["methods"].values() for file in _files_of(row["blueprint"])]
    return are_results_whole(run, report) and (run.is_pruned or run.has_all(used))


def are_results_whole(run: RunFolder, report: Json) -> bool:
    checked = {path: stored for path, stored in report["files"].items() if stored}
    return run.has_all(report["files"]) and all(checksum(run.root.read(p)) == stored for p, stored in checked.items())


def _files_of(blueprint: Json) -> Iterable[str]:
    fitted = (blueprint.get("calibrator"), *blueprint.get("scorers", {}).values())
    return filter(None, [*blueprint["members"], blueprint.get("frozen"), *(one["file"] for one in fitted if one)])
