import csv
import io
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import load_settings, tree
from swacal_ray.config.sections import Data
from swacal_ray.data.sources import read_manifest
from swacal_ray.data.sources.folders import read_folders
from swacal_ray.data.sources.label_table import read_labels
from swacal_ray.data.tables import read_rows
from swacal_ray.errors import InputError
from swacal_ray.store import Folder


def rows(manifest):
    return [(example.id, example.label, example.split) for example in manifest.examples]


def test_class_folders_with_the_usual_clutter(tmp_path):
    clutter = ".DS_Store README.md 猫/._a.JPG 猫/Thumbs.db __MACOSX/猫/a.JPG .git/x.png dog/.ipynb_checkpoints/b.png"
    manifest = read_folders(tree(tmp_path, f"猫/a.JPG dog/b.png dog/more/c.jpeg {clutter}"))
    assert [example.id for example in manifest.examples] == ["dog/b.png", "dog/more/c.jpeg", "猫/a.JPG"]
    assert (manifest.classes, manifest.notes) == (["dog", "猫"], [])


@pytest.mark.parametrize("val", ["val", "valid", "Validation"])
def test_split_folders_are_matched_by_class_name(tmp_path, val):
    manifest = read_folders(tree(tmp_path, f"train/a/1.png train/b/1.png {val}/b/1.png test/a/1.png"))
    assert {row[1:] for row in rows(manifest)} == {("a", "train"), ("b", "train"), ("b", "val"), ("a", "test")}


def test_split_folders_with_longer_names_are_not_taken_for_classes(tmp_path):
    manifest = read_folders(tree(tmp_path, "training_set/a/1.png training_set/b/1.png seg_test/a/1.png"))
    assert [row[1:] for row in rows(manifest)] == [("a", "test"), ("a", "train"), ("b", "train")]


def test_a_class_may_be_called_train(tmp_path):
    assert read_folders(tree(tmp_path, "bus/1.png train/1.png")).classes == ["bus", "train"]


def test_an_accent_is_one_class_however_it_is_encoded(tmp_path):
    manifest = read_folders(tree(tmp_path, "train/caf\u00e9/1.png train/tea/1.png test/cafe\u0301/1.png"))
    assert manifest.classes == ["caf\u00e9", "tea"]


def test_what_is_left_out_is_said(tmp_path):
    manifest = read_folders(tree(tmp_path, "train/a/1.png train/b/1.png train/b/1.xml test/7.png"))
    assert "test/7.png" in manifest.notes[0]
    assert ".xml (1)" in manifest.notes[1]


def test_links_are_followed_but_not_in_circles(tmp_path):
    tree(tmp_path, "data/a/1.png elsewhere/2.png")
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/a/3.png").symlink_to(tmp_path / "elsewhere/2.png")
    (tmp_path / "data/a/loop").symlink_to(tmp_path / "data")
    assert [row[0] for row in rows(read_folders(Folder.at(tmp_path / "data")))] == ["a/1.png", "a/3.png", "b/2.png"]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("notes.txt", "holds no images"),
        ("1.png 2.png", "no labelled examples"),
        ("wrapper/a/1.png wrapper/a/2.png", "only the class a"),
        ("train/1.png test/2.png", "data.manifest"),
        ("val/a/1.png test/a/2.png", "no labelled examples"),
        ("train/a/1.png train/b/1.png val/a/1.png valid/a/1.png", "both val and valid"),
        ("train/a/1.png train/b/1.png test/c/1.png", "no training examples: 'c' in test"),
        ("a/1.png b/1.png b/2.HEIC", "not read: b/2.HEIC"),
    ],
)
def test_a_layout_that_cannot_work_is_explained(tmp_path, paths, message):
    with pytest.raises(InputError, match=message):
        read_manifest(load_settings("images", [f"data.path={tree(tmp_path, paths)}"]))


