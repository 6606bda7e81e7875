"""`swacal sweep`, for `ray job submit --working-dir . -- python jobs/sweep.py RECIPE [key=value ...]`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
