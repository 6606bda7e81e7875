"""Copies and groups stay on one side of every split."""

import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from sklearn.datasets import load_digits

from support import prepare, swacal, tiny, tree
from swacal_ray.data.duplicates import near_copies, sketch
from swacal_ray.data.sources import read_manifest
from swacal_ray.errors import InputError


def photo(seed):
    coarse = np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((48, 48), Image.Resampling.BICUBIC)


def recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=40)
    return Image.open(file)


CHANGES = {
    "recompressed": recompressed,
    "smaller": lambda image: image.resize((20, 24)),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "cropped": lambda image: image.crop((1, 1, 47, 48)),
    "zoomed": lambda image: image.crop((3, 3, 45, 45)),
    "shifted and mirrored": lambda image: ImageOps.mirror(image.crop((3, 0, 48, 45))),
    "tilted": lambda image: image.rotate(6, Image.Resampling.BILINEAR),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_copy_is_found_and_nothing_else(change):
    images = [photo(seed) for seed in range(200)]
    images += [CHANGES[change](image) for image in images[:50]]
    pairs = near_copies(np.stack([sketch(np.asarray(image.resize((32, 32)))) for image in images]))
    assert {tuple(sorted(pair)) for pair in pairs.tolist()} == {(row, 200 + row) for row in range(50)}


def test_pictures_that_all_look_alike_or_are_flat_are_hardly_ever_copies():
    digits = np.repeat(15 * load_digits().images.astype(np.uint8)[..., None], 3, -1)
    assert len(np.unique(near_copies(np.stack([sketch(one) for one in digits])))) < 0.015 * len(digits)
    assert not len(near_copies(np.stack([sketch(np.full((8, 8, 3), grey, np.uint8)) for grey in range(20)])))


def save(folder, name, image):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(folder / name)


@pytest.mark.parametrize("exact", ["true", "false"])
def test_copies_under_other_names_and_labels_share_a_split(tmp_path, exact):
    for seed in range(60):
        for number, change in enumerate(list(CHANGES.values())[:4]):
            save(tmp_path / "data", f"{'ab'[(seed + number) % 2]}/{number * 100 + seed}.png", change(photo(seed)))
    dataset = prepare(tiny(tmp_path / "data", tmp_path, "data.size=16", f"data.exact_splits={exact}"))
    places = {(int(name[2:-4]) % 100, split) for split, own in dataset.splits.items() for name in own.ids}
    assert (len(places), len(dataset.copies)) == (60, 60)


def test_what_the_users_own_splits_share_is_left_out_of_the_figures_and_prepare_says_so(tmp_path):
    for seed in range(60):
        save(tmp_path / "data", f"{'train' if seed < 50 else 'test'}/{'ab'[seed % 2]}/{seed}.png", photo(seed))
    save(tmp_path / "data", "test/a/copy.jpg", ImageOps.mirror(photo(0)))
    settings = tiny(tmp_path / "data", tmp_path, "data.size=16")
    assert len(prepare(settings).splits["test"]) == 10
    assert (
        len(prepare(tiny(tmp_path / "data", tmp_path, "data.size=16", "data.find_copies=false")).splits["test"]) == 11
    )
    words = f"data.path={tmp_path}/data", f"storage={tmp_path}", "data.size=16", "cluster.executor=local"
    code, said = swacal("prepare", "images", *words)
    assert (code, "1 of the 11 examples of test have a copy" in said, "independent" in said) == (0, True, True)
    assert "test/a/copy.jpg" in next(tmp_path.glob(".cache/*/data-*.json")).read_text()


def groups_of(tmp_path, pattern, *words):
    """Of two classes with six things each, and three files of each thing."""
    paths = [pattern.format(c=c, g=g, u=g + 6 * k, n=n) for k, c in enumerate("ab") for g in range(6) for n in range(3)]
    tree(tmp_path / "data", " ".join(paths))
    return len({example.group for example in read_manifest(tiny(tmp_path / "data", tmp_path, *words)).examples} - {""})


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("{c}/patient_{u}/slice_{n}.png", 12),
        ("{c}/Subject-{g}/{n}.png", 6),
        ("{c}/P{u}/left/{n}.png", 12),
        ("{c}/img{g}_jpg.rf.{n}f3a.jpg", 12),
        ("{c}/v_{c}_g{g}_c{n}.png", 12),
        ("{c}/person{u}_virus_{n}.png", 12),
        ("{c}/x{u}y_frame{n}.png", 12),
        ("{c}/{c}-10{u}42-{n}.png", 12),
        ("{c}/0000{g}_0000{n}.png", 12),
        ("{c}/SOB_B-14-225{u}AB-{n}0-001.png", 12),
        ("{c}/TCGA-{u}_x{n}_y512.png", 12),
        ("{c}/aug_{n}_img{g}.png", 12),
        ("{c}/img{g}-Rotated{n}0.png", 12),
        ("{c}/{c}_original_img{g}.png_{u}{n}ab-4f.png", 12),
        ("Subject{g}/{c}/{n}.png", 6),
        ("{c}/19{u:02}_{n}.png", 12),
        ("{c}/2020-01-1{g}_000{n}.png", 0),
        ("{c}/{u}{n}_a{u}f{n}_n.png", 0),
        ("{c}/photo_{g}{n}_224x224.png", 0),
        ("{c}/{c}_{g}{n}.png", 0),
        ("{c}/IMG_2020010{g}_1200{n}.png", 0),
        ("{c}/frame_{g}{n}.png", 0),
        ("{c}/images/{g}{n}.png", 0),
    ],
)
def test_groups_that_the_names_show_are_found_and_no_others(tmp_path, pattern, count):
    assert groups_of(tmp_path, pattern) == count
    assert groups_of(tmp_path, pattern, "data.group_column=none") == 0


