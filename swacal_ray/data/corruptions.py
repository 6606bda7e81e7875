"""Ways to spoil pixels, each at three strengths. They apply to what the network sees, after resizing."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

CORRUPTED = "corrupted"
AMOUNTS = {
    "noise": (0.02, 0.05, 0.1),  # standard deviation, as a share of white
    "blur": (0.015, 0.025, 0.04),  # standard deviation, as a share of the side
    "compression": (50, 25, 10),  # JPEG quality
    "contrast": (0.7, 0.45, 0.25),  # the share that is left
}
VARIANTS: list[tuple[str, int]] = [("none", 0), *((kind, strength) for kind in AMOUNTS for strength in (1, 2, 3))]


def corrupt(pixels: NDArray[np.uint8], variant: tuple[str, int], generator: np.random.Generator) -> NDArray[np.uint8]:
    """Images (n, size, size, 3) or clips (n, frames, size, size, 3)."""
    kind, strength = variant
    if not strength:
        return pixels
    amount, values = AMOUNTS[kind][strength - 1], pixels.astype(np.float32)
    if kind == "noise":
        values += generator.standard_normal(values.shape, np.float32) * (255 * amount)
    elif kind == "blur":
        from scipy.ndimage import gaussian_filter

        values = gaussian_filter(values, amount * pixels.shape[-2], axes=(-3, -2))
    elif kind == "contrast":
        grey = values.mean(axis=tuple(range(1, values.ndim)), keepdims=True)
        values = grey + amount * (values - grey)
    else:
        frames = np.ascontiguousarray(pixels).reshape(-1, *pixels.shape[-3:])
        jpegs = (simplejpeg.encode_jpeg(frame, int(amount), colorsubsampling="420") for frame in frames)
        return np.stack([simplejpeg.decode_jpeg(jpeg) for jpeg in jpegs]).reshape(pixels.shape)
    return np.rint(values.clip(0, 255)).astype(np.uint8)
