import sys

import pytest

pytestmark = pytest.mark.ray


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "digits", "train.epoch=3"], "Did you mean train.epochs?"),
        (["train", "digit"], "neither a YAML file nor a shipped recipe"),
        (["train", "images"], "Say where the data is"),
        (["train", "images", "data.path=nowhere"], "nowhere cannot be listed"),
        (["train", "digits", "storage=s3://me:hunter2@bucket/runs"], "storage=s3://***@bucket/runs"),
        (["ui"], "There are no runs"),
    ],
)
def test_bad_input_exits_with_2_before_ray_starts(commands, words, message):
    output = commands.run("swacal", *words, code=2)
    assert message in output
    assert "Starting Ray" not in output


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("swacal_ray.cli", "torch ray mlflow numpy"),
        ("swacal_ray.cluster.stream", "torch"),
        ("swacal_ray.commands.train", "torch ray mlflow matplotlib"),
        ("swacal_ray.commands.sweep", "torch ray mlflow matplotlib"),
        ("swacal_ray.swa.averaging", "ray mlflow pydantic scipy"),
        ("benchmarks.loop", "ray mlflow pyarrow pydantic safetensors scipy timm"),  # for a machine with only PyTorch
    ],
)
def test_slow_libraries_are_not_imported_before_they_are_needed(commands, module, unwanted):
    loaded = commands.run(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)").split()
    assert set(unwanted.split()) & set(loaded) == set()