def test_folders_that_may_be_groups_need_a_word(tmp_path):
    with pytest.raises(InputError, match=r"a/x0.*data\.group_column=folder.*data\.group_column=none"):
        groups_of(tmp_path, "{c}/x{g}/{n}.png")
    assert groups_of(tmp_path, "{c}/x{g}/{n}.png", "data.group_column=folder") == 12


@pytest.mark.parametrize(("title", "outcome"), [("lesion_id", 12), ("StudyUID", 12), ("batch", None)])
def test_a_column_of_repeated_ids_with_one_label_each_is_a_group_or_needs_a_word(tmp_path, title, outcome):
    tree(tmp_path, " ".join(f"{n}.png" for n in range(36)))
    rows = [f"{n}.png,{n // 18},{n % 5},L{n // 3}" for n in range(36)]
    (tmp_path / "t.csv").write_text("\n".join([f"path,label,age,{title}", *rows]))
    settings = tiny("", tmp_path, f"data.manifest={tmp_path}/t.csv")
    if outcome:
        assert len({example.group for example in read_manifest(settings).examples}) == outcome
    else:
        with pytest.raises(InputError, match=r"data\.group_column=batch"):
            read_manifest(settings)


@pytest.mark.parametrize("ending", ["_aug1", "_flipped", "-Copy", "_frame2"])
def test_an_original_joins_what_was_made_of_it(tmp_path, ending):
    tree(tmp_path / "data", " ".join(f"{c}/{c}{n}{end}.png" for c in "ab" for n in range(3) for end in ("", ending)))
    groups = Counter(example.group for example in read_manifest(tiny(tmp_path / "data", tmp_path)).examples)
    assert list(groups.values()) == [2] * 6


@pytest.mark.parametrize(("first_of_test", "count"), [(0, 0), (12, 48)])
def test_ids_without_a_word_are_no_groups_where_the_users_own_splits_share_them(tmp_path, first_of_test, count):
    ids = [("train", g) for g in range(12)] + [("test", first_of_test + g) for g in range(12)]
    tree(tmp_path / "data", " ".join(f"{s}/{c}/{g}_{n}.png" for s, g in ids for c in "ab" for n in range(3)))
    assert len({e.group for e in read_manifest(tiny(tmp_path / "data", tmp_path)).examples} - {""}) == count


@pytest.mark.parametrize(
    ("title", "count"),
    [("case_id", 12), ("StudyInstanceUID", 12), ("MRN", 12), ("camera", 0), ("age_at_scan", 0), ("series_number", 0)],
)
def test_a_column_of_people_or_the_like_is_the_group_even_where_their_labels_differ(tmp_path, title, count):
    tree(tmp_path / "data", " ".join(f"{n}.png" for n in range(48)))
    rows = [f"{n}.png,{'ab'[n // 24]},x{n % 12}" for n in range(48)]
    (table := tmp_path / "data/t.csv").write_text("\n".join([f"path,label,{title}", *rows]))
    manifest = read_manifest(tiny(tmp_path / "data", tmp_path, f"data.manifest={table}"))
    assert len({example.group for example in manifest.examples} - {""}) == count


def manifest_of(tmp_path, paths, *words):
    tree(tmp_path / "data", " ".join(paths))
    return read_manifest(tiny(tmp_path / "data", tmp_path, *words))


@pytest.mark.parametrize("name", ["patient{u}_img{n}", "{u}7_{n}"])
def test_copies_and_a_repeated_name_leave_the_patients_whole(tmp_path, name):
    paths = [f"{'ab'[n % 2]}/{name.format(u=u, n=n)}.png" for u in range(12) for n in range(4)]
    copies = [path.replace(".png", "_flipped.png") for path in paths[:24]] + [paths[0].replace("a/", "b/")]
    assert len({example.group for example in manifest_of(tmp_path, paths + copies).examples}) == 12


def test_the_name_of_a_split_is_no_group(tmp_path):
    paths = [f"{s}/{c}/{s}_patch_{n}.png" for s in ("train", "val", "test") for c in "ab" for n in range(3)]
    assert {example.group for example in manifest_of(tmp_path, paths).examples} == {""}


def test_of_several_columns_the_coarsest_is_the_group_but_never_one_that_repeats_the_label(tmp_path):
    rows = [f"{n}.png,c{n % 10},c{n % 10},s{n // 2},p{n // 4}" for n in range(80)]
    (table := tmp_path / "t.csv").write_text("\n".join(["path,label,person_name,study_id,participant_id", *rows]))
    manifest = manifest_of(tmp_path, [f"{n}.png" for n in range(80)], f"data.manifest={table}")
    assert {example.group for example in manifest.examples} == {f"p{n}" for n in range(20)}
