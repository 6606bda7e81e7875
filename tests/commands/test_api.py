"""Training from Python."""

import json
import sys

import pytest
import torch

import own_networks
import swacal_ray
from services import keep_stock_ray_offline
from support import HERE, TESTS, TINY, assert_same_predictions, wait_for
from swacal_ray.config.load import parse_overrides

SETTINGS = parse_overrides(TINY)


def test_it_takes_python_values_returns_the_run_and_leaves_pytorch_alone(images, tmp_path, no_page, request):
    given = {"data": {"path": images}, "storage": tmp_path, "model.name": own_networks.small, "train.epochs": 4}
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    generator = torch.get_rng_state()
    with torch.no_grad():
        run = swacal_ray.train("images", parse_overrides([*TINY, *HERE]) | given)
    assert (run.path.parent, run.report) == (tmp_path, json.loads((run.path / "report.json").read_text()))
    assert run.model.method == swacal_ray.load(run).method == run.report["selected"]
    assert run.model.predict(images / "ant/000.png")["error"].null_count == 1
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize(
    ("function", "settings", "error"),
    [
        (swacal_ray.train, {"train.epoch": 3}, swacal_ray.InputError),
        (swacal_ray.train, {"train.optimizer": "my:Adam", "train.lr": None}, swacal_ray.InputError),
        (swacal_ray.calibrate, {}, swacal_ray.InputError),
        (swacal_ray.sweep, {"sweep.cycle_epochs": [1, 400]}, swacal_ray.InputError),
        (swacal_ray.train, {"train.lr": 1e30}, swacal_ray.DivergedError),
    ],
)
def test_it_raises_typed_errors(images, tmp_path, function, settings, error):
    with pytest.raises(error):
        function("images", parse_overrides([*TINY, *HERE]) | {"data.path": images, "storage": tmp_path} | settings)


PROGRAM = """
import atexit, os, signal, subprocess, sys, threading, time
from pathlib import Path
import psutil, pytest, ray, torch
import swacal_ray as swacal

sys.path.append({tests!r})  # where only this process finds the network
settings = {settings!r}
child = subprocess.Popen(["sleep", "600"])
atexit.register(lambda: print("exit hook; child", child.poll()) or child.kill())
torch.set_num_threads(1)
os.environ["TEST_GATE"] = str(gate := Path("gate").absolute())
gate.mkdir()

def surroundings():
    names = dict(os.environ).items()
    ours = {{k: v for k, v in names if k.startswith(("RAY_", "TUNE_", "GLOO_", "MLFLOW_")) and "AUTH" not in k}}
    return ours, torch.get_num_threads(), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)

def interrupted(function, settings):
    def press_ctrl_c():
        while not list(gate.glob("waiting-*")):
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    (gate / "before-7").touch()
    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        function("images", settings)
    (waiting,) = gate.glob("waiting-*")
    psutil.wait_procs([p for p in psutil.process_iter() if p.pid == int(waiting.name.split("-")[1])], 20)
    assert not psutil.pid_exists(int(waiting.name.split("-")[1]))
    for file in gate.iterdir():
        file.unlink()

{body}
sys.exit(7)
"""


def run_program(commands, images, body):
    settings = SETTINGS | {"data.path": str(images), "model.name": "own_networks:gated", "cluster.workers": 1}
    settings["cluster.executor"] = "ray"
    (commands.folder / "program.py").write_text(PROGRAM.format(tests=str(TESTS), settings=settings, body=body))
    output = commands.run(sys.executable, "program.py", code=7)
    assert "exit hook; child None" in output
    assert "Waiting up to" not in output  # for its own lease
    wait_for(lambda: not commands.processes(), seconds=30)
    return output


@pytest.mark.ray
def test_one_process_is_interrupted_fails_and_finishes_with_its_own_rays(commands, images):
    body = """
before = surroundings()
interrupted(swacal.train, settings | {"name": "mine"})
with pytest.raises(swacal.DivergedError):
    swacal.train("images", {"name": "mine", "swa.peak_lr": 1e30})
run = swacal.train("images", {"name": "mine", "swa.peak_lr": None})
assert surroundings() == before, (surroundings(), before)
swacal.train("images", settings | {"name": "here", "cluster.executor": "auto"})
assert not ray.is_initialized()
"""
    assert "Resuming trunk at step 5" in run_program(commands, images, body)
    assert_same_predictions(commands.folder / "runs/mine", commands.folder / "runs/here")


@pytest.mark.cluster
def test_the_callers_ray_is_used_and_left_as_it_was(commands, images):
    keep_stock_ray_offline(commands)
    body = """
from ray.util.placement_group import placement_group, placement_group_table
ray.init("local", num_cpus=2, include_dashboard=False, log_to_driver=False)
own = placement_group([{"CPU": 1}])
ray.get(own.ready())
before, settings = surroundings(), settings | {"name": "mine", "sweep.cycle_epochs": [1], "train.baseline": False}
interrupted(swacal.train, settings)
interrupted(swacal.sweep, settings)
run = swacal.sweep("images", settings)
assert (len(run.report["trials"]), surroundings()) == (3, before)
assert [key for key, group in placement_group_table().items() if group["state"] != "REMOVED"] == [own.id.hex()]
assert ray.get(ray.remote(lambda: 1).remote()) == 1
"""
    assert "Starting Ray" not in run_program(commands, images, body)
