"""Sweeps under Ray Tune."""

import json
import os
import re
import urllib.parse

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from support import TINY, wait_for
from swacal_ray.metrics import Predictions
from swacal_ray.store import Folder

pytestmark = pytest.mark.cluster
LENGTHS = "sweep.cycle_epochs=0.5,1"


def process_of(site, title):
    (process,) = [process for process in site.commands.processes() if title in " ".join(process.cmdline())]
    return process


@pytest.fixture(scope="module")
def swept(servers):
    """A submitted sweep that lost a trial's process and then its driver, and was submitted again."""
    site, run = servers, Folder.at("s3://bucket/runs/swept")
    site.gate.close(after_steps=7)
    job = site.submit(run, LENGTHS, command="sweep")
    workers = site.gate.reached(job)
    process_of(site, "ray::ImplicitFunc").kill()
    wait_for(lambda: not any(psutil.pid_exists(pid) for pid, _ in workers))
    site.gate.open()

    wait_for(
        lambda: any(
            name.startswith("sgd-") and (run / "branches").has(f"{name}/calibration-sgd.json")
            for name in (run / "branches").names()
        )
    )
    site.gate.close(after_steps=7)
    site.gate.reached(job)
    drivers = [p for p in site.commands.processes() if p.cmdline()[:2] == ["python", "jobs/sweep.py"]]
    os.kill(drivers[0].pid, 9)
    assert job.wait() != 0
    site.assert_clean()
    site.gate.open()
    return run, job.output(), site.finish(site.submit(run, LENGTHS, command="sweep"))


def test_a_submitted_sweep_survives_a_lost_trial_and_a_killed_driver(site, swept):
    run, first, second = swept
    assert "Resuming trunk at step 5." in first
    assert re.findall("Resuming .*", second) == ["Resuming cycles at step 35."]
    report = run.read_json("report.json")
    assert (len(report["trials"]), report["cost"]["train_steps"]) == (6, 30 + 3 * 10)
    _, (parent,), children = site.mlflow.runs(run)
    assert (parent.info.status, len(children)) == ("FINISHED", 6 + 2)
    site.assert_clean()


def test_a_trials_predictions_equal_those_of_train(swept, unbroken):
    (branch,) = {row["branch"] for row in swept[0].read_json("report.json")["trials"] if row["cycle_epochs"] == 0.5}
    for name in (f"{method}.test.parquet" for method in ("swa", "ensemble_probs", "ensemble_logits")):
        folders = swept[0] / f"branches/{branch}/predictions", unbroken[0] / "predictions"
        np.testing.assert_array_equal(*(Predictions.from_table(f.read_table(name)).log_probs for f in folders))


def test_mlflows_pages_find_the_trials_and_compare_them(site, swept, page):
    _, (parent,), _ = site.mlflow.runs(swept[0])
    search = urllib.parse.quote(f"tags.`swacal.run` = '{swept[0]}'")
    page.set_default_timeout(90_000)
    page.goto(f"{site.mlflow.url}/#/experiments/{parent.info.experiment_id}/runs?searchFilter={search}")
    page.get_by_role("gridcell", name="swept").get_by_role("button").first.click()
    trials = page.get_by_role("row").filter(has_text="cycle_epochs=")
    expect(trials).to_have_count(6)
    for trial in trials.all():
        trial.get_by_role("checkbox").first.check()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_text("Comparing 6 Runs").first.wait_for()
    page.locator(".parcoords").first.wait_for()
    lengths = page.get_by_role("row").filter(has=page.get_by_text("cycle_epochs", exact=True)).get_by_role("cell")
    assert sorted(lengths.all_inner_texts()[-6:]) == ["0.5"] * 3 + ["1.0"] * 3


def test_a_deadline_ends_a_sampled_sweep_on_one_machine_with_what_finished(commands, images):
    words = "sweep", "images", *TINY, f"data.path={images}", "name=mine", "train.baseline=false", "cluster.workers=1"
    words += "sweep.search=optuna", "sweep.peak_lr=0.001..0.1"
    commands.run("swacal", *words, "sweep.trials=1")
    output = commands.run("swacal", *words, "sweep.trials=500", "sweep.deadline_minutes=0.3")
    report = json.loads((commands.folder / "runs/mine/report.json").read_text())
    assert len(report["trials"]) // 3 + report["sweep"]["unfinished"] == 500
    assert f"The deadline left {report['sweep']['unfinished']} trial(s) unfinished" in output
    wait_for(lambda: not commands.processes(), seconds=30)
