"""`swacal predict`, for `ray job submit --working-dir . -- python jobs/predict.py RUN INPUT --out FILE`."""

import sys

from swacal_ray.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
