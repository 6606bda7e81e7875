"""What every part of one kind promises, whether it is ours or that of `docs/extending.md`."""

import io
import shutil
import sys

import numpy as np
import pytest
import torch

import own_parts
import swacal_ray
from formats import write_as
from runs import at_step, killed_at
from support import TINY_CLIPS, assert_same_predictions, make_clips, predictions, prepare, results, run_here, tiny
from swacal_ray import extend
from swacal_ray.calibration import CALIBRATORS, SCORERS
from swacal_ray.data.sources import SOURCES
from swacal_ray.deploy.export import export
from swacal_ray.methods import METHODS
from swacal_ray.stages.train import Trunk, tail
from swacal_ray.training.augmentations import AUGMENTATIONS
from swacal_ray.training.optimizers import OPTIMIZERS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_page")]
SMALL = "model.name=own_networks:small", "train.lr=0.05"


@pytest.fixture(scope="module", autouse=True)
def my_parts(tmp_path_factory):
    own_parts.write_module(folder := tmp_path_factory.mktemp("parts"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield
    sys.modules.pop("my_parts", None)


class Hoarder(extend.Optimizer):
    """Its state has all that PyTorch's own `load_state_dict` would change."""

    def build(self, groups, momentum, weight_decay):
        return Hoarding(groups, {"lr": 1})


class Hoarding(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                first = {
                    "sum": torch.zeros_like(parameter, dtype=torch.float64),
                    "signs": torch.zeros(1, dtype=torch.int8),
                }
                first |= {"mode": "plain", "last": [], "scale": np.ones(1), "pair": (1, None)}
                state = self.state.setdefault(parameter, first)
                state["sum"] += parameter.grad.double() / 3
                state["signs"] ^= 1
                state["last"] = [*state["last"][-2:], parameter.grad.clone()]
                state["scale"] *= 0.99
                assert (state["mode"], state["pair"], state["sum"].stride()) == ("plain", (1, None), parameter.stride())
                change = sum(state["last"]) * state["scale"][0] + state["signs"] * state["sum"].float()
                parameter -= group["lr"] * change


@pytest.mark.parametrize(
    "word",
    [f"train.optimizer={name}" for name in [*OPTIMIZERS, "my_parts:AdamW", "test_promises:Hoarder"]]
    + [f"augment.policy={name}" for name in [*AUGMENTATIONS, "my_parts:PasteHalf"]],
)
def test_every_optimizer_and_augmentation_learns_and_resumes_to_the_same_bits(images, tmp_path, word):
    unbroken, report = run_here(tiny(images, tmp_path / "unbroken", *SMALL, word))
    assert report["methods"]["swa"]["test"]["accuracy"] > 0.6
    settings = tiny(images, tmp_path, *SMALL, word)
    killed_at(settings, at_step(Trunk, 15))
    killed_at(settings, at_step(tail, 37))
    plan, resumed = run_here(settings)
    assert results(resumed) == results(report)
    assert_same_predictions(plan.run.root, unbroken.run.root)


@pytest.fixture(scope="module", params=["separate", "joint"])
def everything(request, images, tmp_path_factory):
    words = f"eval.extra_methods={','.join(METHODS)},my_parts:Median", "eval.seeds=2", "eval.swag_samples=2"
    words += f"eval.calibrators={','.join(CALIBRATORS)},my_parts:Floor", "eval.scorers=my_parts:Typical"
    return run_here(tiny(images, tmp_path_factory.mktemp("runs"), *SMALL, *words, f"confidence.kind={request.param}"))


@pytest.mark.parametrize(
    "name",
    [*METHODS, "median"]
    + [f"swa+{suffix}" for suffix in [*CALIBRATORS, "floor", *{part.suffix for part in SCORERS.values()}, "typical"]],
)
def test_every_method_calibrator_and_scorer_stores_loads_and_exports_what_was_measured(everything, images, name):
    run = everything[0].run.root.url
    model, stored = swacal_ray.load(run, name), predictions(run, f"{name}.test")
    sources = [images / path for path in stored.ids]
    pixels = model.preprocess(sources)
    np.testing.assert_allclose(model.probabilities(pixels), stored.probs, atol=1e-5)
    np.testing.assert_allclose(model.predict(sources)["confidence"], stored.confidence, atol=1e-5)
    exported = torch.export.load(io.BytesIO(export(model, ".pt2"))).module()(torch.from_numpy(pixels))
    probs, confidence = exported if stored.learned is not None else (exported, exported.amax(1))
    np.testing.assert_allclose(probs.detach(), stored.probs, atol=1e-5)
    np.testing.assert_allclose(confidence.detach(), stored.confidence, atol=1e-5)
    assert everything[1]["methods"][name]["test"]["nll"] == pytest.approx(stored.nll.mean())


def laid_out(source, images, folder):
    """The settings for some data in that source's layout."""
    if source == "table":
        rows = [f"{file},{file.parent.name}" for file in images.glob("*/*")]
        (folder / "labels.csv").write_text("\n".join(["path,label", *rows]))
    elif source == "jester":
        clips = sorted(make_clips(folder / "clips").glob("*/*"))
        for number, clip in enumerate(clips):
            shutil.copytree(clip, folder / f"20bn-jester-v1/{number}")
        for split, first in (("train", 0), ("validation", 1)):
            lines = [f"{number};{clip.parent.name}" for number, clip in enumerate(clips)]
            (folder / f"jester-v1-{split}.csv").write_text("\n".join(lines[first::2]))
    elif source == "metadata":
        for file in images.glob("*/*"):
            shutil.copy(file, folder / f"{file.parent.name}{file.name}")
        rows = [f"{file.name},{file.name[:3]}" for file in folder.glob("*.png")]
        (folder / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    elif source in ("parquet", "webdataset", "archive"):
        return [f"data.path={write_as(source.replace('archive', 'zip'), {'all': images}, folder / 'packed')}"]
    own_parts.write_scans(folder)
    return {
        "metadata": [f"data.path={folder}"],
        "digits": ["data.path=builtin:digits"],
        "table": [f"data.manifest={folder}/labels.csv"],
        "jester": [f"data.path={folder}", *TINY_CLIPS],
        "folders": [],
        "my_parts:Arrays": [f"data.path={folder}/scans.npz"],
    }[source]


@pytest.mark.parametrize("source", [*SOURCES, "my_parts:Arrays"])
def test_every_source_gives_each_example_once_and_finds_its_pack_again(images, tmp_path, source):
    words = laid_out(source, images, tmp_path)
    named = prepare(tiny(images, tmp_path / "runs", *words, f"data.source={source}"))
    ids = [name for split in named.splits.values() for name in split.ids]
    assert len(set(ids)) == len(ids) == named.pack.count
    assert len(np.unique(named.pack.read(named.splits["val"].spans), axis=0)) == len(named.splits["val"])
    again = prepare(tiny(images, tmp_path / "runs", *words, f"data.source={'' if source in SOURCES else source}"))
    assert (again.pack, again.fingerprint) == (named.pack, named.fingerprint)
