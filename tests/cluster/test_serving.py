import base64
import io
import json
import urllib.request

import numpy as np
import pyarrow.parquet as pq
import pytest

import swacal_ray
from services import answers
from support import CLASSES, free_port, predictions, wait_for
from swacal_ray.store import read_input

pytestmark = pytest.mark.cluster


def test_mlflow_serves_the_logged_model(site, unbroken, images, commands):
    run, port = unbroken[0], free_port()
    _, (parent,), _ = site.mlflow.runs(run)
    stored = predictions(run, f"{run.read_json('report.json')['selected']}.test")
    options = "--model-uri", f"runs:/{parent.info.run_id}/model", "--port", port, "--env-manager", "local"
    environment = {"MLFLOW_TRACKING_URI": site.mlflow.url, "MLFLOW_DISABLE_TELEMETRY": "true"}
    server = commands.start(
        "mlflow", "models", "serve", *options, PYTHONPATH=site.commands.environment["PYTHONPATH"], **environment
    )
    wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping") or server.poll() is not None)
    assert server.poll() is None, server.output()

    files = [*((images / name).read_bytes() for name in stored.ids), str(images / stored.ids[0]).encode()]
    body = json.dumps({"dataframe_records": [{"file": base64.b64encode(file).decode()} for file in files]}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        *rows, a_path = json.load(response)["predictions"]
    np.testing.assert_allclose([[row[f"prob_{name}"] for name in CLASSES] for row in rows], stored.probs, atol=1e-5)
    here = swacal_ray.load(run.url).predict(files[:-1])
    np.testing.assert_allclose([row["novelty"] for row in rows], here["novelty"], atol=1e-4)
    assert [row["unknown"] for row in rows] == here["unknown"].to_pylist()
    assert (a_path["prediction"], a_path["error"]) == (None, "not an image in a known format")


def test_a_submitted_job_predicts_for_an_s3_prefix_with_ray_data(site, unbroken):
    run = unbroken[0]
    site.finish(site.submit_words("predict", run, "s3://bucket/images", "--out", "s3://bucket/out.parquet", "--ray"))
    rows = {row["id"]: row for row in pq.read_table(io.BytesIO(read_input("s3://bucket/out.parquet"))).to_pylist()}
    stored = predictions(run, f"{run.read_json('report.json')['selected']}.test")
    assert len(rows) == 150
    np.testing.assert_allclose([rows[name]["confidence"] for name in stored.ids], stored.confidence, atol=1e-5)
    site.assert_clean()


def test_a_run_in_s3_is_promoted_on_a_server_and_the_alias_serves(site, unbroken, images):
    outcome = swacal_ray.promote(unbroken[0].url, "insects", {"tracking.uri": site.mlflow.url})
    assert (outcome["version"], outcome["promoted"]) == (1, True)
    program = "import mlflow, pandas, sys; model = mlflow.pyfunc.load_model('models:/insects@champion'); "
    program += "print(list(model.predict(pandas.DataFrame({'file': [open(sys.argv[1], 'rb').read()]}))))"
    environment = {"MLFLOW_TRACKING_URI": site.mlflow.url, "MLFLOW_DISABLE_TELEMETRY": "true"}
    assert "'unknown'" in site.commands.run("python", "-c", program, images / "ant/000.png", **environment)
