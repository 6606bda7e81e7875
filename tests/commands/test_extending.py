"""Parts from a module outside the package."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import own_parts
import swacal_ray
from support import predictions, tiny
from swacal_ray.commands.train import train

SERVE = """if True:
    import json, sys, mlflow, pandas
    mlflow.set_tracking_uri(f"sqlite:///{sys.argv[1]}/runs/mlflow.db")
    (parent,) = mlflow.search_runs(["1"], "attributes.run_name = 'mine'", output_format="list")
    model = mlflow.pyfunc.load_model(f"runs:/{parent.info.run_id}/model")
    row = model.predict(pandas.DataFrame({"file": [open(sys.argv[1] + "/scan.png", "rb").read()]})).iloc[0]
    print(json.dumps([row["confidence"], row["typical_confidence"], len(mlflow.search_runs(["1"]))]))"""


@pytest.mark.ray
def test_one_class_of_each_kind_is_trained_reported_selected_shipped_and_exported(commands):
    import onnxruntime

    folder, run = commands.folder, commands.folder / "runs/mine"
    own_parts.write_module(folder)
    images = own_parts.write_scans(folder)
    output = commands.run(*own_parts.TRAIN)
    report = json.loads((run / "report.json").read_text())

    assert report["splits"]["val"] == 300
    assert (report["settings"]["train.optimizer"], report["stages"]["longer"]["steps"]) == ("my_parts:AdamW", 12 * 4)
    assert {"median", "median+temperature", "median+floor", "swa+floor", "sgd+typical"} <= report["methods"].keys()
    assert min(report["methods"], key=lambda name: report["methods"][name]["cv_nll"]) == "median+floor"
    assert (report["selected"], report["methods"]["median+typical"]["softmax"]) == ("median+typical", "median+floor")
    assert "▸ median+typical" in output
    assert ">median+floor<" in (run / "report.html").read_text()

    stored = predictions(run, "median+typical.test")
    pixels = images[list(map(int, stored.ids))]
    commands.run(*own_parts.EXPORT)
    probs, confidence = onnxruntime.InferenceSession(folder / "mine.onnx").run(
        ["probabilities", "confidence"], {"pixels": pixels}
    )
    np.testing.assert_allclose(probs, predictions(run, "median+floor.test").probs, atol=1e-5)
    np.testing.assert_allclose(confidence, stored.confidence, atol=1e-5)

    Image.fromarray(pixels[0]).save(folder / "scan.png")
    shutil.move(run / "model", folder / "moved")
    commands.run("swacal", "predict", "moved", "scan.png", "--out", "out.csv")
    header, row = (line.split(",") for line in (folder / "out.csv").read_text().splitlines())
    assert float(row[header.index("typical_confidence")]) == pytest.approx(stored.confidence[0], abs=1e-5)

    (folder / "my_parts.py").unlink()
    assert "No module named 'my_parts'" in commands.run("swacal", "export", "moved", "--out", "x.onnx", code=2)
    served = commands.run(sys.executable, "-c", SERVE, folder, MLFLOW_DISABLE_TELEMETRY="true")
    expected = [stored.confidence[0], stored.confidence[0], 1 + len(report["methods"])]
    assert json.loads(served.splitlines()[-1]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("eval.extra_methods=swagg", "swagg is no method. Give one of sgd, .*swag, .*or my_module:MyClass"),
        ("eval.calibrators=nowhere:Mine", "No module named 'nowhere'"),
        ("eval.calibrators=own_networks:plain", r"subclass of swacal_ray\.extend\.Calibrator"),
        ("eval.scorers=__main__:Mine", "cannot import from a script or a notebook"),
        ("eval.scorers=separate", r"set confidence\.kind"),
        ("train.optimizer=lion", "lion is no optimizer"),
        ("augment.policy=cutmix", "cutmix is no augmentation"),
        ("data.source=lmdb", "lmdb is no source"),
    ],
)
def test_a_part_that_is_not_there_is_refused_before_anything_is_stored(images, tmp_path, word, message):
    with pytest.raises(swacal_ray.InputError, match=message):
        train(tiny(images, tmp_path, word))
    assert list(tmp_path.iterdir()) == []
