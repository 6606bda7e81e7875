"""MLflow's registry of models. Unlike the record of a run, this is what the command is for, so a failure counts."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from swacal_ray.errors import SwacalError
from swacal_ray.redact import redact, redact_uri
from swacal_ray.reporting.records import model_record, report_key
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Json
from swacal_ray.store.documents import decode_table, encode_table

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"
_REPORT, _CLASSES = "swacal.report", "swacal.classes"


class Registry(Tracker):
    @contextmanager
    def explaining(self) -> Iterator[None]:
        from mlflow.exceptions import MlflowException

        try:
            yield
        except (MlflowException, OSError) as error:
            cause = redact(str(error).replace(self.uri, redact_uri(self.uri))).splitlines()[0]
            raise SwacalError(f"MLflow at {redact_uri(self.uri)} has failed: {cause}") from None

    def register(self, name: str, run: RunFolder, report: Json, held_out: pa.Table) -> "ModelVersion":
        """Once for each report. A run that MLflow lacks is logged first."""
        from mlflow.exceptions import MlflowException

        client, key = self.experiment.client, report_key(report)
        try:
            client.get_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            client.create_registered_model(name)
        for version in client.search_model_versions(f"tags.`{_REPORT}` = '{key}'"):
            if version.name == name:
                return version

        wanted = [self.experiment.id], f"tags.`{_REPORT}` = '{key}' and attributes.status = 'FINISHED'"
        if not client.search_runs(*wanted):
            self.experiment.complete(model_record(run, report))
        run_id = client.search_runs(*wanted)[0].info.run_id
        outputs: Any = client.get_run(run_id).outputs
        logged = (client.get_logged_model(one.model_id) for one in outputs.model_outputs)
        model = max(logged, key=lambda one: one.creation_timestamp)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, f"{key}.parquet").write_bytes(encode_table(held_out))
            Path(scratch, f"{key}.json").write_text(json.dumps(report["classes"]))
            client.log_artifacts(run_id, scratch, "held-out")
        tags = {_REPORT: key, "swacal.run": str(run.root), "swacal.selected": report["selected"]}
        return client.create_model_version(name, model.artifact_location, run_id, tags, model_id=model.model_id)

    def champion(self, name: str) -> "ModelVersion | None":
        version = self.experiment.client.get_registered_model(name).aliases.get(CHAMPION)
        return None if version is None else self.experiment.client.get_model_version(name, version)

    def held_out(self, version: "ModelVersion") -> tuple[pa.Table, list[str]] | None:
        """How it did on its validation split, and its classes. None if swacal did not register it."""
        with suppress(KeyError), tempfile.TemporaryDirectory() as scratch:
            key = version.tags[_REPORT]
            folder = Path(self.experiment.client.download_artifacts(str(version.run_id), "held-out", scratch))
            table = decode_table((folder / f"{key}.parquet").read_bytes(), f"version {version.version}'s record")
            return table, json.loads((folder / f"{key}.json").read_text())
        return None

    def download(self, version: "ModelVersion", scratch: str) -> Path:
        """Its `model/`."""
        from mlflow.artifacts import download_artifacts

        return Path(download_artifacts(version.source, dst_path=scratch, tracking_uri=self.uri), "data/model")

    def conclude(self, version: "ModelVersion", wins: bool, reason: str) -> None:
        self.experiment.client.update_model_version(version.name, version.version, reason)
        if wins:
            self.experiment.client.set_registered_model_alias(version.name, CHAMPION, version.version)
