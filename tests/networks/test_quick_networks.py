import pytest
import torch

from support import load_settings
from swacal_ray.errors import InputError
from swacal_ray.networks.architecture import Architecture
from swacal_ray.networks.building import build
from swacal_ray.networks.glimpses import track
from swacal_ray.networks.passes import forward_pass

PLACES = [(4, 6), (12, 10), None, (22, 18), (26, 24), (8, 24)]  # the left and top of a square of four pixels


def clip(background, colour):
    frames = background.expand(len(PLACES), 3, 32, 32).clone()
    for frame, place in zip(frames, PLACES, strict=True):
        if place:
            frame[:, place[1] : place[1] + 4, place[0] : place[0] + 4] = colour
    return frames[None]


@pytest.mark.parametrize("background", ["black", "white", "speckled"])
def test_a_moving_square_is_tracked_on_any_still_background(background):
    speckles = 0.5 * torch.randn(3, 32, 32, generator=torch.Generator().manual_seed(0))
    still, colour = {"black": (0 * speckles - 2, 2), "white": (0 * speckles + 2, -2), "speckled": (speckles, 3)}[
        background
    ]
    across, down, spread, _ = track(clip(still, colour))[:, 0]
    shown = [place is not None for place in PLACES]
    expected = (torch.tensor([place for place in PLACES if place]) + 2) / 16 - 1
    torch.testing.assert_close(torch.stack([across, down], 1)[shown], expected, atol=0.03, rtol=0)
    assert spread[shown].max() < 0.15


def test_a_frame_without_a_subject_is_seen_whole_and_counts_for_nothing():
    across, down, spread, seen = track(clip(torch.zeros(3, 32, 32), 2))[:, 0]
    assert [across[2], down[2], spread[2], seen[2]] == pytest.approx([0, 0, 3**-0.5, 0], abs=1e-5)
    assert seen[[0, 1, 3, 4, 5]].min() > 0.99


@pytest.mark.parametrize(("frames", "size"), [(1, 8), (2, 33), (7, 48)])
def test_glimpses_train_on_clips_of_any_shape_and_on_blank_ones(frames, size):
    classifier = build(Architecture("glimpse_cnn", 3, size, frames=frames))
    pixels = torch.randint(256, (3, frames, size, size, 3), dtype=torch.uint8)
    pixels[0] = 0
    with torch.autocast("cpu"):
        classifier(pixels).float().square().sum().backward()
    assert all(one.grad.isfinite().all() for one in classifier.parameters())


def test_glimpses_tell_the_direction_and_predict_each_clip_by_itself():
    torch.manual_seed(0)
    network = build(Architecture("glimpse_cnn", 3, 32, frames=len(PLACES))).network.eval()
    forwards = clip(torch.zeros(3, 32, 32), 2).movedim(2, 1)
    both = network(torch.cat([forwards, forwards.flip(2)]))
    torch.testing.assert_close(both[:1], network(forwards))
    assert (both[0] - both[1]).abs().max() > 1e-3


def test_mirror_cnn_predicts_a_mirror_image_alike_even_under_dropout():
    torch.manual_seed(0)
    classifier, pixels = build(Architecture("mirror_cnn", 3, 16, 0.5)), torch.randint(256, (4, 16, 16, 3))
    assert not classifier.network[0](pixels.movedim(-1, 1).float()).equal(
        classifier.network[0](pixels.flip(2).movedim(-1, 1).float())
    )
    plain, mirrored = (forward_pass(classifier.eval(), one, 3, True) for one in (pixels, pixels.flip(2)))
    torch.testing.assert_close(plain, mirrored)


def test_nothing_is_mirrored_where_flips_are_off():
    assert load_settings("cifar10", ["augment.flip=false"]).model.name == "small_cnn"
    with pytest.raises(InputError, match=r"augment\.flip=true"):
        load_settings("digits", ["model.name=mirror_cnn"])
