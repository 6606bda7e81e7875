"""Any setting can be searched, and losers stop early."""

import itertools
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import assert_same_predictions, load_settings, plan_here, run_here, tiny
from swacal_ray import api
from swacal_ray.commands.sweep import sweep
from swacal_ray.config import fingerprint
from swacal_ray.errors import InputError
from swacal_ray.reporting.records import sweep_records
from swacal_ray.run.executor import work_here
from swacal_ray.stages.initial import store_initial
from swacal_ray.sweeps.search import Grid
from swacal_ray.sweeps.space import Span, is_sampled, space
from swacal_ray.sweeps.trials import Trials
from swacal_ray.sweeps.variants import Variants

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.mark.parametrize(
    ("word", "axis"),
    [
        ("train.weight_decay=1e-4..1e-1", Span(1e-4, 0.1)),
        ("train.batch_size=8..64", Span(8, 64)),
        ("model.dropout=0 .. .5", Span(0, 0.5)),
        ("train.weight_decay=[0, 0.0, 1e-3]", [0, 0.001]),
        ("augment.flip=true,false", [True, False]),
        ("model.pretrained=../a.pt,../b.pt", ["../a.pt", "../b.pt"]),
    ],
)
def test_values_are_read_as_their_own_setting_reads_them(word, axis):
    settings = load_settings("digits", [f"sweep.over.{word}"])
    assert (space(settings), is_sampled(settings)) == ({word.partition("=")[0]: axis}, isinstance(axis, Span))