def labelled(tmp_path, text, *words):
    tree(tmp_path, "x/1.png x/2.png x/3.png")
    (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(load_settings("images", [f"data.manifest={tmp_path}/labels.csv", *words]))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nx/1.png,NA\nx/2.png,01\n",
        "\ufeffPath;Label;\r\nx/2.png;01;\r\n;;\r\nx\\1.png;NA;\r\n",
        'My labels\n\n"label", "path", "note"\n"NA", "./x/1.png", "a, b"\n01 , x/2.png\n\n',
        "sep=\t\n\tpath\tlabel\n0\tx/1.png\tNA\n1\tx/2.png\t01",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert rows(labelled(tmp_path, text)) == [("x/1.png", "NA", "train"), ("x/2.png", "01", "train")]


def test_parquet_with_numbers_splits_groups_and_absolute_paths(tmp_path):
    root = tree(tmp_path / "files", "1.png 2.png 3.png")
    columns = {"path": ["1.png", "2.png", f"{root}/3.png"], "label": [0, 1, 1], "split": ["train", "train", "valid"]}
    pq.write_table(pa.table(columns | {"group": [5, 5, 6], "extra": [[1], [2], [3]]}), tmp_path / "t.parquet")
    manifest = read_labels(str(tmp_path / "t.parquet"), Data(), root)
    assert rows(manifest) == [("1.png", "0", "train"), ("2.png", "1", "train"), ("3.png", "1", "val")]
    assert [example.group for example in manifest.examples] == ["5", "5", "6"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("photo,kind\nx/1.png,a", "columns path. It begins: 'photo,kind'"),
        ("path,kind\nx/1.png,a", "no column label. Its columns: path, kind"),
        ("path,label\n", "no rows"),
        ("path,label,label\nx/1.png,a,b", "two columns named label"),
        ("path,label\nx/1.png,a\nx/2.png,", "no label in line 3"),
        ("path,label\nx/1.png,tabby, cat", "line 2 has more cells"),
        ('path,label\nx/1.png,"a\nx/2.png,b', "Check its quotes"),
        ("path,label\nx/8.png,a\nx/9.png,b", "line 2: x/8.png: no such file, .*line 3: x/9.png.*Relative paths"),
        ("path,label\nx/1.png,a\n./x/1.png,b", "twice, in line 2 and line 3"),
        ("path,label\nx/1.png,cat\nx/2.png,Cat", "'cat' in line 2 and 'Cat' in line 3"),
        ("path,label\nx/1.png,1\nx/2.png,1.0", "'1' in line 2 and '1.0' in line 3"),
        ("path,label,split\nx/1.png,a,fold1", r"line 2 \(fold1\)"),
        ("path,label,split,group\nx/1.png,a,train,p\nx/2.png,b,train,q\nx/3.png,a,test,p", r"p \(test and train\)"),
        ("path,label\nx/1.png,café".encode("cp1252"), "line 2 is not UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, text)


cells = st.text("ab é猫,;\t\"'=0.", min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_any_text_survives_a_spreadsheet(table, delimiter, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("path", "label"), *table])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "t.csv").write_bytes(text.getvalue().encode(encoding))
        assert [(row["path"], row["label"]) for _, row in read_rows(f"{folder}/t.csv", ["path", "label"])] == table


def test_a_spreadsheet_with_its_own_column_names_and_further_columns(tmp_path):
    text = "\ufeffExport of 3 May;;;;;;\r\nImage File;Diagnosis;label;Patient ID;Fold;Site;Site\r\n"
    text += 'x/1.png;sick;7;p1;Training;"north; upper";a\r\nx/2.png;well;8;p2;train;south;b\r\n'
    manifest = labelled(
        tmp_path, text, "data.path_column=image file", "data.label_column=Diagnosis", "data.split_column=Fold"
    )
    assert rows(manifest) == [("x/1.png", "sick", "train"), ("x/2.png", "well", "train")]
    assert dict(manifest.examples[0].extra) == {
        "label": "7",
        "Patient ID": "p1",
        "Site": "north; upper",
        "Site (7)": "a",
    }
    assert [example.group for example in manifest.examples] == ["p1", "p2"]
    assert "same Patient ID count as one group" in manifest.notes[0]


def test_a_column_of_patients_keeps_them_in_one_split_unless_that_is_waived(tmp_path):
    text = "path,label,split,patient\nx/1.png,a,train,7\nx/2.png,b,train,8\nx/3.png,a,test,7"
    with pytest.raises(InputError, match="Groups in more than one split: 7"):
        labelled(tmp_path, text)
    assert {example.group for example in labelled(tmp_path, text, "data.group_column=none").examples} == {""}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("data.path_column=photo",), r"(?s)It begins: 'file,class'.*data.path_column"),
        (("data.path_column=file", "data.label_column=class", "data.group_column=case"), "no column case"),
        (("data.path_column=file", "data.label_column=File"), "name the same column"),
        (("data.manifest=labels.xlsx",), "workbook. Save its sheet as"),
    ],
)
def test_columns_that_are_not_there_are_named(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, "file,class\nx/1.png,a\nx/2.png,b", *words)


def test_merged_cells_in_the_group_column_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"no group in line 3\. Give every row"):
        labelled(tmp_path, "path,label,patient\nx/1.png,a,7\nx/2.png,a,\nx/3.png,b,8")
    assert len(labelled(tmp_path, "path,label,patient\nx/1.png,a,\nx/3.png,b,").examples) == 2


def test_a_failed_lookup_is_no_label_and_na_is_pointed_out(tmp_path):
    with pytest.raises(InputError, match="has no label in line 3"):
        labelled(tmp_path / "failed", "path,label\nx/1.png,cat\nx/2.png,#N/A\n")
    (note,) = labelled(tmp_path / "kept", "path,label\nx/1.png,cat\nx/2.png,NA\n").notes
    assert "1 row(s) have the label NA" in note


def test_compressed_nifti_is_refused_like_plain(tmp_path):
    with pytest.raises(InputError, match=r"not read: b/scan\.nii\.gz"):
        read_folders(tree(tmp_path, "a/1.png b/2.png b/scan.nii.gz"))


def test_pictures_and_nested_columns_of_a_parquet_table_are_not_copied(tmp_path):
    table = {"path": ["a.png"], "label": ["a"], "site": ["x"], "age": [7], "image": [b"\x89PNG"], "vector": [[0.5]]}
    table |= {"file": [{"bytes": b"\x89PNG"}], "coded": pa.array([b"\x89PNG"]).dictionary_encode()}
    pq.write_table(pa.table(table), tmp_path / "labels.parquet")
    (example,) = read_labels(str(tmp_path / "labels.parquet"), Data(), tree(tmp_path, "a.png")).examples
    assert example.extra == (("site", "x"), ("age", "7"))
