import os

import pytest
import torch
from hypothesis import settings

from support import Commands, make_images, run_here, tiny

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    torch.set_num_threads(1)
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):  # a developer's own services are not for tests
        os.environ.pop(name, None)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return make_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def finished(images, tmp_path_factory):
    """The plan and the report of one unbroken run, which no test may change."""
    return run_here(tiny(images, tmp_path_factory.mktemp("runs")))


@pytest.fixture
def commands(tmp_path):
    with Commands(tmp_path) as commands:
        yield commands


def pytest_addoption(parser):
    parser.addoption("--fail-skipped", action="store_true", help="Count a skipped test as a failure, as CI does.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-skipped"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[2]}"
    return report
