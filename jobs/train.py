"""`swacal train`, for `ray job submit --working-dir . -- python jobs/train.py RECIPE [key=value ...]`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
