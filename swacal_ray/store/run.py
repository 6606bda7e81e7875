"""The run folder, which is the truth about a run. `docs/run-folder.md` describes its files."""

import uuid
from dataclasses import dataclass
from importlib.metadata import version
from platform import python_version

import yaml

from swacal_ray import __version__
from swacal_ray.config.load import Flat
from swacal_ray.config.schema import Settings
from swacal_ray.errors import InputError
from swacal_ray.redact import redact_uri
from swacal_ray.store.folder import FORMAT, Folder, Json, StorageError, check_format
from swacal_ray.store.stage import StageFiles

CONFIG = "config.yaml"
REPORT = "report.json"
PAGE = "report.html"
INPUTS = "inputs.png"
_LIBRARIES = ("torch", "torchvision", "timm", "ray", "mlflow", "numpy", "pillow")


def check_writable(folder: Folder, setting: str) -> None:
    probe = f".probe-{uuid.uuid4().hex}"
    try:
        folder.impatient().write(probe, b"")
        folder.impatient().remove(probe)
    except (StorageError, OSError) as error:
        remedy = "Choose a folder that you can write to."
        if not folder.is_local:
            remedy = "Check that the bucket exists, that your AWS credentials may write to it, and AWS_ENDPOINT_URL."
        raise InputError(f"{setting}={folder} cannot be written: {error.__cause__ or error}. {remedy}") from None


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

    def stage(self, kind: str, key: str) -> StageFiles:
        home = self.root / ("trunk" if kind == "trunk" else "branches") / key
        return StageFiles(home, self.root / "snapshots" / key, self.root / "checkpoints" / f"{kind}-{key}")

    def config(self) -> Json:
        config: Json = yaml.safe_load(self.root.read(CONFIG))
        check_format(config.get("format"), str(self.root / CONFIG))
        return config

    def report(self, fingerprint: str) -> Json | None:
        """The stored report, if it is complete and answers the settings with this fingerprint."""
        report = self.root.read_json(REPORT) if self.root.has(REPORT) else {}
        return report if report.get("fingerprint") == fingerprint else None

    def check_identity(self, identity: Flat) -> None:
        """Refuse a folder that holds another run's data or trunk, or that is not a run at all."""
        if not self.root.has(CONFIG):
            if self.root.names():
                raise InputError(f"{self.root} is not a run, and it is not empty. Choose another name or storage.")
            return
        stored = self.config()["run"]["identity"]
        keys = [key for key in identity | stored if stored.get(key) != identity.get(key)]
        if keys:
            lines = [f"  {key}: was {stored.get(key)}, now {identity.get(key)}" for key in keys]
            raise InputError(
                "\n".join([f"{self.root} was trained with other data or another trunk:", *lines])
                + "\nChoose another name, or leave `name` out to get one for these settings."
            )

    def record(self, settings: Settings, identity: Flat) -> None:
        """Write `config.yaml`. The run's id is drawn once, and is how MLflow finds the run again."""
        run_id = self.config()["run"]["id"] if self.root.has(CONFIG) else uuid.uuid4().hex
        config: Json = {"format": FORMAT} | settings.resolved() | {"name": self.name}
        config["tracking"]["uri"] = settings.tracking.uri and redact_uri(settings.tracking.uri)
        config["cluster"]["address"] = settings.cluster.address and redact_uri(settings.cluster.address)
        config["run"] = {"id": run_id, "identity": identity}
        config["versions"] = {"swacal-ray": __version__, "python": python_version()}
        config["versions"] |= {name: version(name) for name in _LIBRARIES}
        self.root.write(CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
