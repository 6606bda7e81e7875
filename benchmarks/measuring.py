"""What the benchmarks share: rounds that alternate, medians with their range, and a command's time and memory."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

ROUNDS = 3
SWACAL = sys.executable, "-m", "swacal_ray"


def side_by_side(rivals: Mapping[str, Callable[[], float]], unit: str, rounds: int = ROUNDS) -> dict[str, list[float]]:
    """Each in turn, so that a machine whose speed drifts favours none. Prints the first as a ratio of each other."""
    values: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, measure in rivals.items():
            values[name].append(measure())
    first, *others = rivals
    for name, measured in values.items():
        print(f"  {name}: {summary(measured)} {unit}", flush=True)
    for name in others:
        print(f"  {first} / {name}: {summary([a / b for a, b in zip(values[first], values[name], strict=True)])}")
    return values


def summary(values: Sequence[float]) -> str:
    digits = 0 if max(values) >= 100 else 1 if max(values) >= 10 else 2
    return "{1:,.{0}f} ({2:,.{0}f} to {3:,.{0}f})".format(digits, statistics.median(values), min(values), max(values))


def seconds(*command: str, code: int = 0) -> float:
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != code:
        raise SystemExit(result.stdout + result.stderr)
    return time.perf_counter() - start


def memory() -> float:
    """In GB, of this process and all below it. Shared pages count once."""
    import psutil

    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9
