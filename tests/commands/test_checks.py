"""`swacal doctor` on one machine. `tests/cluster/test_doctor.py` has it on a cluster."""

import sys
from types import SimpleNamespace

import pytest

from support import TESTS, free_port, swacal, tiny
from swacal_ray.cluster import nodes
from swacal_ray.cluster.capacity import Nodes
from swacal_ray.cluster.checks import look_at_node, versions
from swacal_ray.errors import InputError


def test_a_sound_machine_passes_and_is_left_as_it_was(images, tmp_path):
    code, output = swacal("doctor", "cifar10", f"data.path={images}", f"storage={tmp_path}")
    assert (code, [line.split()[1] for line in output.splitlines()]) == (
        0,
        ["versions:", "storage:", "GPUs:", "MLflow:", "weights:", "data:"],
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("data.path=/no/where", "FAILED data: /no/where is not there"),
        ("model.checkpoint=/no/model.pt", "FAILED weights: /no/model.pt is not there"),
        ("storage=/proc/runs", "FAILED storage: storage=/proc/runs cannot be written"),
        pytest.param(
            f"tracking.uri=http://127.0.0.1:{free_port()}", "Start the server", marks=pytest.mark.slow, id="down"
        ),
    ],
)
def test_each_failure_is_named_and_fails_the_command(tmp_path, word, message):
    code, output = swacal("doctor", "cifar10", f"storage={tmp_path}", word)
    assert (code, message in output) == (1, True), output


@pytest.mark.ray
def test_missing_weights_are_named_when_offline(commands):
    output = commands.run(
        "swacal",
        "doctor",
        code=1,
        HF_HUB_OFFLINE="1",
        HF_HOME=str(commands.folder / "empty"),
        HF_HUB_CACHE=str(commands.folder / "empty"),
    )
    assert "hf download timm/vit_small_patch14_dinov2.lvd142m" in output


@pytest.mark.parametrize(("device", "is_refused"), [("auto", False), ("cpu", False), ("gpu", True)])
def test_a_gpu_that_ray_counts_and_pytorch_cannot_use_is_left_out(images, tmp_path, monkeypatch, device, is_refused):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    said = []
    monkeypatch.setattr(nodes, "look_at_nodes", lambda _, settings: list(look_at_node(settings, versions(), 1, False)))
    session = SimpleNamespace(
        alive_nodes=lambda: [Nodes(8, 1)], is_private=True, has_usable_gpus=True, emit=said.append
    )
    if is_refused:
        with pytest.raises(InputError, match="PyTorch can use 0"):
            nodes.check_before_work(session, tiny(images, tmp_path, f"cluster.device={device}"))
    else:
        nodes.check_before_work(session, tiny(images, tmp_path, f"cluster.device={device}"))
    assert (session.has_usable_gpus, len(said)) == ((False, 1) if device == "auto" else (True, 0))


@pytest.mark.ray
def test_the_checks_for_a_gpu_pass_on_a_cpu_and_need_only_pytorch(commands):
    blocked = "ray mlflow pydantic pyarrow scipy timm fsspec typer"
    program = f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked.split()})); sys.argv[1:] = ['cpu']; "
    assert "muon" in commands.run(
        sys.executable, "-c", program + f"runpy.run_path('{TESTS}/on_gpu.py', run_name='__main__')"
    )
