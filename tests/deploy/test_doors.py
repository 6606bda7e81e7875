"""One model through every door gives one id, and the same probabilities and decisions."""

import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import swacal_ray
from support import CLASSES, make_images, run_here, swacal, tiny

DECISIONS = {"min_confidence": 0.8, "coverage": 0.8, "sensitivity": 0.5, "positive": "ant,cat"}
OPTIONS = [word for name, value in DECISIONS.items() for word in (f"--{name.replace('_', '-')}", value)]
PROBS = [f"prob_{name}" for name in CLASSES]


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return finished[0].run.root.url


def test_every_kind_of_input_gets_the_row_of_its_file(finished, run, images):
    model, files = swacal_ray.load(run), sorted(images.glob("*/00[01].png"))
    expected, arrays = model.predict(files).drop_columns("id"), [np.asarray(Image.open(file)) for file in files]
    kinds = [file.read_bytes() for file in files], list(map(Image.open, files)), list(map(Image.fromarray, arrays))
    for inputs in (*kinds, arrays, np.stack(arrays), torch.tensor(np.stack(arrays)), np.array(list(map(str, files)))):
        assert model.predict(inputs).drop_columns("id") == expected
    assert model.predict(arrays[0])["confidence"][0].as_py() == pytest.approx(expected["confidence"][0].as_py())
    stored = finished[0].run.predictions.read_table(f"{model.method}.test.parquet")
    ids = {*expected["model_id"].to_pylist(), *stored["model_id"].to_pylist(), finished[1]["model_id"]}
    assert ids == {finished[0].run.model.read_json("model.json")["model_id"]}
    assert len({swacal_ray.load(run, method).model_id for method in finished[1]["methods"]}) == 10


def test_a_picture_keeps_its_orientation_its_transparency_and_its_depth(run, tmp_path):
    model, pixels = swacal_ray.load(run), np.random.default_rng(0).integers(256, size=(9, 14, 4), dtype=np.uint8)
    (exif := Image.Exif())[274] = 6
    Image.fromarray(pixels).save("turned.png", exif=exif)
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save("deep.png")
    for name in ("turned.png", "deep.png"):
        (loaded := Image.open(name)).load()
        np.testing.assert_array_equal(model.preprocess([loaded]), model.preprocess([name]))


@pytest.mark.parametrize(
    "text",
    ["{a}\r\n\r\n{b}\r\n", "\ufefffile_name;site\n{a};x\n{b};y\n", '{{"path": "{a}"}}\n{{"path": "{b}"}}\n'],
)
def test_a_list_or_a_manifest_is_predicted_in_its_order(run, images, tmp_path, text):
    make_images(tmp_path / "set", count=1)
    file = tmp_path / "set" / f"list.{'txt' if text.startswith('{a') else 'jsonl' if text[0] == '{' else 'csv'}"
    file.write_text(text.format(a="cat/000.png", b="ant/gone.png"))
    assert swacal("predict", run, file, "--out", "p.parquet")[0] == 0
    first, second = pq.read_table("p.parquet").to_pylist()
    assert (first["id"], first["error"], second["id"], bool(second["error"])) == (
        "cat/000.png",
        None,
        "ant/gone.png",
        True,
    )
    assert swacal("predict", run, "set/cat/000.png", "set/ant", "--out", "p.parquet")[0] == 0
    assert pq.read_table("p.parquet")["id"].to_pylist() == ["set/cat/000.png", "set/ant/000.png"]


