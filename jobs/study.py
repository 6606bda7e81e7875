"""`swacal study`, for `ray job submit --working-dir . -- python jobs/study.py [key=value ...]`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["study", *sys.argv[1:]])
