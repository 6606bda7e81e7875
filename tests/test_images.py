import io

import numpy as np
import pytest
from PIL import Image

from swacal_ray.data import images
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
    pixels = decode(saved(image, kind), 8)
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, (8, 8, 3)), atol=2)


def test_a_photo_is_turned_upright():
    upright = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn clockwise to view"
    np.testing.assert_array_equal(decode(saved(Image.fromarray(np.rot90(upright)), exif=exif), 8), upright)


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
        decode(data, 8)


def test_a_huge_image_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadableError, match="64×64 is over the limit"):
        decode(saved(Image.effect_noise((64, 64), 50))[:100], 8)
