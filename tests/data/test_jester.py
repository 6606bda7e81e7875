from collections import Counter

import pytest

from support import TINY_CLIPS, load_settings, moving_dot, predictions, prepare, run_here, save_frames, tiny
from swacal_ray.config.sections import Data
from swacal_ray.data.sources import read_manifest
from swacal_ray.data.sources.jester import Jester, read_jester
from swacal_ray.errors import InputError
from swacal_ray.store import Folder

LABELS = ["Swiping Left", "Swiping Right", "Thumb Up", "No gesture"]
CLIPS = {"train": range(100, 148), "validation": range(200, 216), "test": range(300, 308)}


def label(clip):
    return LABELS[clip % 4]


def write(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))


def release(root, name, frames=False):
    for split, clips in CLIPS.items():
        answers = [f"{clip};{label(clip)}" for clip in clips]
        if name == "kaggle":
            header = f"{'id' if split == 'test' else 'video_id'},label,frames,label_id,shape,format"
            rows = [f'{clip},{label(clip) * (split != "test")},37,9,"(100, 176)",JPEG' for clip in clips]
            write(root / f"{split.title()}.csv", [header, *rows])
        else:
            prefix = {"20bn": "jester-v1-", "annotations": "annotations/jester-v1-", "qualcomm": "labels/"}[name]
            write(root / f"{prefix}{split}.csv", clips if split == "test" else answers)
        for clip in clips:
            folder = root / (split.title() if name == "kaggle" else "20bn-jester-v1") / str(clip)
            save_frames(folder, moving_dot("left", 3, clip)) if frames else folder.mkdir(parents=True)
    if name == "qualcomm":
        write(root / "labels/test-answers.csv", answers)
    return Folder.at(root)


@pytest.mark.parametrize("name", ["20bn", "annotations", "qualcomm", "kaggle"])
def test_each_release_is_found_and_unlabelled_clips_are_never_scored(tmp_path, name):
    manifest = read_jester(release(tmp_path, name))
    splits = ("train", "validation", "test") if name == "qualcomm" else ("train", "validation")
    expected = [(str(clip), label(clip), split.removesuffix("idation")) for split in splits for clip in CLIPS[split]]
    assert [(example.id, example.label, example.split) for example in manifest.examples] == expected
    assert all((tmp_path / example.source).is_dir() for example in manifest.examples)
    assert manifest.test_from_val == bool(manifest.notes) == (name != "qualcomm")


def test_the_frames_folder_itself_may_be_given(tmp_path):
    root = release(tmp_path, "20bn")
    assert Jester(Data(path=f"{root}/20bn-jester-v1"), root, root).manifest() == read_jester(root)


@pytest.mark.parametrize(
    "text", ["\ufeff100,Thumb Up\r\n101,No gesture\r\n,\r\n", "id;label\n100; Thumb Up\n101;No gesture"]
)
def test_a_label_file_may_have_been_through_a_spreadsheet(tmp_path, text):
    root = release(tmp_path, "20bn")
    root.write("jester-v1-train.csv", text.encode())
    root.write("jester-v1-validation.csv", b"200;Thumb Up")
    assert [example.label for example in read_jester(root).examples] == ["Thumb Up", "No gesture", "Thumb Up"]


