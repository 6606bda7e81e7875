"""Writes class folders in the other formats."""

import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

from support import CLASSES


def write_tar(file, contents, mode="w"):
    with tarfile.open(file, mode) as archive:
        for name, data in contents.items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file


def write_zip(file, contents):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return file


def write_as(kind, parts, folder):
    """`parts` has a folder of classes by the name of each shard."""
    folder.mkdir(parents=True)
    for shard, source in parts.items():
        files = sorted(source.glob("*/*"), reverse=True)
        labels, tree = (
            [CLASSES.index(f.parent.name) for f in files],
            {f"set/{f.relative_to(source)}": f.read_bytes() for f in files},
        )
        if kind == "parquet":
            table = pa.table({"image": [{"bytes": f.read_bytes(), "path": f.name} for f in files], "label": labels})
            features = {"info": {"features": {"label": {"names": CLASSES, "_type": "ClassLabel"}}}}
            (folder / "data").mkdir(exist_ok=True)
            table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
            pq.write_table(table, folder / f"data/{shard}-00000-of-00001.parquet", row_group_size=7)
        elif kind == "webdataset":
            pairs = [((f"{n}.png", f.read_bytes()), (f"{n}.cls", b"%d\n" % labels[n])) for n, f in enumerate(files)]
            write_tar(folder / f"{shard}-000.tar", dict(one for pair in pairs for one in pair))
            (folder / "classnames.txt").write_text("\n".join(CLASSES))
        elif kind == "zip":
            write_zip(folder / f"{shard}.zip", tree | {"__MACOSX/set/ant/._1.png": b""})
        else:
            write_tar(folder / f"{shard}.{kind}", tree, "w" + kind.removeprefix("tar").replace(".", ":"))
    return folder


def content(dataset):
    pixels = dataset.load_images()
    rows = {
        name: sorted(zip(split.labels.tolist(), map(bytes, pixels[name]), strict=True))
        for name, split in dataset.splits.items()
    }
    return dataset.classes, rows


KINDS = ["parquet", "webdataset", "zip", "tar", "tar.gz"]
