import os
import signal

# OpenBLAS picks kernels that round differently by processor, as it loads. The runs of format 1 were stored with these.
os.environ["OPENBLAS_CORETYPE"] = "Haswell"

import pytest
import torch
from hypothesis import settings

from support import Commands, make_images, run_here, tiny
from swacal_ray.training.state import TrainState

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # else commands inherit a background shell's deafness
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):  # a developer's own services are not for tests
        os.environ.pop(name, None)
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", ORT_DISABLE_TELEMETRY="1")


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return make_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def finished(images, tmp_path_factory):
    """The plan and the report of one unbroken run, which no test may change."""
    return run_here(tiny(images, tmp_path_factory.mktemp("runs")))


@pytest.fixture
def no_page(finished, monkeypatch):
    """Drawing it takes longer than a tiny run does, and `test_report.py` looks at it."""
    monkeypatch.setattr("swacal_ray.reporting.page.render_page", lambda *_: "")


@pytest.fixture
def commands(tmp_path):
    with Commands(tmp_path) as commands:
        yield commands


@pytest.fixture
def updates(monkeypatch):
    """The step of every optimizer update from now on."""
    taken, update = [], TrainState.update
    monkeypatch.setattr(TrainState, "update", lambda self, *a, **k: (taken.append(self.step), update(self, *a, **k)))
    return taken


def pytest_addoption(parser):
    parser.addoption("--fail-skipped", action="store_true", help="Count a skipped test as a failure, as CI does.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-skipped"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[2]}"
    return report
