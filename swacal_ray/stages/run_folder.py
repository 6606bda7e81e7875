"""The run folder, which is the truth about a run. `docs/run-folder.md` describes its files."""

import uuid
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version

import yaml

from swacal_ray.config import DEFAULTS, Flat, Settings
from swacal_ray.errors import InputError
from swacal_ray.redact import redact_uri
from swacal_ray.stages import upgrade
from swacal_ray.store import FORMAT, Folder, Json, check_format
from swacal_ray.version import __version__

CONFIG, REPORT, PAGE, INPUTS = "config.yaml", "report.json", "report.html", "inputs.png"
_LIBRARIES = ("torch", "torchvision", "timm", "ray", "mlflow", "numpy", "pillow")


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
        if not self.root.has(CONFIG):
            return {}
        config: Json = yaml.safe_load(self.root.read(CONFIG))
        check_format(config.get("format") if isinstance(config, dict) else None, str(self.root / CONFIG))
        return upgrade.config(config)

    def report(self) -> Json:
        return upgrade.report(self.root.read_json(REPORT))

    def check_identity(self, identity: Flat, data: str) -> None:
        """Refuse a folder that holds another run's data or trunk, or that is not a run at all."""
        if not (run := self.config().get("run")):
            if self.root.names():
                raise InputError(f"{self.root} is not a run, and it is not empty. Choose another name or storage.")
            return
        was, now = DEFAULTS | run["identity"], DEFAULTS | identity
        if keys := [key for key in was | now if was.get(key) != now.get(key)]:
            was["data"], now["data"] = run["data"], data
            lines = [f"  {key}: was {was.get(key)}, now {now.get(key)}" for key in keys]
            raise InputError(
                "\n".join([f"{self.root} was trained with other data or another trunk:", *lines])
                + "\nChoose another name, or leave `name` out to get one for these settings."
            )

    def record(self, settings: Settings, identity: Flat, data: str) -> None:
        """Write `config.yaml`. The run's id is drawn once, and is how MLflow finds the run again."""
        config: Json = {"format": FORMAT} | settings.resolved() | {"name": self.name}
        config["tracking"]["uri"] = settings.tracking.uri and redact_uri(settings.tracking.uri)
        config["cluster"]["address"] = settings.cluster.address and redact_uri(settings.cluster.address)
        run = self.config().get("run") or {"id": uuid.uuid4().hex, "first_format": FORMAT}
        config["run"] = run | {"data": data, "identity": identity}
        config["versions"] = {"swacal-ray": __version__, "python": python_version()}
        config["versions"] |= {name: version(name) for name in _LIBRARIES}
        self.root.write(CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
