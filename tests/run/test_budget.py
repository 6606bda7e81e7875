"""`train.minutes`. How close it comes is a benchmark's matter; here the clock is made up."""

import pytest
import yaml

from runs import files, killed_at
from support import assert_same_predictions, plan_here, run_here, tiny
from swacal_ray.commands.sweep import sweep
from swacal_ray.errors import InputError
from swacal_ray.events import Notice, Stepped
from swacal_ray.run.budget import Timing, epoch_steps

pytestmark = pytest.mark.usefixtures("no_page")
FREE = {"step": 0.5, "example": 0, "watching": 0, "network": 0, "batchnorm": False}


def test_the_time_that_is_left_is_shared_among_all_trainings(images, tmp_path):
    plan = plan_here(tiny(images, tmp_path, "train.minutes=3"))
    fixed = epoch_steps(plan, FREE, 0)[1] - 4 * 10 * 0.5  # ten epochs in all, of the four steps that two cycles need
    steps, seconds = epoch_steps(plan, FREE, fixed + 100)
    assert (steps, seconds) == (20, pytest.approx(fixed + 100))
    assert epoch_steps(plan, FREE | {"watching": 1}, fixed + 100)[0] == 18
    assert epoch_steps(plan.with_settings({"train.soup": (1, 3)}), FREE, fixed + 100)[0] == 11  # 18 epochs


@pytest.mark.slow
def test_it_is_measured_once_and_then_resumes_exactly_as_a_run_of_those_steps(images, tmp_path, monkeypatch, updates):
    timings, run = [], Timing.run
    monkeypatch.setattr(Timing, "run", lambda *both: timings.append(run(*both)) or timings[-1] | {"step": 5})
    settings, told = tiny(images, tmp_path, "train.minutes=6"), []
    plan = killed_at(settings, lambda _, event: told.append(event) or (isinstance(event, Stepped) and event.step > 9))
    steps = yaml.safe_load(files(plan, "config.yaml")[0].read_text())["train"]["epoch_steps"]
    assert steps in (6, 7)  # 360 s less a few, for ten epochs at 5 s a step; a pass has 5
    assert any(isinstance(event, Notice) and f"An epoch gets {steps} step" in event.text for event in told)

    plan, report = run_here(settings)
    assert (len(timings), report["cost"]["train_steps"], report["steps_per_epoch"]) == (1, 10 * steps, steps)
    assert timings[0]["batchnorm"]
    assert [len(report["stages"][kind]["history"]) for kind in ("trunk", "sgd", "cycles")] == [6, 2, 2]
    assert_same_predictions(plan.run.root, run_here(tiny(images, tmp_path, f"train.epoch_steps={steps}"))[0].run.root)


@pytest.mark.slow
def test_too_little_time_still_gives_a_model_and_says_so(images, tmp_path):
    told = []
    assert run_here(tiny(images, tmp_path, "train.minutes=0.01"), told.append)[1]["cost"]["train_steps"] == 40
    assert any(isinstance(event, Notice) and "Even so the run will take" in event.text for event in told)


def test_a_sweep_names_its_own_budget(images, tmp_path):
    with pytest.raises(InputError, match=r"sweep\.minutes"):
        sweep(tiny(images, tmp_path, "train.minutes=3"))
