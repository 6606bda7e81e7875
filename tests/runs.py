"""Runs that are cut short, and their files."""

from pathlib import Path

import pytest

from support import plan_here
from swacal_ray.pipeline.events import Stepped
from swacal_ray.pipeline.worker import work
from swacal_ray.training.world import World


class KilledError(Exception):
    pass


def killed_at(settings, moment):
    """Run until an event that `moment(plan, event)` picks."""
    plan = plan_here(settings)

    def emit(event):
        if moment(plan, event):
            raise KilledError

    with pytest.raises(KilledError):
        work(plan, plan.stages, World(), emit)
    return plan


def at_step(kind, step):
    return lambda plan, event: (
        isinstance(event, Stepped) and (event.stage, event.step) == (getattr(plan, kind).key, step)
    )


def files(plan, pattern):
    return sorted(Path(plan.run.root.url).glob(pattern))
