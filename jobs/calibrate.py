"""`swacal calibrate`, for `ray job submit --working-dir . -- python jobs/calibrate.py RECIPE [key=value ...]`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["calibrate", *sys.argv[1:]])
