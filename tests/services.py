"""Real servers on loopback, and ways to make them fail."""

import json
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress

import pytest

from support import TESTS, free_port, is_listening, wait_for

SECRET = "not-a-real-secret-8213"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed; .ci/run shows how to get it")


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


class Minio:
    def __init__(self, commands):
        self.commands, self.port = commands, free_port()
        self.start()

    def start(self):
        settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": "tester"}
        command = program("minio"), "server", self.commands.folder / "minio", "--address", f"127.0.0.1:{self.port}"
        self.process = self.commands.start(*command, MINIO_ROOT_PASSWORD=SECRET, **settings)
        wait_for(lambda: answers(f"http://127.0.0.1:{self.port}/minio/health/cluster"))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port. While `slow` is set, an upload of a snapshot hangs half way and then breaks."""

    daemon_threads = True

    def __init__(self, target, port=0):
        super().__init__(("127.0.0.1", port), None)
        self.target, self.slow, self.holding = target, threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            threading.Thread(target=self._pump, args=(server, client), daemon=True).start()
            self._pump(client, server)

    def _pump(self, source, sink):
        sent = None  # of a slow upload
        with suppress(OSError):
            while data := source.recv(65536):
                if self.slow.is_set() and data.startswith(b"PUT ") and b"/snapshots/" in data.split(b"\r\n")[0]:
                    sent = 0
                if sent is not None and (sent := sent + len(data)) > 300_000:
                    self.holding.set()
                    wait_for(lambda: not self.slow.is_set())
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class MlflowServer:
    def __init__(self, commands):
        self.port, self.database = free_port(), commands.folder / "server.db"
        self.url = f"http://127.0.0.1:{self.port}"
        store = "--backend-store-uri", f"sqlite:///{self.database}", "--artifacts-destination", "s3://bucket/mlflow"
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
        command = "mlflow", "server", "--port", self.port, "--workers", 1, *store
        commands.start(*command, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", **quiet)

    def wait(self):
        wait_for(lambda: answers(f"{self.url}/health"))

    def runs(self, run_folder):
        """The parents and the children that stand for a run folder."""
        from mlflow import MlflowClient

        client = MlflowClient(self.url)
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        runs = client.search_runs(experiments, f"tags.`swacal.run` = '{run_folder}'")
        children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
        return client, [run for run in runs if run not in children], children


def keep_stock_ray_offline(commands):
    """For a cluster that the tests start themselves. With this file Ray asks no cloud who it is."""
    (commands.folder / "home/ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    commands.environment |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": "lo",
        "RAY_idle_worker_killing_time_threshold_ms": "30000",
    }
    commands.run("ray", "get-auth-token", "--generate")


class RayCluster:
    """A head with its job server, and two nodes of one CPU each."""

    def __init__(self, commands):
        self.commands, port, dashboard = commands, free_port(), free_port()
        self.address, self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        keep_stock_ray_offline(commands)
        self._process = commands.start(
            sys.executable, TESTS / "cluster/nodes.py", port, dashboard, stdin=subprocess.PIPE
        )
        self._sent, self.nodes = 0, []
        self.fill()
        wait_for(lambda: is_listening(dashboard))

    def fill(self):
        while len(self.nodes) < 2:
            self._send("add")

    def add(self, first_on_path):
        self._send(f"add {first_on_path}")
        return self.nodes[-1]

    def drop(self, node):
        self._send(node)

    def leftovers(self):
        """The placement groups and the actors that some job has left."""
        groups = [group for group in self._state("placement_groups") if group["state"] != "REMOVED"]
        actors = [actor["class_name"] for actor in self._state("actors") if actor["state"] != "DEAD"]
        # Ray Data and Ray Tune keep a few idle services for the life of a cluster, whoever first uses them.
        services = "_StatsActor", "_AutoscalingCoordinatorActor", "ActorLocationTracker", "AutoscalingRequester"
        return groups + [name for name in actors if name not in services]

    def _state(self, kind):
        token = (self.commands.folder / "home/.ray/auth_token").read_text().strip()
        request = urllib.request.Request(
            f"{self.url}/api/v0/{kind}?limit=10000", None, {"Authorization": f"Bearer {token}"}
        )
        with urllib.request.urlopen(request) as response:
            return json.load(response)["data"]["result"]["result"]

    def _send(self, line):
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()
        mark, self._sent = f"done {self._sent}:", self._sent + 1
        wait_for(lambda: mark in self._process.output() or self._process.poll() is not None)
        assert mark in self._process.output(), self._process.output()
        self.nodes = self._process.output().split(mark)[1].splitlines()[0].split()


class Gate:
    """Holds the workers of `model.name=own_networks:gated` still, so that a fault strikes at an exact step."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def close(self, after_steps):
        """`after_steps` counts the steps of one worker process, over all the stages that it trains."""
        (self.folder / f"before-{after_steps}").touch()

    def reached(self, job, workers=2):
        """The process id and the node of each worker, once all of them wait."""
        wait_for(lambda: len(list(self.folder.glob("waiting-*"))) == workers or job.poll() is not None)
        assert job.poll() is None, job.output()
        return [(int(file.name.split("-")[1]), file.name.split("-")[2]) for file in self.folder.glob("waiting-*")]

    def open(self, until=None):
        """With `until`, the workers are held again after that many steps. New workers count from 0."""
        files = [*self.folder.glob("waiting-*"), *self.folder.glob("before-*")]
        kept = self.folder / f"before-{until}"
        if until is not None:
            kept.touch()
        for file in files:
            if file != kept:
                file.unlink()
