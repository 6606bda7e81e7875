import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import swacal_ray
from support import (
    TINY_CLIPS,
    assert_same_predictions,
    load_settings,
    make_clips,
    predictions,
    run_here,
    save_frames,
    tiny,
    tree,
)
from swacal_ray.data import clips
from swacal_ray.data.codec import Codec, read_example
from swacal_ray.data.images import UnreadableError
from swacal_ray.data.sources.folders import read_folders
from swacal_ray.deploy.files import find_inputs
from swacal_ray.networks.building import describe
from swacal_ray.networks.pretrained import initial_weights
from swacal_ray.store import Folder
from swacal_ray.training.augmentations.basic import Augmentation

CODEC = Codec(size=8, frames=4)


def numbered(length, width=34):
    """Frame k is grey 10·k all over."""
    return np.broadcast_to(10 * np.arange(length, dtype=np.uint8)[:, None, None, None], (length, 18, width, 3)).copy()


def sampled(path, phase=None):
    record = CODEC.pack(read_example(*Folder.holding(str(path)), CODEC.frames))
    return np.rint(CODEC.decode([record], phase and [phase])[0].mean(axis=(1, 2, 3)) / 10).tolist()


def save_video(path, frames, codec, **options):
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(codec, rate=10, width=frames.shape[2], height=frames.shape[1])
        for frame in [*(av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in frames), None]:
            video.mux(stream.encode(frame))


@given(st.integers(1, 500), st.integers(1, 32), st.floats(0, 1, exclude_max=True))
def test_frames_come_in_order_and_one_from_each_stretch_of_the_clip(length, count, phase):
    positions = clips.spread(length, count, phase)
    assert (np.diff(positions) >= 0).all()
    assert (positions + 1 > np.arange(count) * length / count - 1e-9).all()
    assert (positions <= np.minimum((np.arange(count) + 1) * length / count + 1e-9, length - 1)).all()


def test_a_folder_is_sampled_in_numeric_order_fixed_or_jittered(tmp_path):
    save_frames(tmp_path / "clip", numbered(12, width=33), name="frame{}5.jpg")  # 15, 25, …, 105: gaps and no zeros
    (tmp_path / "clip/notes.txt").touch()
    assert sampled(tmp_path / "clip") == [1, 4, 7, 10]
    assert sampled(tmp_path / "clip", phase=0.9) == [2, 5, 8, 11]


def test_a_short_clip_repeats_its_frames(tmp_path):
    save_frames(tmp_path / "clip", numbered(2))
    assert sampled(tmp_path / "clip") == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.MOV", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx-vp9")]
)
def test_a_video_file_is_sampled_across_its_whole_length(tmp_path, name, codec):
    save_video(tmp_path / name, numbered(24), codec)
    assert sampled(tmp_path / name) == [3, 9, 15, 21]


