"""The commands of the README and of the tutorial, as they stand, from a git URL and outside the checkout."""

import json
import re
import shutil

import huggingface_hub
import pytest
from PIL import Image

from support import PROJECT, TESTS, free_port, make_images

pytestmark = pytest.mark.cluster


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_tutorial_and_the_readme_work(commands):
    huggingface_hub.hf_hub_download("timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors")
    folder, source = commands.folder, commands.folder / "source"
    shutil.copytree(PROJECT / "swacal_ray", source / "swacal_ray", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm all"
    commands.run("sh", "-c", commit, cwd=source)
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    commands.run("pip", "install", *offline, "--target", "installed", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    (folder / "new").mkdir()
    Image.open(make_images(folder / "photos", count=12) / "ant/000.png").save(folder / "new/any.jpg")
    commands.environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": huggingface_hub.constants.HF_HUB_CACHE}
    commands.environment |= {"PYTHONPATH": f"{TESTS}/guard:{folder}/installed"}

    first, *_ = blocks("README.md")
    output = commands.run(
        "bash", "-ec", "".join([*blocks("docs/tutorial.md"), first]).replace("5001", str(free_port()))
    )
    report = json.loads((folder / "runs/mine/report.json").read_text())
    assert "A first model is ready" in output
    assert f'"model_id": "{report["model_id"]}"' in output
    assert report["model_id"] in (folder / "predictions.csv").read_text()
    assert ((folder / "model.onnx").exists(), (folder / "runs/mine/snapshots").exists()) == (True, False)
