import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
import torch

from support import wait_for
from swacal_ray.errors import InputError, StorageError, SwacalError
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Folder, check_writable, tensors
from swacal_ray.store.lease import Lease
from swacal_ray.store.steps import step_file, steps_in
from swacal_ray.store.tensors import write_tensors
from swacal_ray.store.uploads import Uploads
from swacal_ray.training.checkpoints import Checkpoints

WEIGHTS = {"w": torch.ones(1)}


@pytest.fixture
def folder(tmp_path):
    return Folder.at(tmp_path / "a [b]*")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(folder, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    folder.write("file", b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(StorageError, match="No space left"):
        folder.write("file", b"new")
    assert (folder.read("file"), os.listdir(folder.url)) == (b"old", ["file"])  # noqa: PTH208


def test_a_file_from_a_later_release_is_refused(folder):
    folder.write("report.json", b'{"format": 3}')
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        folder.read_json("report.json")


def test_storage_that_cannot_be_written_is_refused(folder):
    folder.write("file", b"")
    with pytest.raises(InputError, match=r"storage=.*cannot be written"):
        check_writable(folder / "file", "storage")


def test_a_folder_that_is_not_a_run_is_left_alone(folder):
    folder.write("model/precious.txt", b"")
    with pytest.raises(InputError, match="is not a run"):
        RunFolder(folder).check_identity({}, "")


def state_at(step):
    return SimpleNamespace(capture=lambda: (WEIGHTS, {"step": step}))


def test_a_checkpoint_waits_for_slow_snapshots_and_training_waits_for_neither(folder):
    queue, checkpoints, gate = Uploads(), Checkpoints(folder / "checkpoints", 600), threading.Event()
    queue.submit(lambda: gate.wait() and write_tensors(folder / "snapshots", step_file(1), WEIGHTS))
    checkpoints.step(state_at(1), True, queue)
    checkpoints.step(SimpleNamespace(capture=lambda: pytest.fail("the last is still on its way")), True, queue)
    assert steps_in(checkpoints.folder) == []
    gate.set()
    queue.wait()
    assert (steps_in(folder / "snapshots"), steps_in(checkpoints.folder)) == ([1], [1])


def test_no_checkpoint_is_written_after_a_snapshot_that_was_lost(folder):
    queue, checkpoints = Uploads(), Checkpoints(folder / "checkpoints", 600)
    folder.write("snapshots", b"a file where the folder should be")
    with pytest.raises(StorageError):  # noqa: PT012 - whichever call learns of it first
        queue.submit(lambda: write_tensors(folder / "snapshots", step_file(1), WEIGHTS))
        checkpoints.step(state_at(1), True, queue)
        queue.wait()
    assert steps_in(checkpoints.folder) == []


def test_two_checkpoints_are_kept(folder):
    queue, checkpoints = Uploads(), Checkpoints(folder, 600)
    for step in range(1, 5):
        checkpoints.step(state_at(step), True, queue)
        queue.wait()
    assert steps_in(folder) == [3, 4]


def lease(folder, expiry=600):
    return Lease(folder, print, beat=0.02, expiry=expiry)


def test_a_live_job_keeps_others_out_until_it_ends(folder):
    with lease(folder), pytest.raises(InputError, match=f"in use: process {os.getpid()}"), lease(folder):
        pass
    with lease(folder) as second:
        second.check()


def test_the_lease_of_a_killed_process_on_this_machine_is_taken_at_once(folder):
    with subprocess.Popen(["true"]) as process:
        process.wait()
    folder.write(".lease/000000001", json.dumps({"host": socket.gethostname(), "pid": process.pid}).encode())
    with lease(folder, expiry=10_000):
        assert (folder / ".lease").names() == ["000000002"]


def test_a_silent_lease_from_elsewhere_expires(folder):
    folder.write(".lease/000000001", b'{"host": "elsewhere", "pid": 1}')
    with lease(folder, expiry=0.1):
        assert (folder / ".lease").names() == ["000000002"]


def test_a_job_keeps_its_lease_while_its_workers_may_still_write(folder):
    with suppress(KeyboardInterrupt), lease(folder) as first:
        first.outlived = True
        raise KeyboardInterrupt
    said = []
    with Lease(folder, said.append, beat=0.01, expiry=0.05):
        assert "Waiting up to" in said[0]


def test_a_job_that_was_taken_over_stops(folder):
    with lease(folder) as first:
        folder.write(".lease/000000002", b"{}")
        with pytest.raises(SwacalError, match="taken over"):
            wait_for(first.check, seconds=30)


def test_of_many_claimants_exactly_one_creates_a_file(folder):
    def claim(name):
        start.wait()
        with suppress(FileExistsError):
            folder.create(name, b"")
            return name

    start = threading.Barrier(4)
    with ThreadPoolExecutor(4) as threads:
        winners = list(filter(None, threads.map(claim, [str(number // 4) for number in range(800)])))
    assert winners == [str(number) for number in range(200)]


def test_a_job_that_stalled_while_two_others_came_does_not_take_a_number_that_was_used(folder, monkeypatch):
    create = Folder.create

    def late(self, name, data):
        monkeypatch.undo()
        with lease(folder):
            pass
        stack.enter_context(lease(folder))
        create(self, name, data)

    monkeypatch.setattr(Folder, "create", late)
    with ExitStack() as stack, pytest.raises(InputError, match="in use"), lease(folder):
        pass


@pytest.mark.parametrize("kind", ["json", "table", "tensors"])
def test_whichever_byte_of_a_file_is_changed_it_is_refused(folder, kind):
    content = {"json": {"a": 1.5}, "table": pa.table({"a": [1.5]}), "tensors": WEIGHTS}[kind]
    read, write = (getattr(tensors if kind == "tensors" else Folder, f"{verb}_{kind}") for verb in ("read", "write"))
    write(folder, "file", content)
    whole = folder.read("file")
    for place in range(len(whole)):
        Path(folder.url, "file").write_bytes(
            whole[:place] + bytes([whole[place] ^ (1 + place % 3)]) + whole[place + 1 :]
        )
        with pytest.raises(SwacalError, match="is damaged"):
            read(folder, "file")
