"""Layouts and files from other tools."""

import argparse
import io
import json
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models

from support import load_settings, make_images, plan_here, prepare, swacal, tiny, tree
from swacal_ray.data import images
from swacal_ray.data.codec import Codec, read_example
from swacal_ray.data.framing import Framing
from swacal_ray.data.pack import Pack
from swacal_ray.data.sources import read_manifest
from swacal_ray.errors import InputError
from swacal_ray.networks.building import build
from swacal_ray.networks.weight_files import read_weights
from swacal_ray.stages.initial import make_initial
from swacal_ray.stages.train import Trunk
from swacal_ray.store import Folder


def found(*words):
    return sorted((e.label, e.split) for e in read_manifest(load_settings("images", words)).examples)


SPLIT = [("a", "test"), ("a", "train"), ("b", "train")]
PLAIN = [("a", "train"), ("b", "train")]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("D/D/train/a/1.png D/D/train/b/1.png D/D/test/a/1.png D/cover.png", SPLIT),
        ("train/train/a/1.png train/train/b/1.png test/test/a/1.png", SPLIT),
        ("seg_train/seg_train/a/1.png seg_train/seg_train/b/1.png seg_test/seg_test/a/1.png", SPLIT),
        ("train/images/a/1.png train/images/b/1.png Test_Set/a/1.png", SPLIT),
        ("a/train/1.png b/train/1.png a/test/1.png", SPLIT),
        ("train/a/1.png train/b/1.png test/a/1.png x/train/a/1.png x/train/b/1.png x/test/a/1.png", SPLIT),
        ("export/a/1.png export/b/1.png", PLAIN),
        ("a/1.png b/1.png all/a/1.png all/b/1.png", PLAIN),
        ("a/1.png a/1_mask.png a/1_mask_1.png b/2.jpg b/2-Segmentation.png b/mask_2.png", PLAIN),
        ("a/images/1.png a/masks/1.png b/images/1.png b/masks/1.png", PLAIN),
        ("images/a/1.png images/b/1.png ground_truth/a/1.png ground_truth/b/1.png", PLAIN),
        ("mask/1.png no_mask/1.png", [("mask", "train"), ("no_mask", "train")]),
        ("a/1_mask.png b/2_mask.png", PLAIN),
        ("a/x1.png a/x1Mask.png a/x1_lesion_mask.png b/2_image.png b/2_anno.png", PLAIN),
        ("a/img_1.png a/mask_1.png b/2.png b/2_superpixels.png", PLAIN),
        ("a/1.png a/masks/1.png b/1.png", PLAIN),
        ("a/1.png a_GT/1.png b/1.png b_GT/1.png", PLAIN),
        ("a/1.png a_GT/1.png b/1.png", [("a", "train"), ("a_GT", "train"), ("b", "train")]),
        ("training/a/1.png training/b/1.png validation/a/1.png evaluation/a/1.png", sorted([*SPLIT, ("a", "val")])),
        ("train/a/1.png train/b/1.png trainval/a/1.png test/a/1.png", SPLIT),
        ("case1/a/1.png case2/b/1.png case3/a/1.png case3/cover.png", [("a", "train"), *PLAIN]),
        ("face/1.png face_mask/1.png", [("face", "train"), ("face_mask", "train")]),
        ("TrainData/a/1.png TrainData/b/1.png testImages/a/1.png", SPLIT),
        ("trainval/a/1.png trainval/b/1.png held-out/a/1.png", SPLIT),
        ("train/a/1.png train/b/1.png Test1/a/1.png Test2/a/1.png", [("a", "test"), *SPLIT]),
        ("train/patient1/a/1.png train/patient2/b/1.png test/patient3/a/1.png", SPLIT),
        ("fold1/a/1.png fold2/b/1.png fold3/a/1.png", [("a", "train"), *PLAIN]),
    ],
)
def test_wrappers_copies_and_masks_change_no_class(tmp_path, paths, expected):
    assert found(f"data.path={tree(tmp_path, paths)}") == expected


