"""`swacal ui`: MLflow's pages for the runs in a storage folder."""

import os
import socket
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress

import psutil

from swacal_ray.config import Settings
from swacal_ray.errors import InputError, SwacalError
from swacal_ray.redact import redact_uri
from swacal_ray.reporting.tracking_uri import OFF, QUIET, is_server, sqlite_file, tracking_uri

_HOST = "127.0.0.1"


def ui(settings: Settings, port: int, browser: bool) -> None:
    uri = tracking_uri(settings)
    if is_server(uri):
        return _show(redact_uri(uri).replace("***@", "").removesuffix("?***"), browser)
    if uri == OFF or ((database := sqlite_file(uri)) and not database.exists()):
        raise InputError(f"There are no runs at {uri}. Give the storage=… or tracking.uri=… that you trained with.")
    if _is_listening(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    # The address goes in the environment, where other users cannot read a password from it.
    environment = QUIET | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    options = ["--host", _HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    with tempfile.TemporaryFile("w+") as log:  # shown only if the server stops
        _serve(psutil.Popen(command, env=environment | dict(os.environ), stdout=log, stderr=log), port, browser)
        log.seek(0)
        raise SwacalError(f"The MLflow server stopped.\n{log.read()[-2000:]}")


def _serve(server: psutil.Popen, port: int, browser: bool) -> None:
    try:
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            _show(f"http://{_HOST}:{port}", browser)
        server.wait()
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.terminate()


def _show(url: str, browser: bool) -> None:
    print(f"MLflow is at {url}", flush=True)
    if browser:
        webbrowser.open(url)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
