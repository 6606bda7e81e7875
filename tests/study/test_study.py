import itertools

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from swacal_ray.config import build
from swacal_ray.study.criteria import CRITERIA, MODELS
from swacal_ray.study.fits import Model, fit, judge
from swacal_ray.study.plan import StudyPlan
from swacal_ray.study.problems import Problem
from swacal_ray.study.summary import FIGURES, averages, relative


def test_the_default_grid_has_36_data_sets_for_each_seed():
    assert len(set(StudyPlan(build({"study.seeds": 1})).problems)) == 36


@pytest.mark.parametrize(("degree", "size"), [(3, 243), (4, 2187), (5, 10_000)])
def test_the_three_splits_share_no_input(degree, size):
    splits = [set(map(tuple, split.inputs.tolist())) for split in Problem("c", "linear", degree, 0).splits()]
    assert [len(split) for split in splits] == [size] * 3
    assert len(set.union(*splits)) == 3 * size


@pytest.mark.parametrize(
    ("function", "f"),
    [
        ("linear", lambda x, y, z: x + 2 * y + 3 * z),
        ("polynomial", lambda x, y, z: x + y**2 + z**3),
        ("coefficients", lambda x, y, z: 3 * x + 2 * y**2 + z**3),
    ],
)
def test_all_splits_have_the_same_class_limits(function, f):
    values = sorted(itertools.starmap(f, itertools.product(range(1, 10), repeat=3)))
    for split in Problem("a", function, 3, 0).splits():
        assert split.labels.tolist() == [int(f(*x) > values[242]) + int(f(*x) > values[485]) for x in split.inputs]
    for split in Problem("b", function, 3, 0).splits():
        assert split.labels.tolist() == [2 if x[0] == 5 else int(f(*x) > values[364]) for x in split.inputs]


def test_kind_c_relabels_a_third_of_class_2_and_nothing_else():
    plain, noisy = (Problem(kind, "polynomial", 5, 0).splits()[0].labels for kind in "ac")
    assert set(zip(plain[plain != noisy], noisy[plain != noisy], strict=True)) == {(2, 0)}
    assert np.mean(noisy[plain == 2] == 0) == pytest.approx(1 / 3, abs=0.03)


def test_the_ideal_values_are_those_of_a_model_that_knows_the_rule():
    class Oracle:
        def __call__(self, inputs):
            return torch.eye(3)[test.clean], torch.where(noisy, np.log(2), 30) + torch.rand(len(inputs)) / 1000

    test = Problem("c", "coefficients", 5, 0).splits()[2]
    noisy = torch.from_numpy(test.clean == 2)
    torch.manual_seed(0)
    scores = judge(Oracle(), test, is_noisy=True)
    for name, criterion in list(CRITERIA.items())[:7]:
        assert scores[name] == pytest.approx(criterion.ideal_on("c"), abs=0.03 if "subsets" in name else 0.01), name


def test_separate_leaves_the_classifier_as_it_would_be_alone_and_joint_does_not():
    train, val, _ = Problem("c", "linear", 3, 0).splits()
    weights = {}
    for kind in ("none", "separate", "joint"):
        torch.manual_seed(0)
        model = Model(kind, 3)
        assert fit(model, train, val, "log", seed=0, most_epochs=3)["converged"] is False
        weights[kind] = model.body[0].weight
    assert torch.equal(weights["separate"], weights["none"])
    assert not torch.allclose(weights["joint"], weights["none"], atol=1e-3)


def test_the_spread_is_that_of_each_seeds_average():
    accuracy = {(0, 3): 0.5, (0, 4): 0.7, (1, 3): 0.9, (1, 4): 0.7}
    rows = [
        dict.fromkeys(FIGURES, value + (model == "head") / 100)
        | {"kind": "a", "function": "linear", "degree": degree, "seed": seed, "model": model}
        for (seed, degree), value in accuracy.items()
        for model in MODELS
    ]
    assert averages(rows)["a"]["none"]["accuracy"] == pytest.approx({"mean": 0.7, "sd": 0.02**0.5})
    assert averages(relative(rows))["a"]["head"]["accuracy"] == pytest.approx({"mean": 0.01, "sd": 0})


@pytest.mark.ray
def test_a_study_runs_on_ray_and_fits_only_what_it_lacks(commands):
    from mlflow import MlflowClient

    words = "swacal", "study", "name=mine", "study.degrees=3", "study.functions=linear", "study.kinds=a,c"
    commands.run(*words, "study.seeds=1")
    folder = commands.folder / "runs/mine"
    first = pq.read_table(folder / "results.parquet").to_pylist()
    assert [(row["kind"], row["model"]) for row in first] == list(itertools.product("ac", MODELS))
    assert all(row["accuracy"] > (0.9 if row["kind"] == "a" else 0.75) for row in first)
    assert all(row[name] is not None for row in first for name in CRITERIA)

    assert "Fitting: 8 of 16" in commands.run(*words, "study.seeds=2")
    assert [row for row in pq.read_table(folder / "results.parquet").to_pylist() if row["seed"] == 0] == first
    assert "c, ideal" in (folder / "report.html").read_text()
    assert "Starting Ray" not in commands.run(*words, "study.seeds=2")
    client = MlflowClient(f"sqlite:///{commands.folder}/runs/mlflow.db")
    runs = client.search_runs(["1"], "params.model = 'joint' and params.kind = 'c'", order_by=["start_time"])
    assert (len(runs), runs[0].data.metrics["accuracy"]) == (2, first[6]["accuracy"])
    assert "confidence.loss: was log, now squared" in commands.run(*words, "confidence.loss=squared", code=2)
