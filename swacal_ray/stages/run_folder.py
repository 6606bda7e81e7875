"""The run folder, which is the truth about a run. `docs/run-folder.md` describes its files."""

import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version

from swacal_ray.config import DEFAULTS, Flat, Settings
from swacal_ray.data.cuts import Cut
from swacal_ray.errors import DamagedFileError, InputError
from swacal_ray.redact import redact_uri
from swacal_ray.stages import upgrade
from swacal_ray.store import FORMAT, Folder, Json
from swacal_ray.store.documents import decode_yaml, encode_page, encode_yaml
from swacal_ray.store.seal import is_broken, seal_of
from swacal_ray.version import __version__

CONFIG, REPORT, PAGE, INPUTS = "config.yaml", "report.json", "report.html", "inputs.png"
LABEL_ISSUES, PRUNED, USED = "label_issues.csv", "pruned.json", "used.json"
_LIBRARIES = ("torch", "torchvision", "timm", "ray", "mlflow", "numpy", "pillow")


def twins(name: str) -> tuple[str, str]:
    """A file that nothing could make again is stored twice."""
    return f".{name}", name


@dataclass(frozen=True)
class RunFolder:
    root: Folder

    @property
    def name(self) -> str:
        return self.root.url.rpartition("/")[2]

    @property
    def predictions(self) -> Folder:
        return self.root / "predictions"

    @property
    def model(self) -> Folder:
        return self.root / "model"

    def config(self) -> Json:
        """Empty if the run does not exist."""
        damaged = None
        for name in reversed(twins(CONFIG)):
            try:
                return upgrade.config(decode_yaml(self.root.read(name), str(self.root / name)))
            except FileNotFoundError:
                continue
            except DamagedFileError as error:
                damaged = damaged or error.file
        if damaged:
            raise InputError(f"{damaged} is damaged. Put back the copy that MLflow has, or choose another name.")
        return {}

    def report(self) -> Json:
        return upgrade.report(self.root.read_json(REPORT))

    def last_report(self) -> Json:
        """Empty if there is none that can be read."""
        with suppress(FileNotFoundError, DamagedFileError):
            return self.report()
        return {}

    @property
    def is_adapted(self) -> bool:
        return "adapted_from" in self.config().get("run", {})

    @property
    def is_pruned(self) -> bool:
        return self.root.has(PRUNED)

    def check_not_pruned(self, replace: bool) -> None:
        """For a command that needs more than the stored results."""
        if self.is_pruned and not replace:
            raise InputError(
                f"{self.root} was pruned, and no longer has the weights that this command needs. Choose another name, "
                "or add replace=true to train it again from the start."
            )

    def holds_sweep(self) -> bool:
        """Whether the results are a sweep's."""
        return "sweep" in report if (report := self.last_report()) else self.config().get("run", {}).get("swept", False)

    def has_all(self, paths: Iterable[str]) -> bool:
        files = [path.rpartition("/") for path in paths]
        listed = {folder: set((self.root / folder).names()) for folder in {file[0] for file in files}}
        return all(name in listed[folder] for folder, _, name in files)

    def is_whole(self, cut: Cut) -> bool:
        """As to the files that the report does not list."""
        with suppress(FileNotFoundError):
            files = [self.root.read(name) for name in (*twins(CONFIG), *twins(cut.file), PAGE)]
            return all(seal_of(data) and not is_broken(data) for data in files)
        return False

    def differences(self, identity: Flat) -> Flat:
        """What was recorded, wherever `identity` is another."""
        run = self.config()["run"]
        was, now = DEFAULTS | run["identity"], DEFAULTS | identity
        unknown = {"model imports"} - was.keys() if run["first_format"] == 1 else set()
        return {key: was.get(key) for key in was | now if was.get(key) != now.get(key) and key not in unknown}

    def check_identity(self, identity: Flat, data: str) -> None:
        """Refuse a folder that holds another run's data or trunk, or that is not a run at all."""
        if not (run := self.config().get("run")):
            if self.root.names():
                raise InputError(f"{self.root} is not a run, and it is not empty. Choose another name or storage.")
        elif was := self.differences(identity):
            was, now = was | ({"data": run["data"]} if "data" in was else {}), DEFAULTS | identity | {"data": data}
            lines = [f"  {key}: was {value}, now {now.get(key)}" for key, value in was.items()]
            raise InputError(
                "\n".join([f"{self.root} was trained with other data or another trunk:", *lines])
                + "\nChoose another name, or leave `name` out to get one for these settings."
            )

    def record(self, settings: Settings, facts: Json) -> None:
        """Write `config.yaml`. The run's id is drawn once, and is how MLflow finds the run again."""
        config: Json = settings.resolved() | {"name": self.name, "replace": False}
        config["tracking"]["uri"] = settings.tracking.uri and redact_uri(settings.tracking.uri)
        config["cluster"]["address"] = settings.cluster.address and redact_uri(settings.cluster.address)
        config["run"] = (self.config().get("run") or {"id": uuid.uuid4().hex, "first_format": FORMAT}) | facts
        config["versions"] = {"swacal-ray": __version__, "python": python_version()}
        config["versions"] |= {name: version(name) for name in _LIBRARIES}
        for name in twins(CONFIG):
            self.root.write(name, encode_yaml(config))

    def write_page(self, html: str) -> None:
        self.root.write(PAGE, encode_page(html))
