"""Where MLflow keeps its record, and how it is kept from calling home."""

import os
from pathlib import Path
from urllib.parse import quote, unquote

from swacal_ray.config import Settings
from swacal_ray.errors import InputError
from swacal_ray.redact import redact_uri
from swacal_ray.store import Folder

OFF = "off"
SQLITE = "sqlite:///"
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_LOGGING_LEVEL": "ERROR"}
_SERVERS = ("http://", "https://", "databricks", "arn:")
_DATABASES = (SQLITE, "postgresql", "mysql", "mssql")


def given_uri(settings: Settings) -> str:
    """`tracking.uri`, else `MLFLOW_TRACKING_URI`, else a SQLite file in `storage`, or in `runs/` if that is S3."""
    folder = settings.storage if Folder.at(settings.storage).is_local else Settings().storage
    return (
        settings.tracking.uri
        or os.environ.get("MLFLOW_TRACKING_URI")
        or f"{SQLITE}{quote(folder, safe='/~:')}/mlflow.db"
    )


def tracking_uri(settings: Settings) -> str:
    """Checked, and with an absolute path if it is a file."""
    uri = given_uri(settings)
    if uri != OFF and not uri.startswith(_SERVERS + _DATABASES):
        raise InputError(
            f"tracking.uri={redact_uri(uri)} is not a server (http://…), a database (sqlite:///FILE) or `{OFF}`."
        )
    if not (file := sqlite_file(uri)):
        return uri
    return SQLITE + quote(str(file)) + "".join(uri.partition("?")[1:])


def is_server(uri: str) -> bool:
    return uri.startswith(_SERVERS)


def sqlite_file(uri: str) -> Path | None:
    return Path(Folder.at(unquote(uri.removeprefix(SQLITE).partition("?")[0])).url) if uri.startswith(SQLITE) else None
