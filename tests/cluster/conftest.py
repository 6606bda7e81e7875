import sys
import uuid
from dataclasses import dataclass

import fsspec
import pytest

from services import SECRET, Gate, Minio, MlflowServer, RayCluster, Relay, program
from support import PROJECT, TESTS, TINY, Commands, wait_for
from swacal_ray.store import Folder


@dataclass
class Site:
    """MinIO, an MLflow server and a Ray cluster, as a team would have them."""

    commands: Commands
    minio: Minio
    relay: Relay
    mlflow: MlflowServer
    ray: RayCluster
    gate: Gate

    def words(self, run, *more):
        places = "data.path=s3://bucket/images", "storage=s3://bucket/runs", f"tracking.uri={self.mlflow.url}"
        return ["images", *TINY, "model.name=own_networks:gated", *places, f"name={run.url.rpartition('/')[2]}", *more]

    def start(self, run, *more, **environment):
        """A driver outside the job server, so that the test has its process."""
        command = sys.executable, PROJECT / "jobs/train.py", *self.words(run, *more)
        return self.commands.start(*command, RAY_ADDRESS=self.ray.address, **environment)

    def submit(self, run, *more, command="train"):
        return self.submit_words(command, *self.words(run, *more))

    def submit_words(self, command, *words):
        options = "--address", self.ray.url, "--working-dir", ".", "--runtime-env", "jobs/runtime-env.yaml"
        job = "python", f"jobs/{command}.py", *words
        return self.commands.start("ray", "job", "submit", *options, "--", *job, cwd=PROJECT)

    def finish(self, job, code=0):
        assert job.wait() == code, job.output()
        assert "Traceback" not in job.output(), job.output()
        return job.output()

    def assert_clean(self):
        wait_for(lambda: not self.ray.leftovers(), seconds=90, pause=0.5)


@pytest.fixture(scope="session")
def servers(tmp_path_factory, images):
    with Commands(tmp_path_factory.mktemp("site")) as commands, pytest.MonkeyPatch.context() as patch:
        minio = Minio(commands)
        relay, gate = Relay(minio.port), Gate(commands.folder / "gate")
        aws = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_DEFAULT_REGION": "us-east-1"}
        aws |= {"AWS_ENDPOINT_URL": relay.url, "AWS_EC2_METADATA_DISABLED": "true"}
        for name, value in aws.items():
            patch.setenv(name, value)
        commands.environment |= aws | {"TEST_GATE": str(gate.folder), "PYTHONPATH": f"{TESTS}/guard:{TESTS}:{PROJECT}"}
        s3 = fsspec.filesystem("s3", use_listings_cache=False)
        s3.mkdir("bucket")
        s3.put(str(images), "bucket/images", recursive=True)
        mlflow, ray = MlflowServer(commands), RayCluster(commands)
        mlflow.wait()
        with relay:
            yield Site(commands, minio, relay, mlflow, ray, gate)


@pytest.fixture
def site(servers):
    yield servers
    servers.gate.open()
    servers.relay.slow.clear()
    servers.ray.fill()


@pytest.fixture
def run():
    return Folder.at(f"s3://bucket/runs/{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="session")
def unbroken(servers):
    """A job that was submitted and left alone: its folder, its output, and its workers' nodes."""
    run = Folder.at("s3://bucket/runs/unbroken")
    servers.gate.close(after_steps=1)
    job = servers.submit(run)
    nodes = {node for _, node in servers.gate.reached(job)}
    servers.gate.open()
    return run, servers.finish(job), nodes


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[offline, "--disable-quic"])
        yield browser.new_page(viewport={"width": 1500, "height": 900})
        browser.close()
