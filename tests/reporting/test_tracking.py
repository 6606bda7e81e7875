import pytest

from support import free_port, tiny
from swacal_ray.errors import InputError
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.records import epoch_points, run_parent, run_records
from swacal_ray.reporting.tracking import Tracker
from swacal_ray.reporting.tracking_uri import tracking_uri


@pytest.mark.slow
def test_a_restarted_and_repeated_run_is_one_parent_with_a_child_for_each_method(finished, images, tmp_path):
    from mlflow import MlflowClient

    (plan, report), settings = finished, tiny(images, tmp_path, "tracking.uri=")
    with pytest.raises(KeyboardInterrupt), Tracker(settings, pytest.fail) as tracker:  # noqa: PT012
        tracker.begin(run_parent(Report(plan, [])))
        tracker.add(epoch_points("trunk", report["stages"]["trunk"]["history"][0]))
        raise KeyboardInterrupt
    client = MlflowClient(tracker.uri)
    experiment = [client.get_experiment_by_name("swacal").experiment_id]
    assert [run.info.status for run in client.search_runs(experiment)] == ["KILLED"]

    for _ in range(2):
        with Tracker(settings, pytest.fail) as tracker:
            assert tracker.finish(*run_records(Report(plan, []), report))
    runs = {run.info.run_name: run for run in client.search_runs(experiment)}
    assert len(client.search_runs(experiment, "status = 'FINISHED'")) == len(runs) == 11
    parent = runs.pop(plan.run.name)
    assert parent.data.params["swa.cycle_epochs"] == "0.5"
    for curve in ("train_loss", "train_accuracy", "val_loss", "val_accuracy"):
        assert sorted(p.step for p in client.get_metric_history(parent.info.run_id, curve)) == list(range(5, 41, 5))
    assert {"lr", "sgd/lr", "sgd/val_loss"} <= parent.data.metrics.keys()
    assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    for name, child in runs.items():
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.data.metrics["test_ece"] == report["methods"][name]["test"]["ece"]
        assert child.data.metrics.keys() == runs["swa"].data.metrics.keys()
        assert [file.path for file in client.list_artifacts(child.info.run_id)] == ["reliability.png"]


def test_a_tracker_that_is_down_raises_nothing(finished, images, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    notices = []
    with Tracker(tiny(images, tmp_path, f"tracking.uri=http://127.0.0.1:{free_port()}"), notices.append) as tracker:
        tracker.begin(run_parent(Report(finished[0], [])))
        assert not tracker.finish(*run_records(Report(finished[0], []), finished[1]))
    assert "run the same command again" in notices[-1].text


def test_mlflows_retired_file_store_is_refused(images, tmp_path):
    with pytest.raises(InputError, match="not a server"):
        tracking_uri(tiny(images, tmp_path, "tracking.uri=./mlruns"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["my%20runs", "what?x #1"])
def test_mlflows_files_lie_in_the_storage_whatever_its_name(finished, images, tmp_path, name):
    with Tracker(tiny(images, tmp_path / name, "tracking.uri="), pytest.fail) as tracker:
        (tmp_path / name).mkdir()
        assert tracker.finish(run_records(Report(finished[0], []), finished[1])[0], [])
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert len(list(tmp_path.glob("*/mlflow.db"))) == len(list(tmp_path.glob("*/.mlflow/*/artifacts/report.html"))) == 1
