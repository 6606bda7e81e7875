"""What changes a key, and what does not."""

import shutil

import pytest

from support import HERE, load_settings, plan_here, results, run_here, tiny
from swacal_ray.commands.train import train
from swacal_ray.config import DEFAULTS, Settings, fingerprint
from swacal_ray.config.scopes import scope_of
from swacal_ray.data.dataset import Dataset
from swacal_ray.data.pack import Pack
from swacal_ray.reporting.conclusion import Report
from swacal_ray.run.calibration import Calibrate
from swacal_ray.run.evaluation import Evaluate
from swacal_ray.run.graph import Graph
from swacal_ray.stages import format1
from swacal_ray.stages.derive import Derive
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Branch, Trunk

pytestmark = pytest.mark.usefixtures("no_page")
COSTLY = "eval.extra_methods=swag,deep_ensemble,distilled", "eval.seeds=2"


def keys(settings):
    graph = Graph(plan := plan_here(settings))
    return [plan.run.name, *(stage.key for stage in (*graph.stages, Report(plan, graph.calibrations)))]


def with_setting(monkeypatch, key, value):
    """As if a later release had added it, with the default 0."""
    resolved, (section, name) = Settings.resolved, key.split(".")
    monkeypatch.setitem(DEFAULTS, key, 0)
    monkeypatch.setattr(
        Settings, "resolved", lambda self: (all := resolved(self)) | {section: all[section] | {name: value}}
    )


@pytest.mark.parametrize("section", ["data", "augment", "model", "train", "swa", "eval", "distill", "decide"])
@pytest.mark.slow
def test_a_new_setting_changes_no_key_at_its_default_and_some_at_another_value(images, tmp_path, monkeypatch, section):
    settings = tiny(images, tmp_path, *COSTLY)
    before = keys(settings)
    with_setting(monkeypatch, f"{section}.novel", 0)
    assert keys(settings) == before
    with_setting(monkeypatch, f"{section}.novel", 1)
    assert keys(settings)[-1] != before[-1]
    assert (keys(settings)[:-1] == before[:-1]) == (section in ("distill", "decide"))


def test_keys_and_defaults_are_pinned_and_hold_no_prose(tmp_path, monkeypatch):
    """If this fails, stored runs have lost their stages. Put a better default into the recipes instead."""
    monkeypatch.setattr(Dataset, "describe", lambda self: "reworded")
    monkeypatch.setattr("swacal_ray.data.dataset.fingerprint", lambda *_: "the same whatever wrote the PNG files")
    found = keys(load_settings("digits", [*HERE, *COSTLY, f"storage={tmp_path}"]))
    assert (found[0], fingerprint(found)) == ("digits-e8bb1c66", "ee0f191bf751")
    assert fingerprint({key: DEFAULTS[key] for key in format1.SETTINGS}) == "8aac973b86ee"
    later = {"train.optimizer": "sgd", "augment.policy": "basic", "eval.calibrators": [], "eval.scorers": []}
    assert later.items() <= DEFAULTS.items()


OTHER_VALUES = {"eval.corruptions": "true", "eval.corrupted_size": "7", "eval.dropout_samples": "3"}


@pytest.mark.parametrize("key", [key for key in DEFAULTS if scope_of(key) == "evaluation"] + ["eval.dropout_samples"])
def test_every_setting_of_the_evaluation_is_in_its_key(images, tmp_path, key):
    one, other = (Graph(plan_here(tiny(images, tmp_path, *words))) for words in ([], [f"{key}={OTHER_VALUES[key]}"]))
    assert one.baseline.evaluation.key != other.baseline.evaluation.key
    assert one.baseline.evaluation.parents[0].key == other.baseline.evaluation.parents[0].key


TRAINING = ["Branch sgd", "Branch cycles"]
AFTER_SWA = ["Derive swa", "Evaluate swa", "Calibrate swa"]
EVALUATING = [f"{stage} {method}" for method in ("sgd", "swa", "ensemble_probs") for stage in ("Evaluate", "Calibrate")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("raised", "redone"),
    [
        (Pack, ["Trunk trunk", *TRAINING, "Derive swa", *EVALUATING]),
        (Trunk, ["Trunk trunk", *TRAINING, "Derive swa", *EVALUATING]),
        (Branch, [*TRAINING, "Derive swa", *EVALUATING]),
        (Derive, AFTER_SWA),
        (Evaluate, EVALUATING),
        (Calibrate, EVALUATING[1::2]),
        (Report, []),
    ],
)
def test_raising_a_version_redoes_that_stage_and_those_after_it_and_nothing_else(
    finished, images, tmp_path, monkeypatch, raised, redone
):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    ran, begin = [], Stage.begin
    monkeypatch.setattr(Stage, "begin", lambda self: (ran.append(f"{type(self).__name__} {self.kind}"), begin(self)))
    assert (train(tiny(images, tmp_path))[0].report(), ran) == (finished[1], [])

    monkeypatch.setattr(raised, "version", raised.version + 1)
    run = train(tiny(images, tmp_path))[0]
    assert (run.name, sorted(ran)) == (finished[0].run.name, sorted(redone))
    assert run.report()["fingerprint"] != finished[1]["fingerprint"]
    assert len(list(tmp_path.glob(".cache/*"))) == 1 + (raised is Pack)
    assert run.report()["methods"]["swa"]["test"] == finished[1]["methods"]["swa"]["test"]


@pytest.mark.slow
def test_what_was_made_from_lost_weights_is_made_again_even_after_a_kill(finished, images, tmp_path, monkeypatch):
    shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
    next(tmp_path.glob("*/snapshots/*/*")).unlink()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(Derive, "begin", lambda self: 1 / 0)
        run_here(tiny(images, tmp_path))
    ran, begin = [], Stage.begin
    monkeypatch.setattr(Stage, "begin", lambda self: (ran.append(f"{type(self).__name__} {self.kind}"), begin(self)))
    assert results(run_here(tiny(images, tmp_path))[1]) == results(finished[1])
    assert ran == [*AFTER_SWA, *EVALUATING[-2:]]
