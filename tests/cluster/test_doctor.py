"""`swacal doctor` and elastic training, on a cluster of several nodes."""

import json
import tempfile
from pathlib import Path

import fsspec
import pytest

from services import SECRET, answers
from support import free_port, predictions, wait_for

pytestmark = pytest.mark.cluster


def doctor(site, *words, code, **environment):
    usual = "data.path=s3://bucket/images", "storage=s3://bucket/runs", f"tracking.uri={site.mlflow.url}"
    output = site.commands.run("swacal", "doctor", "cifar10", *usual, *words, code=code, **environment)
    assert SECRET not in output
    return output


def test_every_node_is_tried_and_one_with_another_version_is_named(site, tmp_path):
    output = doctor(site, code=0, RAY_ADDRESS=site.ray.address)
    assert all(
        f"ok     {check} (3 node(s))" in output for check in ("versions", "GPUs", "storage", "all-reduce", "data")
    )
    (tmp_path / "timm-0.9.dist-info").mkdir()
    (tmp_path / "timm-0.9.dist-info/METADATA").write_text("Name: timm\nVersion: 0.9\n")
    odd = site.ray.add(first_on_path=tmp_path)
    output = doctor(site, code=1, RAY_ADDRESS=site.ray.address)
    site.ray.drop(odd)
    (failure,) = [line for line in output.splitlines() if line.startswith("FAILED")]
    assert (odd[:6] in failure, "It has timm 0.9" in failure, "pip install timm==" in failure) == (True, True, True)


def test_wrong_credentials_a_read_only_bucket_and_a_refused_host_are_each_named(site, commands):
    port, s3 = free_port(), fsspec.filesystem("s3", use_listings_cache=False)
    server = "mlflow", "server", "--port", port, "--workers", 1, "--allowed-hosts", "mlflow.example"
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    commands.start(*server, "--backend-store-uri", f"sqlite:///{site.mlflow.database}", **quiet)
    s3.mkdir("public")
    reading = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {
        "Version": "2012-10-17",
        "Statement": [reading | {"Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]}],
    }
    s3.call_s3("put_bucket_policy", Bucket="public", Policy=json.dumps(policy))
    assert "s3://public/runs is read-only" in doctor(site, "storage=s3://public/runs", code=1, FSSPEC_S3_ANON="true")
    wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
    output = doctor(site, f"tracking.uri=http://127.0.0.1:{port}", code=1, AWS_SECRET_ACCESS_KEY="wrong")
    assert "refuses the credentials" in output
    assert "--allowed-hosts" in output


def told_to_ray_train(run):
    files = Path(tempfile.gettempdir()).glob("swacal-*/*/checkpoint_manager_snapshot.json")
    return "".join(f.read_text() for f in files if run.url in (f.parent / "checkpoint/pointer.json").read_text())


def test_a_submitted_job_loses_a_node_for_good_gains_another_and_scores_each_example_once(site, run, unbroken):
    site.gate.close(after_steps=7)
    job = site.submit(run, "cluster.workers=1..2", "tracking.uri=off")
    workers = site.gate.reached(job)
    wait_for(lambda: (run / "checkpoints").names())
    wait_for(lambda: '"val_accuracy"' in told_to_ray_train(run), seconds=30)
    site.gate.open(until=7)  # they stay held, and whoever waits next is new
    site.ray.drop(workers[0][1])
    site.gate.reached(job, workers=1)
    site.ray.fill()
    wait_for(lambda: job.output().count("Training on 2 worker(s)") == 2)
    site.gate.open()
    assert "Resuming trunk at step" in site.finish(job)
    assert run.read_json("report.json")["cost"]["train_steps"] == 50
    assert predictions(run, "swa.test").ids == predictions(unbroken[0], "swa.test").ids
    site.assert_clean()