def test_rows_are_written_in_parts_and_a_failure_keeps_the_earlier_file(run, images, tmp_path, monkeypatch):
    swacal("predict", run, images, "--out", "whole.parquet")
    monkeypatch.setattr("swacal_ray.commands.predict._PART", 8)
    swacal("predict", run, images, "--out", "parts.parquet")
    whole, parts = (pq.read_table(f"{name}.parquet") for name in ("whole", "parts"))
    assert (
        parts["id"].to_pylist()
        == whole["id"].to_pylist()
        == sorted(f"{f.parent.name}/{f.name}" for f in images.glob("*/*"))
    )
    np.testing.assert_allclose(parts["confidence"], whole["confidence"], atol=1e-6)
    monkeypatch.setattr("swacal_ray.deploy.files._ParquetWriter._flush", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        swacal("predict", run, images, "--out", "parts.parquet")
    assert (pq.read_table("parts.parquet"), len(list(tmp_path.iterdir()))) == (parts, 2)


@pytest.mark.ray
@pytest.mark.usefixtures("no_page")
def test_predict_python_onnx_torch_and_mlflow_agree(tmp_path, monkeypatch):
    import mlflow.pyfunc
    import onnxruntime
    import pandas as pd

    monkeypatch.chdir(tmp_path)
    words = [f"decide.{name}={value}" for name, value in DECISIONS.items()] + ["eval.unknown_share=0.2"]
    data, new = make_images(tmp_path / "data", count=80), make_images(tmp_path / "new", count=10, seed=1)
    plan, report = run_here(tiny(data, tmp_path, *words, "data.calib_fraction=0.25", "train.epochs=4", "tracking.uri="))
    run, files = plan.run.root, sorted(new.glob("*/*"))
    for command in (("predict", run, new, "--out", "p.parquet"), ("export", run, "--out", "m.onnx")):
        assert swacal(*command)[0] == 0
    assert swacal("export", run, "--out", "m.pt2", *OPTIONS)[0] == 0
    expected, pixels = pq.read_table("p.parquet").to_pandas(), swacal_ray.load(run.url).preprocess(files)
    assert all(expected[column].nunique() == 2 for column in ("answered", "flagged", "unknown"))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", report["mlflow"]["uri"])
    served = mlflow.pyfunc.load_model(report["mlflow"]["serve"].split()[5])
    tables = [served.predict(pd.DataFrame({"file": [file.read_bytes() for file in files]}))]
    tables.append(swacal_ray.load(run.url).predict(list(map(Image.open, files))).to_pandas())
    session = onnxruntime.InferenceSession("m.onnx")
    onnx = dict(zip((one.name for one in session.get_outputs()), session.run(None, {"pixels": pixels}), strict=True))
    program = torch.export.load("m.pt2", extra_files=(notes := {"swacal.json": ""})).module()
    ids = session.get_modelmeta().custom_metadata_map["model_id"], json.loads(notes["swacal.json"])["model_id"]
    for outputs, model_id in zip(
        (onnx, {k: v.detach().numpy() for k, v in program(torch.tensor(pixels)).items()}), ids, strict=True
    ):
        columns = {name: outputs[name] for name in ("answered", "flagged", "unknown")} | {"model_id": model_id}
        columns["set"] = [np.array(CLASSES)[kept] for kept in outputs["set"]]
        tables.append(pd.DataFrame(columns | dict(zip(PROBS, outputs["probabilities"].T, strict=True))))
    for table in tables:
        np.testing.assert_allclose(table[PROBS].astype(float), expected[PROBS], atol=1e-5)
        assert list(map(set, table["set"])) == list(map(set, expected["set"]))
        for column in ("answered", "flagged", "unknown"):
            assert table[column].tolist() == expected[column].tolist(), column
        assert set(table["model_id"]) == set(expected["model_id"]) == {report["model_id"]}


@pytest.mark.ray
@pytest.mark.parametrize(
    "changes",
    [
        {"name": "mirror_cnn"},
        {"name": "glimpse_cnn", "frames": 5},
        {"name": "timm/test_vit", "enlarged": 32, "freeze": 0.5},
    ],
)
def test_the_quick_networks_and_an_enlarged_input_export_to_onnx(changes):
    import onnxruntime

    from swacal_ray.calibration.guarantees import Evidence
    from swacal_ray.data.framing import Framing
    from swacal_ray.deploy.export import export
    from swacal_ray.deploy.predictor import Predictor
    from swacal_ray.methods.model import Model
    from swacal_ray.methods.spec import ModelSpec
    from swacal_ray.networks.architecture import Architecture
    from swacal_ray.networks.building import build
    from swacal_ray.networks.classifier import blank

    network = Architecture(classes=3, size=20, **changes)
    spec = ModelSpec(method="sgd", classes=CLASSES, framing=Framing(), architecture=network, members=["w"])
    model = Predictor(
        Model(spec, [build(network)], None, torch.float64).eval(), Evidence.of(None), Evidence.of(None), {}
    )
    pixels = torch.randint_like(blank(network, 3), 256).numpy()
    (exported,) = onnxruntime.InferenceSession(io.BytesIO(export(model, ".onnx")).read()).run(None, {"pixels": pixels})
    np.testing.assert_allclose(exported, model.probabilities(pixels), atol=1e-5)
