"""Several workers against one, as real processes joined by Gloo."""

import os
import shutil
import uuid

import numpy as np
import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file

from runs import clip_probe_words
from support import load_settings, predictions, run_here, tiny
from swacal_ray.commands.driver import Driver
from swacal_ray.run.executor import work
from swacal_ray.stages.train import Trunk, baseline
from swacal_ray.stages.worker import Worker
from swacal_ray.swa.world import World

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("no_page")]


def worker(rank, size, meeting, stages):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=meeting, rank=rank, world_size=size)
    work(stages, Worker(stages[0].plan, Trunk, World.current(), lambda event: None))
    dist.barrier()
    os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down


@pytest.fixture
def run_on(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def run(workers, settings):
        def spawn(driver, stages):
            torch.multiprocessing.spawn(worker, (workers, (tmp_path / uuid.uuid4().hex).as_uri(), stages), workers)

        with monkeypatch.context() as patch:
            patch.setattr(Driver, "run_here", spawn)
            return run_here(settings)

    return run


@pytest.mark.parametrize(("workers", "policy"), [(2, "mixup"), (3, "basic")])
def test_any_number_of_workers_takes_the_same_updates_on_a_batch_that_they_do_not_divide(
    images, tmp_path, run_on, workers, policy
):
    words = "model.name=own_networks:plain", "train.batch_size=17", "train.lr=0.3", f"augment.policy={policy}"
    alone, report = run_here(tiny(images, tmp_path / "alone", *words))
    team, team_report = run_on(workers, tiny(images, tmp_path / "team", *words))
    first = load_file(f"{alone.run.root}/{Trunk(alone).initial}")
    last, team_last = (load_file(f"{baseline(plan).home}/final.safetensors") for plan in (alone, team))
    assert (last["4.weight"] - first["4.weight"]).abs().max() > 0.1
    torch.testing.assert_close(team_last, last, rtol=0, atol=1e-5)
    for one, other in zip(*(r["stages"]["trunk"]["history"] for r in (report, team_report)), strict=True):
        assert one == pytest.approx(other, abs=1e-5)


def test_three_workers_score_each_example_once_and_pool_batchnorm_as_one_does(finished, images, tmp_path, run_on):
    alone = finished[0]
    shutil.copytree(
        alone.run.root.url,
        tmp_path / alone.run.name,
        ignore=shutil.ignore_patterns("*predictions", "eval*", "swa.json"),
    )
    team, _ = run_on(3, tiny(images, tmp_path))  # two batches of test data, so one worker has none
    for name in ("sgd.test", "mc_dropout.test", "swa.test", "swa.calib", "ensemble_probs.val"):
        ours, theirs = predictions(alone.run.root, name), predictions(team.run.root, name)
        assert ours.ids == theirs.ids
        np.testing.assert_allclose(theirs.log_probs, ours.log_probs, atol=1e-6)


@pytest.mark.parametrize("kind", ["separate", "joint", "head"])
def test_two_workers_give_the_costly_methods_and_a_learned_confidence_as_one_does(images, tmp_path, run_on, kind):
    words = "model.name=own_networks:plain", "train.batch_size=17", "train.lr=0.3", f"confidence.kind={kind}"
    words += "eval.extra_methods=swag,deep_ensemble,distilled", "eval.seeds=2", "eval.corruptions=true"
    alone, report = run_here(tiny(images, tmp_path / "alone", *words))
    team, team_report = run_on(2, tiny(images, tmp_path / "team", *words))
    for name in ("swag", "deep_ensemble", "distilled", "swa+confidence", "distilled+confidence"):
        ours, theirs = (predictions(plan.run.root, f"{name}.test") for plan in (alone, team))
        np.testing.assert_allclose(theirs.log_probs, ours.log_probs, atol=1e-4, err_msg=name)
        np.testing.assert_allclose(theirs.confidence, ours.confidence, atol=1e-3, err_msg=name)
        corrupted = (of["methods"][name]["corrupted"]["nll"] for of in (report, team_report))
        assert next(corrupted) == pytest.approx(next(corrupted), abs=1e-4)


def test_two_workers_give_muon_a_policy_and_folds_as_one_does(images, tmp_path, run_on):
    words = "model.name=own_networks:plain", "train.optimizer=muon", "augment.policy=trivial", "eval.choose_on=50"
    alone, report = run_here(tiny(images, tmp_path / "alone", *words))
    team, team_report = run_on(2, tiny(images, tmp_path / "team", *words))
    assert alone.folds
    for name in ("sgd", "swa+temperature"):
        ours, theirs = (predictions(plan.run.root, f"{name}.test") for plan in (alone, team))
        np.testing.assert_allclose(theirs.log_probs, ours.log_probs, atol=1e-4, err_msg=name)
        assert team_report["methods"][name]["cv_nll"] == pytest.approx(report["methods"][name]["cv_nll"], abs=1e-4)


def test_two_workers_give_the_probe_and_the_soup_of_clips_as_one_does(tmp_path, run_on):
    words = clip_probe_words(tmp_path, "test_vit")
    alone, _ = run_here(load_settings("videos", [*words, "train.precision=float32", f"storage={tmp_path}/a"]))
    team, _ = run_on(2, load_settings("videos", [*words, "train.precision=float32", f"storage={tmp_path}/b"]))
    for name in ("probe.test", "soup.test"):
        np.testing.assert_allclose(*(predictions(plan.run.root, name).probs for plan in (alone, team)), atol=1e-4)