def test_a_set_beside_other_folders_is_named(tmp_path):
    with pytest.raises(InputError, match=f"Give {tmp_path}/D/D as data.path"):
        found(f"data.path={tree(tmp_path, 'D/D/train/a/1.png D/D/train/b/1.png samples/1.png')}")


@pytest.mark.parametrize(
    "text",
    [
        "path,label,is_test\n1.png,a,False\n2.png,b,0\n3.png,a,TRUE",
        "path,label,is_train\n1.png,a,1\n2.png,b,1\n3.png,a,0",
        "File Name;Class;Subset\n1.png;a;Training\n2.png;b;train set\n3.png;a;TEST",
        "img,classname,Usage\n1.png,a,Training\n2.png,b,Training\n3.png,a,PublicTest",
        "path,a,b,is_training_image\n1.png,True,False,1\n2.png,False,True,1\n3.png,True,False,0",
        "path,label,Hold-out\n1.png,a,\n2.png,b,\n3.png,a,x",
        "path,label,test1,evaluation,is_test\n1.png,a,1,y,0\n2.png,b,0,n,0\n3.png,a,0,n,1",
        "path,label,part\n1.png,a,tr\n2.png,b,tr\n3.png,a,te",
        "image_id,a,b,usage\n1,1.0,0.0,train\n2,0.0,1.0,train\n3,1.0,0.0,test",
    ],
)
def test_a_table_in_the_usual_spellings(tmp_path, text):
    tree(tmp_path, "1.png 2.png 3.png")
    (tmp_path / "t.csv").write_text(text)
    assert found(f"data.manifest={tmp_path}/t.csv") == SPLIT


@pytest.mark.parametrize(("title", "cells"), [("partition", "0,0,2"), ("phase", "train,,test"), ("split", "train,b,c")])
def test_a_column_of_splits_with_a_cell_that_names_none_is_refused_unless_it_is_waived(tmp_path, title, cells):
    tree(tmp_path, "0.png 1.png 2.png")
    rows = [f"{n}.png,{'aba'[n]},{cell}" for n, cell in enumerate(cells.split(","))]
    (table := tmp_path / "t.csv").write_text("\n".join([f"path,label,{title}", *rows]))
    with pytest.raises(InputError, match=rf"line 3.*column {title}.*data\.split_column=none"):
        found(f"data.manifest={table}")
    assert found(f"data.manifest={table}", "data.split_column=none") == [("a", "train"), *PLAIN]


