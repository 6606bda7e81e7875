"""Small data, whole runs in this process, and commands in other ones."""

import io
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

from swacal_ray import api, cli
from swacal_ray.calibration.fitted import Evaluated
from swacal_ray.commands.driver import Driver
from swacal_ray.commands.train import train
from swacal_ray.config.load import parse_overrides
from swacal_ray.data.dataset import Uncut
from swacal_ray.metrics import Predictions
from swacal_ray.reporting.progress import Display
from swacal_ray.store import Folder

TESTS = Path(__file__).parent
PROJECT = TESTS.parent
_NOT_INHERITED = "RAY_", "MLFLOW_", "AWS_", "PYTHONDONTWRITEBYTECODE"
CLASSES = ("ant", "bee", "cat")
TINY = [
    "model.name=small_cnn",
    "data.size=8",
    "data.exact_splits=true",
    "data.val_fraction=0.2",
    "data.test_fraction=0.2",
    "augment.flip=true",
    "train.epochs=8",
    "train.batch_size=16",
    "train.lr=0.03",
    "swa.cycle_epochs=0.5",
    "eval.dropout_samples=5",
]
HERE = ["cluster.executor=local", "cluster.device=cpu", "tracking.uri=off"]


def make_images(root, classes=CLASSES, count=50, seed=0):
    """Noise with a faint tint for each class: learnable, but not without errors."""
    generator = np.random.default_rng(seed)
    for label, name in enumerate(classes):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = generator.normal(120, 30, (8, 8, 3)) + generator.normal(0, 12, 3) + 25 * np.eye(3)[label % 3]
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name / f"{number:03d}.png")
    return root


def load_settings(recipe, words=()):
    return api.load_settings(recipe, parse_overrides(words))


def tiny(images, storage, *overrides):
    """For a run in this process, without Ray or MLflow."""
    return load_settings("images", [*TINY, *HERE, f"data.path={images}", f"storage={storage}", *overrides])


def plan_here(settings):
    with Driver(settings) as driver:
        return driver.plan()


def run_here(settings, emit=lambda event: None, command=train):
    """The plan and the report. The report is made anew, so that every stage is looked at."""
    plan = plan_here(settings)
    plan.run.root.remove("report.json")
    with mock.patch.object(Display, "__call__", lambda self, event: emit(event)):
        return plan, command(settings)[0].report()


def results(report):
    """A report without its times, which no two runs share."""
    return report | {"speed": None, "checksum": None, "cost": report["cost"] | {"seconds": None}}


def prepare(settings):
    """The data, as if no run had used it before."""
    return Uncut(settings).cut({})


def predictions(run, name):
    return Predictions.from_table((Folder.at(str(run)) / "predictions").read_table(f"{name}.parquet"))


def evaluated(predictions):
    return Evaluated.from_table(replace(predictions, ids=[""] * len(predictions.labels)).to_table())


def assert_same_predictions(run, other):
    names = (Folder.at(str(run)) / "predictions").names()
    assert names
    assert names == (Folder.at(str(other)) / "predictions").names()
    for name in (name.removesuffix(".parquet") for name in names):
        np.testing.assert_array_equal(predictions(run, name).log_probs, predictions(other, name).log_probs, name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return result


class Commands:
    """Runs programs in a scratch home and behind the network guard, and ends all that they started."""

    def __init__(self, folder):
        self.folder, self.guard_log = folder, folder / "guard.log"
        (folder / "home").mkdir(exist_ok=True)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        self.environment = inherited | {
            "HOME": str(folder / "home"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": f"{TESTS}/guard:{PROJECT}",
            "GUARD_LOG": str(self.guard_log),
            "TEST_OWNER": uuid.uuid4().hex,
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert not self.guard_log.exists(), f"calls to other hosts:\n{self.guard_log.read_text()}"

    def processes(self):
        """Every live process that descends from one of these commands, known by a variable that it inherited."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_OWNER") == self.environment["TEST_OWNER"]:
                    found.append(process)
        return found

    def start(self, *command, cwd=None, stdin=subprocess.DEVNULL, **environment):
        log = self.folder / f"{Path(str(command[0])).name}-{uuid.uuid4().hex[:6]}.log"
        # Ray renames its processes by overwriting their environment, unless it is told not to.
        environment = self.environment | {"SPT_NOENV": "1"} | environment
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd or self.folder,
                env=environment,
                stdin=stdin,
                stdout=output,
                stderr=output,
            )
        process.output = log.read_text
        return process

    def run(self, *command, code=0, **options):
        process = self.start(*command, **options)
        assert process.wait() == code, process.output()
        assert "Traceback" not in process.output(), process.output()
        return process.output()


def moving_dot(direction, length, seed, width=24):
    """Frames of a bright square that crosses to the `left` or the `right`: only their order tells which."""
    frames = np.random.default_rng(seed).integers(40, size=(length, 16, width, 3), dtype=np.uint8)
    for frame, x in zip(frames, np.linspace(0, width - 6, length).astype(int), strict=True):
        frame[4:12, x : x + 6] = 255
    return frames if direction == "right" else frames[::-1]


def save_frames(folder, frames, name="{:05d}.jpg"):
    folder.mkdir(parents=True)
    for number, frame in enumerate(frames, start=1):
        Image.fromarray(frame).save(folder / name.format(number), quality=95)


def make_clips(root, count=20):
    for direction in ("left", "right"):
        for number in range(count):
            save_frames(root / direction / str(number), moving_dot(direction, 3 + number % 7, number, 23 + number % 3))
    return root


TINY_CLIPS = ["model.name=small_cnn3d", "data.size=16", "data.frames=4", "augment.flip=false", "train.batch_size=5"]


def tree(root, paths):
    for path in paths.split():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return Folder.at(root)


def swacal(*words):
    """A command in this process: its exit code, and all that it printed."""
    with redirect_stdout(output := io.StringIO()), redirect_stderr(output), mock.patch("gc.freeze"):
        try:
            cli.main(list(map(str, words)))
        except SystemExit as end:
            return end.code, output.getvalue()


def copy_of(finished, storage):
    return Path(shutil.copytree(finished[0].run.root.url, storage / finished[0].run.name))


def flip(file, share=0.6):
    data = bytearray(file.read_bytes())
    data[int(share * len(data))] ^= 1
    file.write_bytes(data)
