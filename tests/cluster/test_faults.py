"""No fault costs more than the work since the last good checkpoint. An epoch is 5 steps; the trunk has 30.

Starting a job takes far longer than training it, so one run suffers every fault in turn.
"""

import os
import signal
import time

import psutil
import pytest
import torch
from faults import check_each_write_may_fail

from support import assert_same_predictions, wait_for
from swacal_ray.store import Folder
from swacal_ray.store.steps import step_file
from swacal_ray.store.tensors import read_tensors

pytestmark = pytest.mark.cluster


def test_after_every_fault_a_run_ends_bit_identical_with_one_mlflow_run(site, run, unbroken):
    lose_a_worker_and_a_node_and_the_driver_in_the_trunk(site, run)
    press_ctrl_c_and_truncate_the_checkpoint(site, run)
    kill_during_a_slow_snapshot_upload(site, run)
    lose_storage_for_ten_seconds_and_the_driver_inside_a_cycle(site, run)
    assert resumptions(site.finish(site.start(run))) == ["Resuming cycles at step 35."]

    assert_same_predictions(run, unbroken[0])
    torch.testing.assert_close(snapshots(run), snapshots(unbroken[0]), rtol=0, atol=0)
    client, (parent,), children = site.mlflow.runs(run)
    assert (parent.info.status, len(children)) == ("FINISHED", 10)
    assert sorted(p.step for p in client.get_metric_history(parent.info.run_id, "val_loss")) == [*range(5, 41, 5)]
    site.assert_clean()


def lose_a_worker_and_a_node_and_the_driver_in_the_trunk(site, run):
    site.gate.close(after_steps=7)
    job = site.start(run)
    workers = held(site, job, run, "trunk", checkpoint=5)
    assert f"is in use: process {job.pid}" in site.finish(site.start(run), code=2)

    os.kill(workers[0][0], signal.SIGKILL)
    wait_until_gone(workers)
    site.gate.open(until=7)
    workers = held(site, job, run, "trunk", checkpoint=10)

    site.ray.drop(workers[0][1])
    wait_until_gone(workers)
    site.gate.open(until=7)
    site.ray.fill()
    workers = held(site, job, run, "trunk", checkpoint=15)

    end(site, job, workers, signal.SIGKILL, once_shown="at step 10")
    assert resumptions(job.output()) == ["Resuming trunk at step 5.", "Resuming trunk at step 10."]


def press_ctrl_c_and_truncate_the_checkpoint(site, run):
    site.gate.close(after_steps=7)
    job = site.start(run, MALLOC_PERTURB_="165")  # glibc overwrites freed memory, so that any use of it crashes
    end(site, job, held(site, job, run, "trunk", checkpoint=20), signal.SIGINT, once_shown="Trunk")
    assert resumptions(site.finish(job, code=130)) == ["Resuming trunk at step 15."]
    assert site.mlflow.runs(run)[1][0].info.status == "KILLED"
    folder = checkpoints(run, "trunk")
    folder.write(step_file(20), folder.read(step_file(20))[:5000])


def kill_during_a_slow_snapshot_upload(site, run):
    site.relay.slow.set()
    site.gate.close(after_steps=15 + 10 + 8)  # reached only if training does not wait for the upload
    job = site.start(run)
    workers = site.gate.reached(job)
    assert site.relay.holding.wait(60)
    end(site, job, workers, signal.SIGKILL, once_shown="Averaging branch")
    site.relay.slow.clear()
    assert "step 20 is damaged" in job.output()
    assert resumptions(job.output()) == ["Resuming trunk at step 15."]
    assert run.fs.find(f"{run}/snapshots") == checkpoints(run, "cycles").names() == []


def lose_storage_for_ten_seconds_and_the_driver_inside_a_cycle(site, run):
    site.gate.close(after_steps=1)  # before the first snapshot
    job = site.start(run)
    site.gate.reached(job)
    site.minio.kill()
    site.gate.open(until=6)
    time.sleep(10)
    site.minio.start()
    end(site, job, held(site, job, run, "cycles", checkpoint=35), signal.SIGKILL, once_shown="Averaging branch")
    shown = [
        title for title in ("Trunk", "SGD branch", "Averaging branch", "Resuming", "failed") if title in job.output()
    ]
    assert shown == ["Averaging branch"]


def held(site, job, run, kind, checkpoint):
    """The job's workers, once they stand still one or two steps after a checkpoint that has been stored."""
    workers = site.gate.reached(job)
    wait_for(lambda: checkpoints(run, kind).has(step_file(checkpoint)), seconds=90)
    return workers


def end(site, job, workers, how, once_shown):
    wait_for(lambda: once_shown in job.output(), seconds=30)  # the driver hears from its workers only once a second
    job.send_signal(how)
    job.wait()
    wait_until_gone(workers)
    site.assert_clean()
    site.gate.open()


def wait_until_gone(workers):
    wait_for(lambda: not any(psutil.pid_exists(pid) for pid, _ in workers), seconds=90)


def resumptions(output):
    return [line for line in output.splitlines() if line.startswith("Resuming")]


def checkpoints(run, kind):
    names = [name for name in (run / "checkpoints").names() if name.startswith(kind)]
    return run / "checkpoints" / (names[0] if names else kind)


def snapshots(run):
    (branch,) = (run / "snapshots").names()
    folder = run / "snapshots" / branch
    return {name: read_tensors(folder, name)[0] for name in folder.names()}


@pytest.mark.usefixtures("no_page")
def test_whichever_write_to_s3_fails_the_last_model_predicts_and_the_same_bits_follow(site, run, images, tmp_path):
    assert "report.json" in check_each_write_may_fail(images, Folder.at(tmp_path), run)
    assert ((tmp_path / "run/inputs.png").exists(), run.has("run/inputs.png")) == (True, False)
