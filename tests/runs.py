"""Runs that are cut short, and their files."""

from pathlib import Path

import pytest

from support import plan_here, run_here
from swacal_ray.events import Stepped


class KilledError(Exception):
    pass


def killed_at(settings, moment):
    """Run until an event that `moment(plan, event)` picks."""
    plan = plan_here(settings)

    def emit(event):
        if moment(plan, event):
            raise KilledError

    with pytest.raises(KilledError):
        run_here(settings, emit)
    return plan


def at_step(stage, step):
    return lambda plan, event: isinstance(event, Stepped) and (event.stage, event.step) == (stage(plan).key, step)


def files(plan, pattern):
    return sorted(Path(plan.run.root.url).glob(pattern))
