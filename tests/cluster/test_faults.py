"""No fault costs more than the work since the last good checkpoint. An epoch is 5 steps; the trunk has 30."""

import os
import signal
import time

import psutil
import pytest

from support import wait_for
from swacal_ray.store.stage import step_file

pytestmark = pytest.mark.cluster


def checkpoints(run, kind):
    names = [name for name in (run / "checkpoints").names() if name.startswith(kind)]
    return run / "checkpoints" / (names[0] if names else kind)


def held(site, run, after_steps, kind, checkpoint):
    """A job whose workers stand still, one or two steps after a checkpoint that has been stored."""
    site.gate.close(after_steps)
    job = site.start(run)
    workers = site.gate.reached(job)
    wait_for(lambda: checkpoints(run, kind).has(step_file(checkpoint)), seconds=30)
    return job, workers


def end(site, job, workers, how):
    job.send_signal(how)
    job.wait()
    wait_for(lambda: not any(psutil.pid_exists(pid) for pid, _ in workers), seconds=90)
    site.assert_clean()
    site.gate.open()


def test_a_killed_worker_is_replaced(site, run, unbroken):
    job, workers = held(site, run, 7, "trunk", checkpoint=5)
    os.kill(workers[0][0], signal.SIGKILL)
    site.gate.open()
    assert "Resuming trunk at step 5." in site.finish(job)
    site.assert_same(run, unbroken[0])


def test_a_driver_killed_in_the_trunk_and_again_inside_a_cycle(site, run, unbroken):
    end(site, *held(site, run, 7, "trunk", checkpoint=5), signal.SIGKILL)
    job, workers = held(site, run, 25 + 10 + 6, "cycles", checkpoint=35)
    end(site, job, workers, signal.SIGKILL)
    assert "Resuming trunk at step 5." in job.output()
    assert "Resuming cycles at step 35." in site.finish(site.start(run))
    site.assert_same(run, unbroken[0])


def test_a_lost_node_and_then_ten_seconds_without_storage(site, run, unbroken):
    job, workers = held(site, run, 7, "trunk", checkpoint=5)
    site.ray.drop(workers[0][1])
    wait_for(lambda: not any(psutil.pid_exists(pid) for pid, _ in workers))
    site.gate.open()
    site.gate.close(after_steps=25 + 10 + 1)  # before the first snapshot
    site.ray.fill()
    site.gate.reached(job)

    site.minio.kill()
    site.gate.open()
    time.sleep(10)
    site.minio.start()
    output = site.finish(job)
    assert [line for line in output.splitlines() if "Resuming" in line] == ["Resuming trunk at step 5."]
    site.assert_same(run, unbroken[0])


def test_a_kill_during_a_slow_snapshot_upload(site, run, unbroken):
    site.relay.slow.set()
    site.gate.close(after_steps=30 + 10 + 8)  # reached only if training does not wait for the upload
    job = site.start(run)
    workers = site.gate.reached(job)
    assert site.relay.holding.wait(60)
    end(site, job, workers, signal.SIGKILL)
    site.relay.slow.clear()
    assert run.fs.find(f"{run}/snapshots") == checkpoints(run, "cycles").names() == []
    output = site.finish(site.start(run))
    assert ("Trunk" in output, "SGD branch" in output, "Averaging branch" in output) == (False, False, True)
    site.assert_same(run, unbroken[0])


def test_ctrl_c_and_then_a_truncated_checkpoint(site, run, unbroken):
    site.gate.close(after_steps=12)
    job, _ = held(site, run, 7, "trunk", checkpoint=5)
    site.gate.open(only=7)
    workers = site.gate.reached(job)
    folder = checkpoints(run, "trunk")
    wait_for(lambda: folder.has(step_file(10)))
    end(site, job, workers, signal.SIGINT)
    site.finish(job, code=130)
    assert site.mlflow.runs(run)[1][0].info.status == "KILLED"

    folder.write(step_file(10), folder.read(step_file(10))[:5000])
    output = site.finish(site.start(run))
    assert "step 10 is damaged" in output
    assert "Resuming trunk at step 5." in output
    site.assert_same(run, unbroken[0])
