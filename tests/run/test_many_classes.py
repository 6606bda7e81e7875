"""With many classes, each method's outputs are stored once."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import swacal_ray
from support import HERE, TINY, predictions, swacal
from swacal_ray.config.load import parse_overrides
from swacal_ray.metrics import Predictions


@pytest.mark.slow
@pytest.mark.usefixtures("no_page")
def test_only_the_shipped_method_stores_every_probability_and_the_others_are_derived(
    finished, images, tmp_path, monkeypatch
):
    monkeypatch.setattr("swacal_ray.metrics.predictions._MANY_CLASSES", 2)
    run = swacal_ray.train("images", parse_overrides([*TINY, *HERE]) | {"data.path": images, "storage": tmp_path})
    for name in run.report["methods"]:
        stored = finished[0].run.root.at(run.path).read_table(f"predictions/{name}.test.parquet")
        assert ("log_probs" in stored.column_names) == (name == run.report["selected"])
        ours, theirs = Predictions.from_table(run.predictions(name)), predictions(finished[0].run.root, f"{name}.test")
        np.testing.assert_allclose(ours.probs, theirs.probs, atol=1e-5)
        assert ours.nll.mean() == pytest.approx(run.report["methods"][name]["test"]["nll"])
    assert "set" in swacal_ray.load(run, "mc_dropout+temperature").deciding(coverage=0.5).decisions
    accuracy = run.report["methods"]["mc_dropout"]["test"]["accuracy"]
    assert f"{accuracy:.2%}" in swacal("score", run.path / "predictions/mc_dropout.test.parquet")[1]
    assert swacal_ray.Run.open(run.path).report == run.report


def test_score_heeds_the_groups_of_a_file_without_every_probability(finished, tmp_path):
    table = predictions(finished[0].run.root, "sgd.test").to_table(None).drop_columns("unit")
    widths = []
    for copies in (1, 9):
        units = np.tile(np.arange(len(table)), copies)
        pq.write_table(pa.concat_tables([table] * copies).append_column("unit", [units]), tmp_path / "p.parquet")
        scores = json.loads(swacal("score", tmp_path / "p.parquet", "--json")[1])
        widths.append(np.ptp(scores["intervals"]["confidence"]))
    assert widths[1] == pytest.approx(widths[0])
