"""`make test-lowest`: installs every dependency at its lower bound, and trains, exports and reads video there.

The new environment sees this one, so PyTorch and the test tools are not installed twice.
"""

import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

PROJECT = Path(__file__).parents[1]
_BOTO = "aiobotocore[boto3]"  # names the boto3 that suits it, for which pip would else try hundreds
TESTS = ["tests/data/test_clips.py", "tests/data/test_images.py", "tests/data/test_formats.py", "tests/config"]
TESTS += ["tests/deploy/test_predict.py", "tests/reporting/test_tracking.py", "tests/commands/test_cli.py"]
TESTS += ["tests/sweeps/test_search.py", "-k", "not mc_dropout and not ensemble_"]


def main(folder):
    wanted = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    bounds = [found for found in (re.match(r"(.+?)>=([\d.]+)", one) for one in wanted) if found]
    pins = [f"{found[1]}=={found[2]}{('.0.*', '.*', '')[found[2].count('.')]}" for found in bounds]
    venv.create(folder, with_pip=False, clear=True)
    (site,) = Path(folder).glob("lib/*/site-packages")
    (site / "rest.pth").write_text(f"{sysconfig.get_path('purelib')}\n")
    for packages in ([_BOTO, *pins], ["--no-deps", "--editable", PROJECT]):
        subprocess.run([f"{folder}/bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
    subprocess.run([f"{folder}/bin/python", "-m", "pytest", "-q", "-n", "2", *TESTS], check=True, cwd=PROJECT)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).absolute()))
