"""Jobs on a cluster of several nodes, with S3 and an MLflow server."""

import re

import pytest

import own_parts
from services import SECRET, Relay
from support import PROJECT, free_port, predictions, wait_for
from swacal_ray.store import Folder

pytestmark = pytest.mark.cluster


def test_a_submitted_job_reads_s3_trains_on_two_nodes_and_fills_s3_and_mlflow(site, unbroken):
    run, output, nodes = unbroken
    report = run.read_json("report.json")
    assert len(nodes) == 2
    assert report["verdict"] in output
    assert report["methods"]["swa"]["test"]["accuracy"] > 0.6
    _, (parent,), children = site.mlflow.runs(run)
    logged = {child.info.run_name: child.data.metrics["test_nll"] for child in children}
    assert logged == {name: method["test"]["nll"] for name, method in report["methods"].items()}
    assert Folder.at(f"s3://bucket/mlflow/{parent.info.experiment_id}/{parent.info.run_id}").has(
        "artifacts/report.html"
    )
    assert "Starting 2 worker" not in site.finish(site.start(run))
    site.assert_clean()


REFUSED = {
    "storage=s3://no-such-bucket/runs": "cannot be written.*bucket exists",
    "storage=/var/tmp/runs": "storage would lie on one node's own disk",
    "tracking.uri=sqlite:////var/tmp/mlflow.db": "MLflow's database would lie on one node's own disk",
    "cluster.workers=3": "3 worker.* but there can be only 2",
    "cluster.device=gpu": "a GPU each, but there can be only 0",
}


def test_what_would_lose_results_or_hang_is_refused(site, run, unbroken):
    jobs = {word: site.start(run, word) for word in REFUSED}
    for word, job in jobs.items():
        assert re.search(REFUSED[word], site.finish(job, code=2))
    assert run.names() == []


def test_a_relative_place_is_refused_inside_a_submitted_job(site, run):
    for job in [site.submit(run, word) for word in ("storage=runs", "tracking.uri=sqlite:///mlflow.db")]:
        assert "the job's working folder, which Ray deletes" in site.finish(job, code=1)


def test_a_run_outlives_a_wait_for_nodes_mlflow_and_a_change_of_workers_and_leaks_no_credential(
    site, run, unbroken, images
):
    port = free_port()  # where nothing answers yet
    words = f"tracking.uri=http://tester:hunter2@127.0.0.1:{port}", f"data.path={images}"  # on the head's own disk
    site.gate.close(after_steps=17)
    job = site.start(run, *words, "cluster.wait_minutes=0.3")
    workers = site.gate.reached(job)
    wait_for(lambda: (run / "checkpoints").names())
    site.ray.drop(workers[0][1])
    output = site.finish(job, code=1)
    assert "Waiting for 2 worker(s) with 1 CPU(s) each, for 0.3 minute(s) at most" in output
    assert "Gave up after waiting" in output
    site.assert_clean()
    site.gate.open()

    output += site.finish(site.start(run, *words, "cluster.workers=1"))
    assert "Resuming trunk at step" in output
    assert "run the same command again to fill in its record" in output
    assert run.read_json("report.json")["cost"]["train_steps"] == 50
    assert predictions(run, "swa.test").ids == predictions(unbroken[0], "swa.test").ids

    with Relay(site.mlflow.port, port):
        output += site.finish(site.start(run, *words))
    _, (parent,), children = site.mlflow.runs(run)
    assert (parent.info.status, len(children)) == ("FINISHED", 10)
    written = [output.encode(), *run.fs.cat(run.fs.find(run.url)).values(), site.mlflow.database.read_bytes()]
    assert not any(secret.encode() in data for data in written for secret in ("hunter2", SECRET))


def test_a_users_own_parts_reach_the_workers_of_a_submitted_job(site, run, tmp_path):
    (job := tmp_path / "job").mkdir()
    own_parts.write_module(job)
    own_parts.write_scans(tmp_path)
    words = "storage=s3://bucket/runs", f"name={run.url.rpartition('/')[2]}", f"data.path={tmp_path}/scans.npz"
    options = "--address", site.ray.url, "--working-dir", job
    site.finish(
        site.commands.start("ray", "job", "submit", *options, "--", *own_parts.TRAIN, *words, "tracking.uri=off")
    )
    report = run.read_json("report.json")
    assert (report["selected"], report["stages"]["longer"]["workers"]) == ("median+typical", 2)
    site.assert_clean()


def test_the_ray_train_example_stores_its_snapshots_in_s3(site, run):
    options = "--address", site.ray.url, "--working-dir", PROJECT / "examples"
    job = site.commands.start("ray", "job", "submit", *options, "--", "python", "ray_train.py", run)
    assert job.wait() == 0, job.output()  # on a busy machine, Ray Train's own cleaning up logs a traceback
    assert float(re.search(r"Accuracy of the average: (\S+)", job.output())[1]) > 0.9
    assert len(run.names()) == 4
    site.assert_clean()