def test_all_faults_are_reported_together_with_file_and_line_or_skipped_and_counted(tmp_path):
    root = release(tmp_path / "data", "20bn", frames=True)
    write(tmp_path / "data/jester-v1-labels.csv", LABELS)
    more = b"4471;Thumb Up\n300;Thumb Down\n301\n200;Thumb Up\n302; thumb  UP"
    root.write("jester-v1-train.csv", root.read("jester-v1-train.csv") + more)
    root.write("20bn-jester-v1/101/00002.jpg", b"broken")
    for frame in (root / "20bn-jester-v1/203").names():
        root.remove(f"20bn-jester-v1/203/{frame}")
    with pytest.raises(InputError) as refusal:
        prepare(tiny(root, tmp_path, *TINY_CLIPS))
    assert str(refusal.value).splitlines()[:8] == [
        "6 example(s) cannot be used:",
        "  jester-v1-train.csv line 49: clip 4471 has no folder under 20bn-jester-v1/",
        "  jester-v1-train.csv line 50: clip 300 has the unknown label 'Thumb Down'",
        "  jester-v1-train.csv line 51: clip 301 has no label",
        "  jester-v1-validation.csv line 1: clip 200 is already listed in jester-v1-train.csv line 52",
        "  jester-v1-train.csv line 2: 20bn-jester-v1/101: 00002.jpg: not an image in a known format",
        "  jester-v1-validation.csv line 4: 20bn-jester-v1/203: it has 0 frames, and a clip may have from 1 to 100,000",
        "Unpack all parts together: cat 20bn-jester-v1-?? | tar xz",
    ]
    dataset = prepare(tiny(root, tmp_path, *TINY_CLIPS, "data.skip_bad=true"))
    kept = [clip for split in dataset.splits.values() for clip in split.ids]
    assert (dataset.skipped, dataset.classes, len(kept), "302" in kept) == (6, sorted(LABELS), 48 + 16 + 5 - 6, True)


def test_parts_that_were_not_unpacked_get_the_command(tmp_path):
    (tmp_path / "20bn-jester-v1-00").touch()
    for _ in ("without labels", "with them"):
        with pytest.raises(InputError, match=r"cat 20bn-jester-v1-\?\? \| tar xz"):
            read_manifest(load_settings("jester-r3d18", [f"data.path={tmp_path}"]))
        for split in ("train", "validation"):
            write(tmp_path / f"jester-v1-{split}.csv", ["1;Thumb Up"])


def test_frames_without_labels_are_explained(tmp_path):
    (tmp_path / "20bn-jester-v1/1").mkdir(parents=True)
    with pytest.raises(InputError, match="frames but not its labels"):
        read_jester(Folder.at(tmp_path))


def test_a_closed_set_is_named_or_seeded_and_only_what_is_needed_is_packed(tmp_path):
    root = release(tmp_path, "qualcomm")

    def manifest(*words):
        return read_manifest(load_settings("jester-r3d18", [f"data.path={root}", *words]))

    named = manifest("data.classes=Thumb Up,No gesture", "data.train_size=10")
    assert named.classes == ["Thumb Up", "No gesture"]
    assert Counter(example.split for example in named.examples) == {"train": 10, "val": 8, "test": 4, "open": 4}
    seeded = [tuple(manifest("data.class_count=2", f"data.split_seed={seed}").classes) for seed in (0, 0, 1, 2, 3)]
    assert seeded[0] == seeded[1]
    assert len(set(seeded)) > 1
    with pytest.raises(InputError, match="Did you mean 'Thumb Up'"):
        manifest("data.classes=Thumbs Up,No gesture")


@pytest.mark.slow
def test_the_papers_protocol_gives_exact_stratified_sizes_and_an_open_set(tmp_path):
    sizes = "data.class_count=3", "data.train_size=24", "data.val_size=3", "data.test_size=4", "data.calib_fraction=0"
    settings = tiny(release(tmp_path / "data", "20bn", frames=True), tmp_path, *TINY_CLIPS, *sizes)
    splits = prepare(settings).splits
    assert {name: len(split) for name, split in splits.items()} == {"train": 24, "val": 3, "test": 4, "open": 4}
    assert Counter(splits["train"].labels.tolist()) == {0: 8, 1: 8, 2: 8}
    assert len({*splits["val"].ids, *splits["test"].ids} & set(map(str, CLIPS["validation"]))) == 7
    plan, report = run_here(settings)
    assert predictions(plan.run.root, "swa.open").labels.tolist() == [-1] * 4
    assert "half of the official validation clips" in report["data_notes"][0]


def test_a_frame_that_is_overwritten_makes_other_data(tmp_path):
    settings = tiny(release(tmp_path / "data", "20bn", frames=True), tmp_path, *TINY_CLIPS)
    before, frames = prepare(settings), tmp_path / "data/20bn-jester-v1"
    (frames / "100/00002.jpg").write_bytes((frames / "101/00001.jpg").read_bytes())
    assert prepare(settings).fingerprint != before.fingerprint
