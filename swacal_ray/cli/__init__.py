"""The command line: it parses, calls and prints. Imports are late, so that help and settings errors come at once."""

import gc
import signal
import sys
from collections.abc import Sequence

from swacal_ray.cli import training, using, managing  # isort: skip  # in the order of the help
from swacal_ray.cli.app import app
from swacal_ray.errors import InputError, SwacalError

__all__ = ["main", "managing", "training", "using"]


def main(arguments: Sequence[str] | None = None) -> None:
    # `ray job stop` ends a job as tidily as Ctrl-C.
    on_terminate, thresholds = signal.signal(signal.SIGTERM, signal.default_int_handler), gc.get_threshold()
    gc.set_threshold(50_000)  # at Python's 700, a fifth of the time to import PyTorch and Ray goes into collecting
    try:
        app(arguments, prog_name="swacal")
    except SwacalError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        gc.freeze()  # else Python spends seconds collecting PyTorch's and MLflow's objects, only to exit
        gc.set_threshold(*thresholds)
