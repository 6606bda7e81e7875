"""`evaluate`, `monitor` and `adapt`."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import swacal_ray
from support import make_images, predictions, run_here, swacal, tiny
from swacal_ray.calibration.adaptation import NewTemperature
from swacal_ray.calibration.base import Outputs
from swacal_ray.commands.compare import pool
from swacal_ray.deploy import drift
from swacal_ray.deploy.export import export
from swacal_ray.errors import InputError

pytestmark = pytest.mark.slow
PROMISES = "decide.max_error=0.3", "decide.coverage=0.8", "decide.sensitivity=0.7", "decide.positive=ant"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("in-use")
    images = make_images(home / "images", count=200)
    return Path(run_here(tiny(images, home / "runs", "data.calib_fraction=0.2", *PROMISES))[0].run.root.url)


def elsewhere(root, count, seed):
    """Under a red light, in which everything looks like the first class."""
    for file in make_images(root, count=count, seed=seed).glob("*/*"):
        Image.fromarray((np.asarray(Image.open(file)) + np.array([30, 0, 0])).clip(0, 255).astype(np.uint8)).save(file)
    return root


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def states(figures):
    return {one["promise"]: one["state"] for one in figures["promises"]}


class TestEvaluate:
    def test_the_test_split_gives_the_reports_figures_from_folders_and_from_a_table(self, run, tmp_path):
        report, images = json.loads((run / "report.json").read_text()), run.parents[1] / "images"
        ids = predictions(run, "sgd.test").ids
        for name in ids:
            (tmp_path / "data/test" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(images / name, tmp_path / "data/test" / name)
        shutil.copytree(images / "ant", tmp_path / "data/train/ant")
        (tmp_path / "t.csv").write_text("\n".join(["file;kind", *(f"{images / n};{n.split('/')[0]}" for n in ids)]))
        for data, *words in (
            [tmp_path / "data"],
            [tmp_path / "t.csv", "data.path_column=file", "data.label_column=kind"],
        ):
            figures = swacal_ray.evaluate(run / "model", data, dict(word.split("=") for word in words))
            expected = report["methods"][report["selected"]]["test"]
            assert figures.keys() >= expected.keys()
            assert [figures[k] for k in ("n", "accuracy", "nll", "ece")] == pytest.approx(
                [expected[k] for k in ("n", "accuracy", "nll", "ece")], abs=1e-5
            )
            assert figures["confusion"] == report["confusion"]
            assert "broken" not in states(figures).values()

    def test_it_says_which_promises_break_and_which_classes_are_strange(self, run, tmp_path):
        data = elsewhere(tmp_path / "new", 60, seed=1)
        make_images(data, classes=("<b>dog",), count=7, seed=2)
        for _ in range(2):
            code, said = swacal("evaluate", run, data, "--out", tmp_path / "out")
        figures = json.loads((tmp_path / "out/evaluation.json").read_text())
        assert (code, figures["n"], [(c["class"], c["count"]) for c in figures["unknown_classes"]]) == (
            0,
            180,
            [("<b>dog", 7)],
        )
        assert states(figures).items() >= {"coverage": "broken", "sensitivity for ant": "holds"}.items()
        assert "The promised coverage of at least 80% is broken here" in said
        assert "&lt;b&gt;dog (7" in (tmp_path / "out/evaluation.html").read_text()
        assert json.loads(swacal("score", tmp_path / "out/evaluation.parquet", "--json")[1])["nll"] == pytest.approx(
            figures["nll"]
        )

    def test_it_refuses_what_it_cannot_use_and_says_what_flatters(self, run, tmp_path):
        data = make_images(tmp_path / "new", count=3, seed=1)
        (tmp_path / "evaluation.html").write_text("mine")
        with pytest.raises(InputError, match="not what this command wrote"):
            swacal_ray.evaluate(run, data, out=tmp_path)
        with pytest.raises(InputError, match="would change nothing"):
            swacal_ray.evaluate(run, data, {"data.size": 16})
        with pytest.raises(InputError, match="no example of a class that the model knows"):
            swacal_ray.evaluate(run, make_images(tmp_path / "other", classes=("x", "y"), count=2))
        (data / "ant/000.png").write_bytes(b"broken")
        with pytest.raises(InputError, match=r"ant/000\.png"):
            swacal_ray.evaluate(run, data)
        assert swacal_ray.evaluate(run, data, {"data.skip_bad": True})["n"] == 8
        assert "calibrated on 480 of these" in swacal_ray.evaluate(run, run.parents[1] / "images")["notes"][0]


class TestMonitor:
    def test_the_same_kind_of_input_raises_no_alarm_and_gets_an_estimate(self, run, tmp_path):
        data = make_images(tmp_path / "new", count=100, seed=1)
        found = swacal_ray.monitor(run, data, out=data / "out")
        assert (found["n"], found["drifted"], found["unread"]) == (300, False, 0)
        flagged = swacal_ray.load(run).predict(sorted(data.glob("*/*.png")))["unknown"]
        assert found["unknown_share"] == np.mean(flagged)
        assert found["estimated_accuracy"] == pytest.approx(
            swacal_ray.evaluate(run, make_images(tmp_path / "b", count=100, seed=1))["accuracy"], abs=0.08
        )
        assert swacal_ray.monitor(run, data, out=data / "out") == found  # its own results are no inputs

    def test_another_light_and_another_mix_of_classes_are_found(self, run, tmp_path):
        code, said = swacal("monitor", run, elsewhere(tmp_path / "new", 30, seed=1), "--out", tmp_path / "out")
        found = json.loads((tmp_path / "out/monitor.json").read_text())
        assert (code, found["drifted"], found["estimated_accuracy"]) == (0, True, None)
        assert "differ from" in said
        found = swacal_ray.monitor(run, make_images(tmp_path / "mix", count=100, seed=2) / "bee")
        assert [one["now"] for one in found["class_shares"]] == pytest.approx([0, 1, 0], abs=0.12)

    def test_p_values_are_uniform_where_nothing_has_changed(self):
        generator = torch.Generator().manual_seed(0)
        draws = (torch.randn(70, 20, generator=generator).exp() * torch.arange(20) for _ in range(200))
        p_values = np.array([drift._compare_means(one[:50], one[50:])[0] for one in draws])
        assert np.mean(p_values < 0.05) <= 0.08
        assert p_values.mean() == pytest.approx(0.5, abs=0.06)

    def test_what_it_keeps_is_bounded_and_the_same_however_the_inputs_are_parted(self, run, tmp_path, monkeypatch):
        data = make_images(tmp_path / "new", count=40, seed=1)
        (data / "notes.txt").write_text("no picture")
        monkeypatch.setattr(drift, "MOST", 50)
        whole, sizes, add = swacal_ray.monitor(run, data), [], drift.Seen.add
        monkeypatch.setattr("swacal_ray.deploy.predictor.Predictor.batch_size", 7)
        monkeypatch.setattr(
            drift.Seen, "add", lambda *both: sizes.append(len(add(*both).sample.get("lot", ()))) or both[0]
        )
        parted = swacal_ray.monitor(run, data)
        assert (whole["n"], whole["unread"], max(sizes)) == (120, 1, 50)
        assert parted["tests"]["novelty"]["now"] == pytest.approx(whole["tests"]["novelty"]["now"], abs=1e-4)

    @pytest.mark.ray
    def test_ray_gives_the_same(self, run, commands):
        data = make_images(commands.folder / "new", count=200, seed=1)
        commands.run("swacal", "monitor", run, data, "--ray", "--out", "out")
        on_ray, here = json.loads((commands.folder / "out/monitor.json").read_text()), swacal_ray.monitor(run, data)
        for key in ("n", "p_value", "unknown_share", "estimated_accuracy"):
            assert on_ray[key] == pytest.approx(here[key], abs=0.01)


class TestAdapt:
    def test_few_labels_repair_the_model_and_its_promises_and_leave_the_old_run_alone(self, run, tmp_path):
        before, rest = contents(run), elsewhere(tmp_path / "rest", 100, seed=2)
        new = swacal_ray.adapt(run, elsewhere(tmp_path / "few", 50, seed=1), {"name": "b", "storage": tmp_path})
        was, now = swacal_ray.evaluate(run, rest), swacal_ray.evaluate(new, rest)
        assert now["accuracy"] > was["accuracy"] + 0.1
        assert now["nll"] < 0.6 * was["nll"]
        assert (new.report["splits"], set(new.model.decisions)) == ({"val": 75, "calib": 75}, {"answer", "set", "flag"})
        assert "broken" not in states(now).values()
        assert (swacal_ray.monitor(run, rest)["drifted"], swacal_ray.monitor(new, rest)["drifted"]) == (True, False)
        assert contents(run) == before
        assert [group["runs"] for group in pool([str(run), str(new.path)])] == [[run.name], ["b"]]

        head = swacal_ray.load(new, "new_head")
        pixels = head.preprocess(sorted(rest.glob("*/*"))[::20])
        (exported,) = onnxruntime.InferenceSession(export(head, ".onnx")).run(["probabilities"], {"pixels": pixels})
        np.testing.assert_allclose(exported, head.probabilities(pixels), atol=1e-4)
        again = swacal_ray.adapt(
            shutil.copytree(new.path / "model", tmp_path / "moved"), rest, {"name": "c", "storage": tmp_path}
        )
        assert swacal_ray.evaluate(again, tmp_path / "few")["nll"] < 0.6 * was["nll"]

    def test_with_too_few_labels_a_promise_is_withdrawn_and_a_model_that_fits_is_left(self, run, tmp_path):
        data = make_images(tmp_path / "few", count=5, seed=1)
        code, said = swacal("adapt", run, data, "name=b", f"storage={tmp_path}")
        model = swacal_ray.load(tmp_path / "b")
        assert (code, model.method, model.decisions, said.count("Withdrawn")) == (0, "unchanged", {}, 3)

    def test_it_never_writes_over_a_run_and_refuses_what_it_cannot_use(self, run, tmp_path):
        data = make_images(tmp_path / "few", count=5, seed=1)
        for settings, message in [({}, "Give the new run a name"), ({"name": run.name}, "makes a new run")]:
            with pytest.raises(InputError, match=message):
                swacal_ray.adapt(run, data, settings)
        with pytest.raises(InputError, match="at least 10"):
            swacal_ray.adapt(run, make_images(tmp_path / "fewer", count=2), {"name": "x"})
        swacal_ray.adapt(run, data, place := {"name": "x", "storage": tmp_path})
        with pytest.raises(InputError, match="other data"):
            swacal_ray.adapt(run, make_images(tmp_path / "other", count=5, seed=2), place)
        assert not (run.parent / "x").exists()

    def test_answers_that_all_happen_to_be_right_hardly_sharpen_it(self):
        logits = torch.tensor([[0.9, 0.05, 0.05]]).log().double().repeat(30, 1)
        assert 0.9 < NewTemperature().fit(Outputs(logits), torch.zeros(30).long())["temperature"] < 1
