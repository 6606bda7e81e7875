"""SWAG, deep ensembles and distillation."""

import shutil
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import logsumexp

import swacal_ray
from runs import files, killed_at
from support import assert_same_predictions, plan_here, predictions, results, run_here, tiny
from swacal_ray.commands.compare import pool
from swacal_ray.events import Status, Stepped
from swacal_ray.methods import swag
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.reporting.terminal import print_report
from swacal_ray.run.executor import in_waves
from swacal_ray.run.graph import Graph
from swacal_ray.training.objective import Objective

EXTRA = "eval.extra_methods=swag,deep_ensemble,distilled", "eval.swag_samples=3", "distill.epochs=3"


@pytest.mark.parametrize(("count", "rank"), [(4, 3), (7, 5)])
def test_swags_samples_have_the_mean_and_covariance_of_a_direct_computation(monkeypatch, count, rank):
    monkeypatch.setattr(swag, "MOST_RANK", 5)
    points = np.random.default_rng(0).normal(size=(count, 6)) @ np.random.default_rng(1).normal(size=(6, 6)) + 1000
    snapshots = [{"a": row[:4].reshape(2, 2), "b": row[4:], "buffer": row[:1]} for row in torch.from_numpy(points)]
    samples = list(islice(swag.samples(iter(snapshots), ["a", "b"], seed=0), 6000))
    drawn = np.array([[*sample["a"].ravel().tolist(), *sample["b"].tolist()] for sample in samples])

    deviations = (points - points.mean(0))[-5:]
    covariance = (np.diag(points.var(0)) + deviations.T @ deviations / (len(deviations) - 1)) / 2
    scale = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((drawn.mean(0) - points.mean(0)) / scale, 0, atol=0.04)
    np.testing.assert_allclose((np.cov(drawn.T) - covariance) / np.outer(scale, scale), 0, atol=0.05)
    stage = SimpleNamespace(parents=[SimpleNamespace(networks=snapshots)])
    assert swag.Swag().facts([stage])["rank"] == np.linalg.matrix_rank(deviations, tol=1e-6) == rank
    assert samples[0]["buffer"].item() == samples[1]["buffer"].item() == pytest.approx(points[:, 0].mean())


def test_a_student_that_agrees_with_its_teacher_has_nothing_to_learn():
    classifier, pixels = build(Architecture("small_cnn", 3, 8)), torch.rand(4, 8, 8, 3) * 255
    logits = classifier(pixels).detach()
    for teacher, agrees in ((logits + 5, True), (2 * logits, False)):
        (gradient,) = torch.autograd.grad(
            Objective(classifier, "log", 4)(pixels, teacher)[0], classifier.network[7].bias
        )
        assert (gradient.abs().max() < 1e-5) == agrees


def test_seeds_train_side_by_side_and_students_wait_for_the_deep_ensemble(images, tmp_path):
    waves = in_waves(Graph(plan_here(tiny(images, tmp_path, *EXTRA, "seed=5"))).stages)
    lanes = [[(lane[0].plan.settings.seed, [s.kind for s in lane if s.has_own_folder]) for lane in w] for w in waves]
    assert lanes == [
        [(seed, ["trunk", "sgd", "cycles", "swag"]) for seed in (5, 6, 7)],
        [(5, ["deep_ensemble"])],
        [(seed, ["distilled"]) for seed in (5, 6, 7)],
    ]