def test_a_search_may_be_nested_in_python_or_a_recipe(tmp_path):
    (tmp_path / "r.yaml").write_text("extends: digits\nsweep:\n  over:\n    train: {lr: 0.01..0.1}\n    seed: [1, 2]\n")
    nested = {"sweep": {"over": {"train.lr": "0.01..0.1", "seed": range(1, 3)}}}
    for settings in (api.load_settings(tmp_path / "r.yaml", {}), api.load_settings("digits", nested)):
        assert space(settings) == {"train.lr": Span(0.01, 0.1), "seed": [1, 2]}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep.over.train.weight_decai=1,2", "Did you mean train.weight_decay"),
        ("sweep.over.train.epochs=4,x", "train.epochs, at x"),
        ("sweep.over.train.lr=0.1..0.01", "lower value first"),
        ("sweep.over.train.lr=1,2 sweep.lr=1,2", "are the same setting"),
        ("sweep.over.eval.bins=5,10", "varies how a network is trained"),
        ("sweep.over.storage=a,b", "varies how a network is trained"),
        ("sweep.over.data.split_seed=0,1", "other classes or validation examples"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_it_trains(images, tmp_path, updates, words, message):
    with pytest.raises(InputError, match=message):
        sweep(tiny(images, tmp_path, *words.split()))
    assert updates == []


@pytest.mark.slow
@given(st.permutations(range(27)))
def test_halving_never_stops_the_best_and_stops_whatever_is_worst_so_far(order):
    from swacal_ray.cluster.search import successive_halving

    goes_on = successive_halving(is_rationed=False)
    for place, nll in enumerate(order):
        passes = goes_on(str(nll), 0, nll)
        assert passes if nll == min(order[: place + 1]) else not passes or nll < max(order[:place])


@pytest.mark.slow
def test_the_points_of_format_1_are_found_under_their_name():
    from swacal_ray.cluster.search import _name_of

    settings = load_settings("digits", ["sweep.search=optuna", "sweep.peak_lr=0.01..0.1", "sweep.shape=cyclic"])
    assert _name_of(space(settings)) == fingerprint(repr({"shape": ("cyclic",), "peak_lr": settings.sweep.peak_lr}))


RATES = "sweep.over.train.lr=0.03,1e-6,2e-6,1e-7", "sweep.stop_early=true", "train.baseline=false"


@pytest.mark.slow
def test_losers_stop_at_a_rung_the_winner_equals_train_and_a_killed_sweep_repeats_nothing(images, tmp_path, updates):
    start_next, turns = Trials.start_next, itertools.count()
    killed = mock.patch.object(Trials, "start_next", lambda self: start_next(self) if next(turns) < 5 else 1 / 0)
    with killed, pytest.raises(ZeroDivisionError):
        sweep(tiny(images, tmp_path, *RATES))
    report = sweep(settings := tiny(images, tmp_path, *RATES))[0].report()
    assert [(one["train.lr"], one["stopped_after"]) for one in report["sweep"]["stopped"]] == [
        (lr, 1) for lr in (1e-6, 2e-6, 1e-7)
    ]
    assert len(updates) == report["cost"]["train_steps"] == 8 * 5 + 3 * 5
    assert (report["sweep"]["winner"], "3 of the 4 trials were stopped early" in report["verdict"]) == (
        {"train.lr": 0.03},
        True,
    )
    assert len(list(tmp_path.glob("*/trunk/*/initial.safetensors"))) == 1
    children = sweep_records(base := plan_here(settings), report)[1]
    assert [child.status for child in children].count("KILLED") == 3
    assert_same_predictions(
        base.run.root, run_here(tiny(images, tmp_path / "alone", "train.baseline=false"))[0].run.root
    )


@pytest.mark.slow
def test_other_sizes_and_networks_compete_and_the_winner_ships(images, tmp_path):
    words = "sweep.over.data.size=8,12", "sweep.over.model.name=small_cnn,own_networks:small", "train.epochs=4"
    run = sweep(tiny(images, tmp_path, *words, "train.baseline=false", "sweep.methods=swa", "name=mine"))[0]
    report = run.report()
    assert len({(row["data.size"], row["model.name"], row["cv_nll"]) for row in report["trials"]}) == 4
    shipped = api.load(run.root.url).module.spec.architecture
    assert {"data.size": shipped.size, "model.name": shipped.name} == report["sweep"]["winner"]
    again = api.load_settings("images", {"name": "mine", "storage": tmp_path})
    assert space(again) == {"data.size": [8, 12], "model.name": ["small_cnn", "own_networks:small"]}
    assert list(space(api.load_settings("images", {"name": "mine", "storage": tmp_path, "sweep.seed": [1]}))) == [
        "seed"
    ]


@pytest.mark.slow
def test_a_budget_in_minutes_draws_until_the_time_is_up_and_is_then_finished(images, tmp_path, updates, monkeypatch):
    words = "sweep.over.train.weight_decay=1e-4..1e-1", "sweep.minutes=60", "train.epochs=4", "sweep.stop_early=false"
    monkeypatch.setattr("swacal_ray.commands.sweep.time", mock.Mock(monotonic=lambda: 1e12 * (len(updates) > 60)))
    report = sweep(settings := tiny(images, tmp_path, *words))[0].report()
    assert (len(report["trials"]), report["sweep"]["unfinished"], taken := len(updates)) == (6, 0, 65)
    assert (sweep(settings)[0].report(), len(updates)) == (report, taken)


@pytest.mark.slow
def test_an_edited_network_is_searched_anew(images, tmp_path, monkeypatch):
    source = "from own_networks import small\n\ndef net(*words, **named):\n    return small(*words, **named)\n"
    (file := tmp_path / "searched_network.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    settings = tiny(images, tmp_path, "sweep.over.model.name=small_cnn,searched_network:net", "train.epochs=4")
    first = sweep(settings)[0].report()
    file.write_text(source + "CHANGED = 1\n")
    assert sweep(settings)[0].report()["fingerprint"] != first["fingerprint"]


@pytest.mark.slow
def test_a_trial_that_diverged_or_cannot_be_built_leaves_the_others_also_when_the_sweep_grows(images, tmp_path):
    words = "sweep.over.train.lr=0.03,1e30", "train.epochs=4", "train.baseline=false"
    assert len(sweep(tiny(images, tmp_path, *words))[0].report()["sweep"]["failed"]) == 1
    grown = tiny(images, tmp_path, *words, "sweep.over.model.name=small_cnn,resnet181", "sweep.stop_early=true")
    report = sweep(grown)[0].report()
    assert (len(report["sweep"]["failed"]), report["sweep"]["winner"]["train.lr"]) == (3, 0.03)
    (group,) = api.compare(tmp_path)
    assert group["shipped"][0]["selected"] == report["selected"]


@pytest.mark.slow
def test_what_two_trunks_share_still_runs_when_the_first_is_stopped(images, tmp_path):
    settings = tiny(images, tmp_path, "sweep.over.swa.start=0.5,0.75", "train.soup=1,2", "train.baseline=false")
    answers = itertools.chain([False], itertools.repeat(True))
    trials = Trials(Variants(plan_here(settings)), Grid(settings), lambda *rung: next(answers))
    trials.on_start = lambda graph: store_initial(graph.trunk, None)
    trials.work_off(lambda stages: work_here(stages, settings.cluster, lambda event: None))
    stopped, passed = trials.all
    assert (bool(stopped.stopped_at), trials.is_finished) == (True, True)
    assert {stage.branch for stage in passed.graph.stages} <= trials.done


@pytest.mark.slow
@pytest.mark.parametrize(("is_rationed", "finished"), [(False, 24), (True, 6)])
def test_of_trunks_that_each_beat_the_last_a_grid_finishes_all_and_a_sampler_a_quarter(is_rationed, finished):
    from swacal_ray.cluster.search import successive_halving

    goes_on = successive_halving(is_rationed)
    assert sum(all(goes_on(str(n), rung, 1 - n / 100) for rung in range(3)) for n in range(24)) == finished
    assert all(goes_on(name, rung, nll) for name, nll in (("far", 0.5), ("farther", 0.4)) for rung in range(3))
    assert not goes_on("worse", 0, 1)
