"""The commands as a user types them, each starting its own Ray."""

import json
import shutil
import signal
import sys
import urllib.request
from contextlib import suppress

import psutil
import pytest

from support import TESTS, TINY, Commands, free_port, make_images, wait_for

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's output, and every address that one of its processes listened on."""
    with Commands(tmp_path_factory.mktemp("demo")) as commands:
        process, listening = commands.start("swacal", "train", "digits"), set()

        def look():
            for child in commands.processes():
                with suppress(psutil.Error):
                    listening.update(c.laddr.ip for c in child.net_connections() if c.status == psutil.CONN_LISTEN)
            return process.poll() is not None

        wait_for(look, pause=0.5)
        assert process.returncode == 0, process.output()
        yield commands, process.output(), listening


def test_the_demo_trains_on_two_workers_and_ends_with_a_table_and_a_verdict(demo):
    commands, output, _ = demo
    (run,) = commands.folder.glob("runs/digits-*")
    report = json.loads((run / "report.json").read_text())
    assert report["methods"][report["selected"]]["test"]["accuracy"] > 0.95
    assert report["stages"]["trunk"]["workers"] == 2
    assert report["verdict"] in output
    assert len(output.splitlines()) < 50
    assert {"config.yaml", "trunk", "snapshots", "predictions", "report.html", "model"} < {
        p.name for p in run.iterdir()
    }


def test_its_ray_listens_on_loopback_calls_no_other_host_and_leaves_no_process(demo):
    commands, _, listening = demo
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not commands.guard_log.exists()
    wait_for(lambda: not commands.processes(), seconds=30)


def test_the_guard_would_have_noticed(commands):
    call = "import urllib.request; urllib.request.urlopen('http://127.0.0.2:9')"  # loopback, but not on its list
    assert commands.start(sys.executable, "-c", call).wait() == 1
    assert commands.guard_log.read_text().startswith("127.0.0.2")
    commands.guard_log.unlink()


def test_a_finished_run_returns_its_result_without_ray(demo):
    commands, output, _ = demo
    again = commands.run("swacal", "train", "digits")
    assert "Starting Ray" not in again
    assert again[again.index("Test split") :] == output[output.index("Test split") :]


def test_ui_serves_the_run_and_stops_on_ctrl_c(demo):
    commands, port = demo[0], free_port()
    server = commands.start("swacal", "ui", "--port", port, "--no-browser")
    wait_for(lambda: f"http://127.0.0.1:{port}" in server.output())
    search = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/search"
    request = urllib.request.Request(search, b'{"experiment_ids": ["1"]}', {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        assert len(json.load(response)["runs"]) == 11
    server.send_signal(signal.SIGINT)
    wait_for(lambda: server.poll() is not None and not commands.processes(), seconds=60)


def test_all_unreadable_images_are_listed_at_once(commands):
    data = make_images(commands.folder / "data", count=5)
    (data / "ant/empty.png").touch()
    (data / "cat/page.jpg").write_text("<html>")
    (data / "cat/link.png").symlink_to("nowhere")
    output = commands.run("swacal", "train", "images", *TINY, "data.path=data", code=2)
    assert "3 example(s)" in output
    assert all(f"  {name}: " in output for name in ("ant/empty.png", "cat/page.jpg", "cat/link.png"))


def test_a_users_own_network_and_manifest_reach_the_workers_and_divergence_is_not_retried(commands, images):
    shutil.copy(TESTS / "own_networks.py", commands.folder)
    rows = [f"{path},{path.parent.name}" for path in images.glob("*/*.png")]
    (commands.folder / "labels.csv").write_text("\n".join(["path,label", *rows]))
    words = "data.manifest=labels.csv", "model.name=own_networks:plain", "swa.peak_lr=1e38", "cluster.workers=2"
    output = commands.run("swacal", "train", "images", *TINY, *words, code=1)
    assert "Training diverged" in output
    assert "failed" not in output
    assert len(list(commands.folder.glob("runs/*/branches/sgd-*/evaluation-sgd.json"))) == 1
    wait_for(lambda: not commands.processes(), seconds=30)


def test_all_that_a_killed_command_started_ends_with_it(commands, images):
    words = f"data.path={images}", "train.epochs=10000", "cluster.executor=ray"
    process = commands.start("swacal", "train", "images", *TINY, *words)
    wait_for(lambda: list(commands.folder.glob("runs/*/checkpoints/*/*")))
    process.kill()
    wait_for(lambda: not commands.processes(), seconds=30)  # Ray's agents would stay for a minute
