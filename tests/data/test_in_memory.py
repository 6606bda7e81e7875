"""Tables and pictures that a Python program holds, and tables past a limit."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import swacal_ray
from formats import content, write_zip
from support import HERE, TINY, make_images, prepare, swacal, tiny
from swacal_ray import api
from swacal_ray.config.load import parse_overrides

WORDS = parse_overrides([*TINY, *HERE, "data.exact_splits=false"])


def rows_of(folder):
    return [{"path": file, "label": file.parent.name} for file in sorted(folder.glob("*/*"))]


def pictures(dataset):
    classes, splits = content(dataset)
    return classes, sorted(row for rows in splits.values() for row in rows)


@pytest.mark.parametrize(
    "table",
    [
        lambda rows: rows,
        pd.DataFrame,
        lambda rows: pa.Table.from_pylist([row | {"path": str(row["path"])} for row in rows]),
        lambda rows: [{"bytes": row["path"].read_bytes(), "label": row["label"]} for row in rows],
        lambda rows: pd.DataFrame(
            {"image": np.asarray(Image.open(row["path"])), "class": row["label"]} for row in rows
        ),
        lambda rows: [{"image": Image.open(row["path"]).convert("RGB"), "label": row["label"]} for row in rows],
    ],
)
def test_a_table_gives_the_pictures_of_its_folders_whatever_its_order(tmp_path, table):
    rows = rows_of(data := make_images(tmp_path / "data", count=6))
    ours, turned = (
        prepare(api.load_settings("images", WORDS | {key: table(order), "storage": tmp_path / "runs"}))
        for key, order in (("data.path", rows), ("data.manifest", rows[::-1]))
    )
    assert pictures(ours) == pictures(prepare(tiny(data, tmp_path / "runs")))
    assert ours.fingerprint == turned.fingerprint


@pytest.mark.parametrize(
    ("table", "message"),
    [([], "no rows"), (7, "not int"), (pd.DataFrame({"path": ["a", "b"], "label": ["x", None]}), "no label in row 2")],
)
def test_a_table_that_cannot_be_used_is_refused(tmp_path, table, message):
    with pytest.raises(swacal_ray.InputError, match=message):
        swacal_ray.prepare("images", WORDS | {"data.path": table, "storage": tmp_path})


@pytest.mark.parametrize(
    ("columns", "setting"),
    [
        (lambda n: {"path": f"s3://bucket/a/b/c/who{n // 3}/{n}.png"}, {"data.group_column": "folder"}),
        (lambda n: {"path": f"/home/patient_{n // 3}/visit/left/{n}.png"}, {}),
        (lambda n: {"video_id": f"v{n // 3}"}, {}),
    ],
)
def test_pictures_in_a_table_keep_their_groups(tmp_path, columns, setting):
    rows = rows_of(make_images(tmp_path / "data", count=18))
    table = [
        {"image": Image.open(r["path"]).convert("CMYK"), "label": r["label"]} | columns(n) for n, r in enumerate(rows)
    ]
    dataset = prepare(api.load_settings("images", WORDS | setting | {"data.path": table, "storage": tmp_path}))
    sizes = np.concatenate([np.unique(split.units, return_counts=True)[1] for split in dataset.splits.values()])
    assert sizes.tolist() == [3] * 18


def test_the_open_page_of_a_file_is_the_picture(finished, tmp_path):
    first, second = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    first.save(tmp_path / "both.tiff", save_all=True, append_images=[second])
    model = swacal_ray.load(finished[0].run.root.url)
    assert (model.preprocess([Image.open(tmp_path / "both.tiff")]) == model.preprocess([first])).all()


def test_predict_finds_ids_without_a_suffix_as_training_does(finished, tmp_path):
    Image.new("RGB", (16, 16)).save(make_images(tmp_path / "new", count=1) / "ant/x17.png")
    (tmp_path / "new/ids.csv").write_text("image_id\nx17\nnone\n")
    swacal("predict", finished[0].run.root.url, tmp_path / "new/ids.csv", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", index_col="id")["error"].isna().to_dict() == {"x17": True, "none": False}


def test_a_finished_model_is_evaluated_on_a_table(finished, tmp_path):
    new, run = make_images(tmp_path / "new", count=5, seed=1), finished[0].run.root.url
    assert swacal_ray.evaluate(run, pd.DataFrame(rows_of(new)))["nll"] == swacal_ray.evaluate(run, new)["nll"]


@pytest.mark.cluster
def test_a_ray_dataset_of_decoded_images_trains(commands, images):
    program = f"""
import json
from contextlib import ExitStack
import ray.data, swacal_ray
from swacal_ray.cluster.connect import connect
with ExitStack() as undo:
    connect(None, 1, undo)
    data = ray.data.read_images({str(images)!r}, include_paths=True)
    data = data.map(lambda row: row | {{"label": row["path"].split("/")[-2]}})
    report = swacal_ray.train("images", {WORDS!r} | {{"data.path": data}}).report
print(report["classes"], sum(report["splits"].values()), report["methods"]["sgd"]["test"]["accuracy"] > 0.6)
"""
    assert "['ant', 'bee', 'cat'] 150 True" in commands.run(sys.executable, "-c", program)


@pytest.mark.ray
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(commands):
    folder, many = commands.folder, 10_000_001
    with (folder / "huge.csv").open("wb") as file:
        file.truncate(2**33)
    (folder / "long.csv").write_bytes(b"path,label\n" + b"a,b\n" * (many + 99))
    for name, rows, text in (("long", many, "a"), ("wide", 200_000, "a" * 100_000)):
        column = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text])
        pq.write_table(
            pa.table({"path": column, "label": column}),
            folder / f"{name}.parquet",
            store_schema=False,
            write_statistics=False,
        )
    (folder / "deep.jsonl").write_text('{"path": ' + "[" * 10**6)
    write_zip(folder / "bomb.zip", {"a/1.png": bytes(2**27)})
    program = """
import resource, sys, swacal_ray
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
for file in sys.argv[1:]:
    try:
        swacal_ray.prepare("cifar10", {"data.path" if ".zip" in file else "data.manifest": file})
    except swacal_ray.InputError as error:
        print(error)
"""
    expected = {
        "huge.csv": "over the limit",
        "long.csv": "over 10,000,000 rows",
        "long.parquet": "over 10,000,000 rows",
    }
    expected |= {"wide.parquet": "MB of text", "deep.jsonl": "not a JSON object", "bomb.zip": "would grow"}
    lines = commands.run(sys.executable, "-c", program, *expected).splitlines()
    errors = [line for line in lines if line != "Listing the data"]
    assert [message in line for message, line in zip(expected.values(), errors, strict=True)] == [True] * 6, errors
