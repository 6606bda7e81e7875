"""`swacal doctor`, for `ray job submit --working-dir . -- python jobs/doctor.py [RECIPE] [key=value ...]`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["doctor", *sys.argv[1:]])
