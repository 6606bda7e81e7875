import pytest

from support import predictions

pytestmark = pytest.mark.cluster


def test_the_seeds_of_a_deep_ensemble_train_at_once_on_two_nodes(site, run):
    words = "cluster.workers=1", "eval.extra_methods=deep_ensemble", "eval.seeds=2", "confidence.kind=joint"
    site.gate.close(after_steps=7)
    job = site.start(run, *words)
    assert len({node for _, node in site.gate.reached(job, workers=2)}) == 2
    site.gate.open()
    site.finish(job)
    report = run.read_json("report.json")
    assert report["cost"]["train_steps"] == 2 * 50
    assert report["methods"]["swa+confidence"]["seeds"]["n"] == 2
    assert predictions(run, "deep_ensemble.test").correct.mean() > 0.6
    assert {"deep_ensemble", "swa+confidence"} <= {child.info.run_name for child in site.mlflow.runs(run)[2]}
    site.assert_clean()
