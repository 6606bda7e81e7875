"""`swacal prepare`, for `ray job submit --working-dir . -- python jobs/prepare.py RECIPE [key=value ...]`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])