@pytest.fixture(scope="module")
def costly(images, tmp_path_factory):
    return run_here(tiny(images, tmp_path_factory.mktemp("runs"), *EXTRA))


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
class TestWholeRuns:
    def test_they_are_added_to_a_finished_run_without_training_it_again(
        self, finished, costly, images, tmp_path, updates
    ):
        shutil.copytree(finished[0].run.root.url, tmp_path / finished[0].run.name)
        _, report = run_here(tiny(images, tmp_path, "eval.extra_methods=swag", "eval.swag_samples=3"))
        assert (updates, report["methods"]["swag"]["rank"], report["methods"]["swag"]["forward_passes"]) == ([], 3, 3)
        _, report = run_here(tiny(images, tmp_path, *EXTRA))
        assert len(updates) == 2 * 50 + 3 * 15 == report["cost"]["train_steps"] - 50
        assert results(report) == results(costly[1])

    def test_the_deep_ensemble_and_the_spreads_are_those_of_runs_with_each_seed(self, costly, images, tmp_path, capsys):
        plan, report = costly
        alone = [run_here(tiny(images, tmp_path, f"seed={seed}")) for seed in range(3)]
        members = [predictions(own.run.root, "sgd.test").log_probs for own, _ in alone]
        ours = predictions(plan.run.root, "deep_ensemble.test").log_probs
        np.testing.assert_allclose(ours, logsumexp(members, axis=0) - np.log(3), atol=1e-9)
        nll = [own["methods"]["swa+temperature"]["test"]["nll"] for _, own in alone]
        spread = report["methods"]["swa+temperature"]["seeds"]["test"]["nll"]
        assert spread == pytest.approx({"mean": np.mean(nll), "sd": np.std(nll, ddof=1)})
        assert [name for name, method in report["methods"].items() if "seeds" not in method] == [
            "deep_ensemble",
            "deep_ensemble+temperature",
        ]
        assert pool([plan.run.root.url])[0]["methods"]["swa+temperature"]["nll"] == spread
        print_report(report, {})
        assert "Over 3 seeds" in capsys.readouterr().out

    def test_the_teacher_is_the_best_ensemble_and_its_cost_is_counted(self, costly):
        methods = costly[1]["methods"]
        ensembles = [name for name in methods if methods[name]["forward_passes"] > 1 and "dropout" not in name]
        teacher, student = min(ensembles, key=lambda name: methods[name]["cv_nll"]), methods["distilled"]
        assert (student["teacher"], student["forward_passes"]) == (teacher, 1)
        assert student["teacher_passes"] == 15 * methods[teacher]["forward_passes"]
        assert [methods[name]["train_steps"] for name in ("sgd", "swag", "deep_ensemble")] == [40, 40, 120]
        assert student["train_steps"] == 15 + (130 if teacher.startswith("deep") else 40)

    def test_each_swag_sample_has_batchnorm_statistics_of_its_own(self, costly):
        first, second, _ = (load_file(file) for file in files(costly[0], "branches/swag-*/sample-*")[:3])
        assert not torch.equal(first["4.2.running_var"], second["4.2.running_var"])

    @pytest.mark.parametrize("method", ["swag+temperature", "deep_ensemble", "distilled+temperature"])
    def test_each_can_predict(self, costly, images, method):
        model, stored = (
            swacal_ray.load(costly[0].run.root.url, method),
            predictions(costly[0].run.root, f"{method}.test"),
        )
        np.testing.assert_allclose(
            model.probabilities(model.preprocess([images / i for i in stored.ids])), stored.probs, atol=1e-5
        )

    def test_they_resume_exactly(self, costly, images, tmp_path, updates):
        def stepped(kind, seed, step):
            key = next(s.key for s in Graph(costly[0]).stages if (s.kind, s.plan.settings.seed) == (kind, seed))
            return lambda _, event: isinstance(event, Stepped) and (event.stage, event.step) == (key, step)

        settings = tiny(images, tmp_path, *EXTRA)
        killed_at(settings, lambda _, event: event == Status("Evaluating member 2 of 3 of swag"))
        killed_at(settings, stepped("trunk", 1, 5))
        killed_at(settings, lambda _, event: event == Status("Evaluating member 3 of 3 of deep_ensemble"))
        killed_at(settings, stepped("distilled", 0, 5))
        plan, report = run_here(settings)
        assert len(updates) == report["cost"]["train_steps"]
        assert results(report) == results(costly[1])
        assert_same_predictions(plan.run.root, costly[0].run.root)