def test_an_id_that_fits_two_files_and_a_row_with_two_labels_are_refused(tmp_path):
    tree(tmp_path, "1.png 1.jpg 2.png")
    for text, message in [
        ("id,label\n1,a\n2,b", "fits both 1.jpg and 1.png"),
        ("id,label,is_train\n1.png,a,\n2,b,0", "is_train in line 2"),
        ("id,label,is_test\n1.png,a,0\n1.jpg,a,1\n2,b,n/a", "is_test in line 4"),
        ("id,a,b\n1,1,1\n2,0,1", "one in line 2"),
    ]:
        (tmp_path / "t.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            found(f"data.manifest={tmp_path}/t.csv")


def test_flat_folders_with_their_metadata(tmp_path):
    tree(tmp_path, "train/1.png train/2.png test/1.png")
    for split, labels in (("train", "ab"), ("test", "a")):
        rows = [{"file_name": f"{n}.png", "label": label, "boxes": []} for n, label in enumerate(labels, 1)]
        (tmp_path / split / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert found(f"data.path={tmp_path}") == SPLIT
    assert found(f"data.manifest={tmp_path}/train/metadata.jsonl") == PLAIN


def test_a_narrow_band_of_16_bits_is_refused_with_its_window(tmp_path):
    for file in make_images(tmp_path / "data", count=6).glob("*/*"):
        Image.fromarray(7850 + np.asarray(Image.open(file))[..., 0].astype(np.uint16).clip(100, 140)).save(file)
    with pytest.raises(InputError, match=r"data\.window=7950,7990"):
        prepare(tiny(tmp_path / "data", tmp_path))
    assert np.ptp(prepare(tiny(tmp_path / "data", tmp_path, "data.window=7950,7990")).load_images()["train"]) == 255


def test_a_large_colour_profile_changes_no_pixel():
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", icc_profile=bytes(3 * 2**20))
    np.testing.assert_array_equal(images.decode(file.getvalue(), 8, Framing()), pixels)


def test_more_files_pack_only_those(tmp_path, monkeypatch):
    settings, packed, record = tiny(make_images(tmp_path / "data", count=20), tmp_path), [], Pack.record
    prepare(settings)
    monkeypatch.setattr(Pack, "record", lambda self, source, read: packed.append(source) or record(self, source, read))
    Image.new("RGB", (8, 8), "red").save(tmp_path / "data/bee/000a.png")
    dataset = prepare(settings)
    assert packed == ["bee/000a.png"]
    for name, pixels in dataset.load_images().items():
        np.testing.assert_array_equal(pixels, [Image.open(tmp_path / "data" / one) for one in dataset.splits[name].ids])


def video(frames, ticks=None):
    """At 25 ticks a second."""
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=25, width=32, height=32, options={"g": "5", "qmax": "2"})
        for pixels, tick in zip(frames, range(len(frames)) if ticks is None else ticks, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = int(tick), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return bytearray(file.getvalue())


def box(data, kind):
    return data.index(kind, data.rindex(b"moov")) + 4


def shown(content):
    codec = Codec(32, 4)
    return codec.decode([codec.pack(content if isinstance(content, dict) else bytes(content))])[0].astype(int)


GREYS = np.broadcast_to(2 * np.arange(100, dtype=np.uint8)[:, None, None, None], (100, 32, 32, 3))


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda x: x.swapaxes(0, 1)),
        ((0, 1, -1, 0), np.rot90),
    ],
)
def test_a_video_is_shown_as_its_matrix_says(matrix, stored):
    picture = np.zeros((32, 32, 3), np.uint8)
    picture[:8, :16] = 255
    data, (a, b, c, d) = video([stored(picture)] * 4), (value << 16 for value in matrix)
    struct.pack_into(">9i", data, box(data, b"tkhd") + 40, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    assert np.abs(shown(data)[0] - picture).mean() < 5


def test_uneven_frames_are_taken_by_time_and_an_edit_hides_what_it_cuts():
    ticks = np.r_[0:25, 25:100:5, 99]
    np.testing.assert_allclose(shown(video(GREYS[ticks], ticks)).mean((1, 2, 3)) / 2, [13, 38, 63, 88], atol=5)
    data = video(GREYS)
    movie, track = (struct.unpack_from(">I", data, box(data, kind) + 12)[0] for kind in (b"mvhd", b"mdhd"))
    struct.pack_into(">II", data, box(data, b"elst") + 8, movie, track * 27 // 25)
    np.testing.assert_allclose(shown(data), shown(video(GREYS[27:52])), atol=3)


def test_a_gif_is_a_clip_and_flow_is_no_frame(tmp_path):
    tree(tmp_path, "gifs/a/1.gif gifs/b/1.gif clip/flow_x_1.png")
    first, *rest = map(Image.fromarray, GREYS[::25])
    first.save(tmp_path / "gifs/a/1.gif", save_all=True, append_images=rest, duration=80)
    assert found(f"data.path={tmp_path}/gifs", "data.frames=4") == PLAIN
    for number, frame in enumerate((first, *rest)):
        frame.save(tmp_path / f"clip/img_{number}.png")
    for name in ("gifs/a/1.gif", "clip"):
        np.testing.assert_allclose(shown(read_example(Folder.at(tmp_path), name, 4)), GREYS[::25], atol=2)


def test_a_checkpoint_of_the_old_format_with_its_arguments(tmp_path):
    content = {"state_dict": {"w": torch.ones(2)}, "args": argparse.Namespace(lr=0.1), "best": np.float64(0.9)}
    torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert read_weights(f"{tmp_path}/old.pth")["state_dict.w"].tolist() == [1, 1]


@pytest.mark.slow
def test_a_googlenet_with_its_auxiliary_heads_and_its_own_scaling(tmp_path):
    network = models.googlenet(num_classes=3, transform_input=True, init_weights=False).eval()
    torch.save(network.state_dict(), tmp_path / "w.pt")
    words = (
        f"model.checkpoint={tmp_path}/w.pt",
        "model.name=torchvision/googlenet",
        "data.size=32",
        "data.mean=0.3",
        "data.std=0.2",
    )
    make_images(tmp_path / "data/val", count=6)
    with pytest.raises(InputError, match=r"model\.transform_input"):
        make_initial(Trunk(plan_here(tiny(tmp_path / "data", tmp_path, *words))))
    architecture, weights = make_initial(
        Trunk(plan_here(tiny(tmp_path / "data", tmp_path, *words, "model.transform_input=true")))
    )
    (classifier := build(architecture).eval()).load(weights)
    pixels, seen = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8), []
    for one in (network, classifier.network):
        one.conv1.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    torch.testing.assert_close(network(((pixels / 255 - 0.3) / 0.2).movedim(-1, 1)), classifier(pixels))
    torch.testing.assert_close(*seen)


@pytest.mark.parametrize(
    "text",
    [
        "label,probability\n1,0.9\n0,0.2\n0,0.7",
        "label,prob_0\n1,0.1\n0,0.8\n0,0.3",
        "label,prob_sick\nsick,0.9\nwell,0.2\nwell,0.7",
        "label,prediction,confidence\n1,1,0.9\n0,0,0.2\n0,1,0.7",
        "y_true,y_pred,y_prob\n1,1,0.9\n0,0,0.2\n0,1,0.7",
        "label,prediction,score\n1,1,0.9\n0,0,0.8\n0,1,0.7",
        "target,predicted,probability\na,a,0.9\nb,b,0.8\nb,c,0.7",
    ],
)
def test_the_probability_of_one_class_is_scored_as_both(tmp_path, text):
    header, *rows = text.splitlines()
    (tmp_path / "p.csv").write_text("\n".join([header, *rows * 10]))
    scores = json.loads(swacal("score", tmp_path / "p.csv", "--json")[1])
    assert (scores["accuracy"], scores["confidence"]) == pytest.approx((2 / 3, 0.8))


def test_the_chance_of_one_class_is_seen_although_rounding_gave_both_answers_a_half(tmp_path):
    rows = ["1,1,0.9", "0,0,0.1", "0,1,0.5", "0,0,0.5"] * 10
    (tmp_path / "p.csv").write_text("\n".join(["label,prediction,confidence", *rows]))
    assert json.loads(swacal("score", tmp_path / "p.csv", "--json")[1])["confidence"] == pytest.approx(0.7)


def test_one_low_confidence_does_not_make_the_column_that_of_one_class(tmp_path):
    rows = ["0,0,0.49", *["1,1,0.9", "0,0,0.8"] * 2]
    (tmp_path / "p.csv").write_text("\n".join(["label,prediction,score", *rows]))
    assert json.loads(swacal("score", tmp_path / "p.csv", "--json")[1])["accuracy"] == 1


def test_tables_of_one_data_set_may_differ_in_their_further_columns(tmp_path):
    for split, more in (("train", ""), ("test", ",site")):
        (folder := tmp_path / "data" / split).mkdir(parents=True)
        for n in range(20):
            Image.effect_noise((8, 8), 50).save(folder / f"{n}.png")
        rows = [f"{n}.png,{'ab'[n % 2]}{more and ',north'}" for n in range(20)]
        (folder / "metadata.csv").write_text("\n".join([f"file_name,label{more}", *rows]))
    splits = prepare(tiny(tmp_path / "data", tmp_path, "data.find_copies=false")).splits
    assert (splits["train"].extra, splits["test"].extra) == ({}, {"site": ["north"] * 20})
