"""`promote`, against a real registry."""

import mlflow
import numpy as np
import pytest

import swacal_ray
from support import make_images, run_here, swacal, tiny
from swacal_ray.deploy.contest import contest
from swacal_ray.deploy.pairing import record_of
from swacal_ray.metrics import Predictions


def record(probs, first=0):
    rows = np.arange(len(probs))
    log_probs = np.log(np.column_stack([probs, 1 - probs]))
    return record_of(Predictions([str(first + row) for row in rows], 0 * rows, log_probs, rows), ["a", "b"])


def test_an_equal_passes_nearly_always_and_a_slightly_worse_one_does_not():
    generator = np.random.default_rng(0)
    hard = generator.uniform(0.3, 0.9, 200)
    equals = [contest(*(record(hard + generator.uniform(0, 0.1, 200)) for _ in "ab"), set()).passes for _ in range(100)]
    assert sum(equals) >= 92
    assert not contest(record(hard - 0.01), record(hard), set()).passes  # only pairing shows that
    assert contest(record(hard + 0.01), record(hard), set()).passes
    assert "share 10 independent" in contest(record(hard), record(hard, first=190), set()).reason
    assert not contest(record(hard), record(hard), {"c"}).passes


@pytest.mark.slow
def test_the_alias_moves_to_a_model_that_is_not_worse_and_says_why_it_stays(tmp_path, no_page, monkeypatch):
    images, uri = make_images(tmp_path / "images", count=100), f"sqlite:///{tmp_path}/mlflow.db"
    weak, good = (
        run_here(tiny(images, tmp_path, f"name={name}", f"train.lr={lr}"))[0].run.root
        for name, lr in (("weak", 1e-6), ("good", 0.03))
    )
    outcomes = [swacal("promote", run, "--name", "it's mine") for run in (weak, good, weak, good)]
    assert [code for code, _ in outcomes] == [0, 0, 1, 0]
    assert "Version 1 of it's mine is not the champion: it is worse in NLL" in outcomes[2][1]
    client = mlflow.MlflowClient(uri)
    assert (client.get_registered_model("it's mine").aliases, len(client.search_model_versions())) == (
        {"champion": 2},
        2,
    )

    new = make_images(tmp_path / "new", count=30, seed=1)
    adapted = swacal_ray.adapt(good.url, make_images(tmp_path / "few", count=5, seed=2), {"name": "adapted"})
    assert "Give labelled data that is new to both" in swacal_ray.promote(adapted, "it's mine")["reason"]
    assert not swacal_ray.promote(weak.url, "it's mine", {"data.path": new})["promoted"]
    assert swacal_ray.promote(adapted, "it's mine", {"data.path": new})["promoted"]
    assert client.get_registered_model("it's mine").aliases == {"champion": 3}
