"""How a step is best run on these devices: in which precision, whether compiled, and with whose BatchNorm."""

import shutil
import sysconfig
from pathlib import Path

import torch

from swacal_ray.networks.architecture import Architecture
from swacal_ray.swa.world import World

COMPILE_FROM_STEPS = 10_000
SYNC_BATCHNORM_BELOW = 16
"""With fewer examples than this on each GPU, BatchNorm's statistics are too noisy unless the workers pool them."""


def autocast_type(precision: str, world: World) -> torch.dtype | None:
    if precision == "fast" and world.device.type == "cpu":
        is_slow = not (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
        return None if world.sum(torch.tensor(int(is_slow))) else torch.bfloat16
    if precision in ("auto", "fast") and world.device.type == "cuda":
        # One old GPU decides for all: only float16 scales its loss, and DDP would mix scaled and plain gradients.
        is_old = not torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.float16 if world.sum(torch.tensor(int(is_old), device=world.device)) else torch.bfloat16
    return {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(precision)


def needs_sync_batchnorm(batch_size: int, world: World) -> bool:
    return world.device.type == "cuda" and world.size > 1 and batch_size // world.size < SYNC_BATCHNORM_BELOW


def repays_compiling(architecture: Architecture, batch_size: int, steps: int, world: World) -> bool:
    """Compiling takes a minute or so. It is not tried unasked on a user's own code, or where hooks break the graph."""
    is_plain = ":" not in architecture.name and not architecture.confidence
    is_long = world.device.type == "cuda" and steps >= COMPILE_FROM_STEPS
    return is_long and is_plain and not needs_sync_batchnorm(batch_size, world) and _has_toolchain()


def _has_toolchain() -> bool:
    """Triton builds a Python extension on first use."""
    return bool(shutil.which("gcc")) and Path(sysconfig.get_path("include"), "Python.h").exists()
