import io

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from support import load_settings
from swacal_ray.data import images
from swacal_ray.data.codec import Codec
from swacal_ray.data.framing import Framing
from swacal_ray.data.images import UnreadableError, decode

RED = (200, 30, 30)


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (5, 9), 77), "PNG", (77, 77, 77)),
        (Image.new("1", (5, 9), 1), "PNG", (255, 255, 255)),
        (Image.new("RGBA", (30, 20), (*RED, 255)), "PNG", RED),
        (Image.new("RGBA", (8, 8), (*RED, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (8, 8), (77, 255)), "PNG", (77, 77, 77)),
        (Image.new("RGB", (8, 8), RED).quantize(), "GIF", RED),
        (Image.new("RGB", (8, 8), RED).convert("CMYK"), "JPEG", RED),
        (Image.new("RGB", (900, 300), RED), "JPEG", RED),
        (Image.new("I;16", (8, 8), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("I;16B", (8, 8), 100 * 257), "TIFF", (100, 100, 100)),
        (Image.new("F", (8, 8), 0.2), "TIFF", (51, 51, 51)),
    ],
)
def test_every_kind_of_image_gives_its_colour(image, kind, colour):
    pixels = decode(saved(image, kind), 8, Framing())
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, (8, 8, 3)), atol=2)


def test_a_photo_is_turned_upright():
    upright = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn clockwise to view"
    np.testing.assert_array_equal(decode(saved(Image.fromarray(np.rot90(upright)), exif=exif), 8, Framing()), upright)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:900], "truncated"),
        (saved(Image.new("F", (8, 8), 900.0), "TIFF"), "from 900 to 900"),
    ],
    ids=["empty", "html", "truncated", "float"],
)
def test_an_unreadable_image_says_why(data, reason):
    with pytest.raises(UnreadableError, match=reason):
        decode(data, 8, Framing())


def test_a_huge_image_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="64×64 is over the limit"):
        decode(saved(Image.effect_noise((64, 64), 50))[:100], 8, Framing())


@given(st.integers(5, 60), st.integers(5, 60), st.integers(8, 21))
def test_resizing_and_cropping_give_torchvisions_pixels(width, height, resize):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))
    for fit, to in (("crop", resize), ("stretch", (resize, resize))):
        theirs = transforms.CenterCrop(8)(transforms.Resize(to)(image))
        np.testing.assert_array_equal(decode(saved(image), 8, Framing(resize, fit, "bilinear")), theirs)


def test_padding_keeps_the_whole_picture_and_its_proportions():
    pixels = decode(saved(Image.new("RGB", (32, 16), "white")), 8, Framing(fit="pad"))
    assert pixels[:, :, 0].mean(axis=1).tolist() == [0, 0, 255, 255, 255, 255, 0, 0]


def test_a_window_spreads_its_range_of_values_from_black_to_white():
    values = np.tile(np.array([-1000, -160, 0, 240], np.int32), (4, 1))
    assert decode(saved(Image.fromarray(values), "TIFF"), 4, Framing(window=(-160, 240)))[0, :, 0].tolist() == [
        0,
        0,
        102,
        255,
    ]


def test_plain_decoding_equals_that_of_a_plain_script_on_a_large_turned_photo():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.effect_noise((200, 120), 60).convert("RGB"), "JPEG", exif=exif)
    theirs = transforms.Resize((8, 8))(Image.open(io.BytesIO(data)).convert("RGB"))
    np.testing.assert_array_equal(decode(data, 8, Framing(interpolation="bilinear", plain=True)), theirs)
    assert not np.array_equal(decode(data, 8, Framing(interpolation="bilinear")), theirs)


def test_dicom_is_refused_with_what_to_do_whatever_its_name():
    with pytest.raises(UnreadableError, match=r"DICOM to 16-bit PNG.*data\.window"):
        decode(bytes(128) + b"DICM" + bytes(200), 8, Framing())


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP", "PNG"])
def test_a_file_of_several_pages_says_so(kind):
    first, *others = (Image.new("RGB", (8, 8), colour) for colour in ("red", "green", "blue"))
    with pytest.raises(UnreadableError, match=r"several pages or frames \(3\)"):
        decode(saved(first, kind, save_all=True, append_images=others), 8, Framing())


@pytest.mark.parametrize("kind", ["MPO", "TIFF"])
def test_a_cameras_preview_is_no_second_page(kind):
    photo, preview = Image.new("RGB", (8, 8), RED), Image.new("RGB", (4, 4))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    pixels = decode(saved(photo, kind, save_all=True, append_images=[preview]), 8, Framing())
    np.testing.assert_allclose(pixels[0, 0], RED, atol=2)


@pytest.mark.parametrize("codec", ["png", "tiff", "ppm"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_colour_is_windowed_at_its_full_depth(codec, white):
    values = np.tile(np.rint(np.array([191, 64, 3]) * white / 255).astype(np.uint16), (8, 8, 1))
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 8, 8, "rgb48le" if codec == "tiff" else "rgb48be"
    data = b"".join(map(bytes, encoder.encode(av.VideoFrame.from_ndarray(values, format="rgb48le")) + encoder.encode()))
    own = Codec.of(load_settings("images", ["data.size=8", f"data.window=0,{white}"]))
    assert own.decode([own.pack(data)])[0, 0, 0].tolist() == [191, 64, 3]


@pytest.mark.parametrize("kind", ["AVIF", "JPEG2000"])
def test_colour_that_cannot_be_read_at_the_depth_of_the_window_is_refused(kind):
    with pytest.raises(UnreadableError, match="only 8 bits"):
        Codec.of(load_settings("images", ["data.window=0,4095"])).pack(saved(Image.new("RGB", (8, 8), RED), kind))


def test_a_preview_that_comes_first_is_not_taken_for_the_picture():
    photo, preview = Image.new("RGB", (8, 8), RED), Image.new("RGB", (4, 4))
    photo.encoderinfo = {"tiffinfo": {254: 0}}
    data = saved(preview, "TIFF", save_all=True, append_images=[photo], tiffinfo={254: 1})
    assert tuple(decode(data, 8, Framing())[0, 0]) == RED
