"""Sweeps in one process."""

import itertools
import json
from unittest import mock

import pytest

from support import assert_same_predictions, load_settings, make_images, plan_here, run_here, tiny
from swacal_ray.commands.driver import Driver
from swacal_ray.commands.sweep import sweep
from swacal_ray.errors import InputError, SwacalError
from swacal_ray.reporting.records import sweep_records
from swacal_ray.reporting.terminal import print_report
from swacal_ray.stages.train import baseline
from swacal_ray.sweeps.search import Grid, grid
from swacal_ray.sweeps.trials import Trials
from swacal_ray.sweeps.variants import Variants


def sweep_here(settings, most=1000):
    """Also the kinds of the branches that ran, of which the deadline allows `most`."""
    kinds, run, start_next, turns = [], Driver.run_here, Trials.start_next, itertools.count()
    with (
        mock.patch.object(Driver, "run_here", lambda self, stages: (kinds.append(stages[0].kind), run(self, stages))),
        mock.patch.object(Trials, "start_next", lambda self: start_next(self) if next(turns) < most else None),
    ):
        return plan_here(settings), sweep(settings)[0].report(), kinds


def kind_of(ready):
    return ready and ready.branch.partition("-")[0]


@pytest.mark.parametrize("words", ["[0.5, 1]", "0.5,1", "0.5,1,1.0"])
def test_a_list_may_be_typed_in_any_usual_way(words):
    assert grid(load_settings("digits", [f"sweep.cycle_epochs={words}"])) == [
        {"cycle_epochs": 0.5},
        {"cycle_epochs": 1},
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep.cycle_epochs=1,4", "at cycle_epochs=4: .*fewer than two snapshots"),
        ("sweep.cycle_epochs=1,x", "sweep.cycle_epochs=1,x: .*number"),
        ("sweep.peak_lr=0.01..0.1", "needs sweep.search=optuna"),
        ("sweep.search=optuna sweep.peak_lr=0.1..0.01", "lower value first"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_it_starts(words, message):
    with pytest.raises(InputError, match=message):
        grid(load_settings("digits", words.split()))


@pytest.mark.slow
def test_four_lengths_by_three_modes_cost_two_trainings_and_the_winner_equals_train(images, tmp_path, updates, capsys):
    base, report, _ = sweep_here(tiny(images, tmp_path, "train.epochs=16", "sweep.cycle_epochs=0.4,0.5,1,2"))
    assert len(updates) == report["cost"]["train_steps"] == 2 * 16 * base.steps_per_epoch
    assert len({(row["cycle_epochs"], row["method"], row["test"]["nll"]) for row in report["trials"]}) == 12
    assert len(report["trials"]) == 12

    rows = [*report["trials"], *report["sweep"]["baselines"]]
    one_pass = [one["cv_nll"] for row in rows for one in (row, row["scaled"]) if row["forward_passes"] == 1]
    assert report["methods"][report["selected"]]["cv_nll"] == min(one_pass)
    assert base.run.model.read_json("model.json")["method"] == report["selected"]
    length = f"swa.cycle_epochs={report['sweep']['winner']['cycle_epochs']}"
    alone, _ = run_here(tiny(images, tmp_path / "alone", "train.epochs=16", length))
    assert_same_predictions(base.run.root, alone.run.root)

    assert "of the 3 other(s) came within noise" in report["verdict"]
    print_report(report, {})
    assert capsys.readouterr().out.count("cycle_epochs=") == 4 + 2
    _, children = sweep_records(base, report)
    assert len({child.key for child in children}) == 12 + 2
    assert len({frozenset(point.metric for point in child.points) for child in children}) == 1
    assert [child.tags["swacal.selected"] for child in children].count("true") == 1


@pytest.mark.slow
def test_equal_schedules_train_once_and_a_later_value_trains_only_its_branch(images, tmp_path):
    _, report, kinds = sweep_here(tiny(images, tmp_path, "sweep.cycle_epochs=0.9,1", "sweep.methods=swa"))
    assert report["fingerprint"]
    assert (kinds, [row["cycle_epochs"] for row in report["trials"]]) == (["trunk", "sgd", "cycles"], [0.9, 1])
    assert sweep_here(tiny(images, tmp_path, "sweep.cycle_epochs=0.5,0.9,1"))[2] == ["cycles"]


def test_trunks_start_side_by_side_and_branches_wait_for_their_own(images, tmp_path):
    settings = tiny(images, tmp_path, "sweep.seed=0,1", "sweep.cycle_epochs=0.5,1")
    trials = Trials(Variants(plan_here(settings)), Grid(settings))
    first, second = trials.start_next(), trials.start_next()
    assert (kind_of(first), kind_of(second), trials.start_next()) == ("trunk", "trunk", None)
    trials.end(second)
    ready = list(iter(trials.start_next, None))
    assert [(one.trial.point["seed"], kind_of(one)) for one in ready] == [(1, "sgd"), (1, "cycles"), (1, "cycles")]


@pytest.mark.slow
def test_diverged_trials_are_recorded_and_not_tried_again_while_the_others_finish(images, tmp_path):
    settings = tiny(images, tmp_path, "sweep.lr=1e30,0.03", "sweep.peak_lr=0.01,1e30")
    _, report, kinds = sweep_here(settings)
    assert kinds == ["trunk", "trunk", "sgd", "cycles", "cycles"]
    assert {(row["lr"], row["peak_lr"]) for row in report["trials"]} == {(0.03, 0.01)}
    assert ["diverged" in failure["error"] for failure in report["sweep"]["failed"]] == [True] * 3
    assert sweep_here(settings)[2] == []

    (failure,) = tmp_path.glob("*/branches/*/failure.json")
    failure.unlink()
    assert report["fingerprint"] is None
    assert sweep_here(settings)[2] == ["cycles"]


def test_a_point_whose_cycles_the_data_cannot_fill_is_named(images, tmp_path):
    with pytest.raises(InputError, match=r"at cycle_epochs=0\.25: The tail has 10 step"):
        sweep(tiny(images, tmp_path, "sweep.cycle_epochs=1,0.25"))
    with pytest.raises(InputError, match="some of swa, ensemble_probs, ensemble_logits"):
        sweep(tiny(images, tmp_path, "sweep.methods=swag"))


@pytest.mark.slow
def test_a_sweep_that_is_cut_short_reports_what_finished_and_stays_open(images, tmp_path):
    settings = tiny(images, tmp_path, "sweep.cycle_epochs=0.5,1")
    with pytest.raises(SwacalError, match="No trial finished"):
        sweep_here(settings, most=2)
    _, report, _ = sweep_here(settings, most=1)
    assert (len(report["trials"]), "left 1 trial(s) unfinished" in report["verdict"]) == (3, True)
    assert report["fingerprint"] is None


@pytest.mark.slow
def test_a_sampled_search_keeps_its_budget_and_its_points_across_a_resume(images, tmp_path):
    words = "sweep.search=optuna", "sweep.peak_lr=0.001..0.1", "sweep.shape=cyclic,constant", "train.baseline=false"
    _, first, kinds = sweep_here(tiny(images, tmp_path, *words, "sweep.trials=3"), most=3)
    assert kinds == ["trunk", "cycles", "cycles"]
    _, resumed, kinds = sweep_here(tiny(images, tmp_path, *words, "sweep.trials=4"))
    assert (kinds, bool(resumed["fingerprint"])) == (["cycles", "cycles"], True)
    points = json.loads(next(tmp_path.glob("*/sweep/*.json")).read_text())["points"]
    assert [row["peak_lr"] for row in first["trials"][::3]] == [point["peak_lr"] for point in points[:2]]
    assert len({point["peak_lr"] for point in points}) == 4
    assert all(0.001 <= point["peak_lr"] <= 0.1 for point in points)


@pytest.mark.slow
def test_a_checkpoint_is_looked_at_before_its_tails_are_swept(finished, tmp_path):
    for seed, split in enumerate(("train", "val"), start=1):
        make_images(tmp_path / "data" / split, count=30, seed=seed)
    words = f"model.checkpoint={baseline(finished[0]).home}/final.safetensors", "sweep.cycle_epochs=0.5,1"
    base = plan_here(settings := tiny(tmp_path / "data", tmp_path, *words))
    with pytest.raises(SwacalError, match="No trial finished"):
        sweep_here(settings, most=1)
    trials = Trials(Variants(base), Grid(settings))
    assert (kind_of(trials.start_next()), trials.start_next()) == ("sgd", None)
    _, report, kinds = sweep_here(settings)
    assert (kinds, report["cost"]["train_steps"]) == (["sgd", "cycles", "cycles"], 2 * 10)
    assert {row["scaled"]["name"].partition("+")[2] for row in report["trials"]} <= {"temperature", "bias"}