def test_a_clip_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    save_video(
        tmp_path / "whole.mp4",
        np.random.default_rng(0).integers(255, size=(20, 32, 32, 3), dtype=np.uint8),
        "libx264",
        movflags="faststart",
    )
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "whole.mp4").read_bytes()[:6000])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mp4\n")
    save_frames(tmp_path / "frames", numbered(3))
    (tmp_path / "frames/00002.jpg").write_bytes(b"")
    monkeypatch.setattr(clips, "MAX_FRAMES", 19)
    reasons = {"cut.mp4": "cut off", "list.mp4": "not an MP4", "frames": "00002.jpg: .*empty", "whole.mp4": "1 to 19"}
    for name, reason in reasons.items():
        with pytest.raises(UnreadableError, match=reason):
            sampled(tmp_path / name)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_the_beginning_of_a_video_is_not_taken_for_the_whole(tmp_path, name):
    save_video(tmp_path / name, np.random.default_rng(0).integers(255, size=(60, 32, 32, 3), dtype=np.uint8), "mpeg4")
    data = (tmp_path / name).read_bytes()
    with pytest.raises(UnreadableError, match="cut off"):
        CODEC.pack(data[: len(data) // 2])


def test_one_crop_serves_all_frames_of_a_clip():
    pixels = torch.randint(256, (2, 3, 8, 8, 3), dtype=torch.uint8)
    draws, augmentation = torch.tensor([[1, -2, 1], [0, 1, 0]]), Augmentation(2, True)
    each = [augmentation.apply(pixels[:, frame], draws) for frame in range(3)]
    assert torch.equal(augmentation.apply(pixels, draws), torch.stack(each, dim=1))


def test_class_folders_may_hold_videos_and_folders_of_frames(tmp_path):
    manifest = read_folders(
        tree(tmp_path, "a/1.mp4 a/1.jpg a/2/1.jpg a/2/2.jpg a/2/thumbs/1.jpg b/3.WEBM b/.DS_Store"), clips=True
    )
    assert [(example.id, example.label) for example in manifest.examples] == [
        ("a/1.mp4", "a"),
        ("a/2", "a"),
        ("b/3.WEBM", "b"),
    ]
    assert manifest.notes == ["Left out files that are not clips: .jpg (2)."]


@pytest.mark.slow
def test_r3d_18_takes_kinetics_weights_from_a_file(tmp_path):
    from torchvision.models.video import r3d_18

    with torch.device("meta"):
        shapes = r3d_18().state_dict()
    torch.save({key: torch.ones(()).expand(value.shape) for key, value in shapes.items()}, tmp_path / "r3d.pth")
    architecture = describe("r3d_18", classes=5, size=16, dropout=0.2, frames=2)
    weights = initial_weights(architecture, str(tmp_path / "r3d.pth"), seed=0)
    assert (weights["stem.0.weight"].mean(), weights["fc.weight"].shape) == (1, (5, 512))
    assert architecture.mean == (0.43216, 0.394666, 0.37645)


@pytest.mark.slow
def test_every_method_learns_which_way_a_clip_moves_and_the_model_predicts_it(tmp_path):
    data = make_clips(tmp_path / "clips")
    plan, report = run_here(tiny(data, tmp_path, *TINY_CLIPS))
    assert [method["test"]["accuracy"] for method in report["methods"].values()] == [1] * 10
    model, stored = swacal_ray.load(plan.run.root.url), predictions(plan.run.root, f"{report['selected']}.test")
    inputs = dict(find_inputs([str(data)], model.codec, "p.csv"))
    assert (len(inputs), [*dict(find_inputs([f"{data}/left/3"], model.codec, "p.csv"))]) == (40, ["3"])
    table = model.predict([inputs[clip] for clip in stored.ids])
    np.testing.assert_allclose(table["prob_left"], stored.probs[:, 0], atol=1e-5)


@pytest.mark.slow
def test_streamed_images_give_the_same_run_as_images_in_memory(finished, images, tmp_path):
    plan, _ = run_here(tiny(images, tmp_path, "data.stream=true"))
    assert_same_predictions(plan.run.root, finished[0].run.root)


def save_with_sound(path, length, seconds):
    with av.open(str(path), "w") as file:
        video, sound = file.add_stream("mpeg4", rate=10, width=34, height=18), file.add_stream("flac", rate=8000)
        for tenth in range(10 * seconds):
            if tenth < length:
                pixels = np.random.default_rng(tenth).integers(256, size=(18, 34, 3), dtype=np.uint8)
                file.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 1600), np.int16), format="s16", layout="stereo")
            samples.sample_rate, samples.pts = 8000, 800 * tenth
            file.mux(sound.encode(samples))
        file.mux([*video.encode(None), *sound.encode(None)])
    return path.read_bytes()


def test_a_cut_video_with_sound_is_refused_and_a_longer_sound_track_is_no_cut(tmp_path):
    assert CODEC.pack(save_with_sound(tmp_path / "longer.mkv", 30, seconds=10))
    whole = save_with_sound(tmp_path / "whole.mkv", 100, seconds=10)
    assert CODEC.pack(whole)
    with pytest.raises(UnreadableError, match="cut off"):
        CODEC.pack(whole[: len(whole) // 3])


@pytest.mark.parametrize(("curve", "name"), [(16, "PQ"), (18, "HLG")])
@pytest.mark.parametrize("file", ["a.mkv", "a.mp4"])
def test_an_hdr_clip_is_refused_with_how_to_convert_it(tmp_path, file, curve, name):
    with av.open(str(tmp_path / file), "w") as video:
        stream = video.add_stream("libx264", rate=10, width=34, height=18, pix_fmt="yuv420p10le")
        stream.codec_context.color_trc = curve
        for frame in [*(av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in numbered(4)), None]:
            video.mux(stream.encode(frame))
    with pytest.raises(UnreadableError, match=rf"HDR \({name}\).*ffmpeg"):
        sampled(tmp_path / file)


def test_a_video_is_read_whatever_its_name(tmp_path):
    save_video(tmp_path / "a.mp4", numbered(12), "mpeg4")
    assert sampled(tmp_path / "a.mp4") == sampled((tmp_path / "a.mp4").rename(tmp_path / "a.mp4.1"))


def test_a_window_of_more_than_8_bits_is_not_applied_to_a_video(tmp_path):
    save_video(tmp_path / "a.mp4", numbered(4), "mpeg4")
    with pytest.raises(UnreadableError, match="read at 8 bits"):
        Codec.of(load_settings("videos", ["data.window=0,4095"])).pack((tmp_path / "a.mp4").read_bytes())


@pytest.mark.parametrize("file", ["a.mp4", "a.mkv", "a.avi"])
def test_a_tag_that_is_not_utf_8_does_not_keep_a_video_from_being_read(tmp_path, file):
    save_video(tmp_path / file, numbered(12), "mpeg4")
    clean, data = sampled(tmp_path / file), (tmp_path / file).read_bytes()
    assert b"Lavf" in data  # the name of the program that wrote it
    (tmp_path / file).write_bytes(data.replace(b"Lavf", "Café".encode("latin-1")))
    assert sampled(tmp_path / file) == clean
