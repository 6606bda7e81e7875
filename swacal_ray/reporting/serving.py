"""`model/` as an MLflow model, which `mlflow models serve` serves. Nothing in it is pickled."""

import re
import tempfile
import time
import warnings
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from swacal_ray.methods.card import CARD, read_card
from swacal_ray.metrics import SOFTMAX
from swacal_ray.reporting.record import Record
from swacal_ray.store import Folder
from swacal_ray.user_code import own_modules, source_file

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from pandas import DataFrame

_INPUT = "file"
_NEEDS = [
    "av",
    "filelock",
    "fsspec",
    "numpy",
    "pillow",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "safetensors",
    "scipy",
    "simplejpeg",
]
_NEEDS += ["tenacity", "timm", "torch", "torchvision"]


def log_model(client: "MlflowClient", experiment: str, run_id: str, record: Record) -> None:
    """Afterwards `runs:/RUN_ID/model` is this model."""
    import mlflow.pyfunc
    from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array, DataType

    assert record.model is not None
    spec, model = read_card(record.model), record.model
    references = [spec.architecture.name, *(stored.part for stored in spec.fitted)]
    # swacal-ray is not on PyPI, so the model brings its code, and likewise the user's own.
    own = {name.partition(".")[0] for r in references if ":" in r for name in own_modules(r.partition(":")[0])}
    code = [source_file(module) for module in {"swacal_ray", *own}]
    outputs = [ColSpec("string", "prediction"), ColSpec("double", "confidence")]
    outputs += [ColSpec("double", column) for column in (SOFTMAX, *spec.scorers) if spec.scorers]
    outputs += [ColSpec("double", "novelty"), ColSpec("boolean", "unknown")] * bool(spec.novelty)
    outputs += [ColSpec("boolean", "answered")] * ("answer" in spec.decisions)
    outputs += [ColSpec(Array(DataType.string), "set")] * ("set" in spec.decisions)
    outputs += [ColSpec("boolean", "flagged")] * ("flag" in spec.decisions)
    outputs += [*(ColSpec("double", f"prob_{name}") for name in spec.classes), ColSpec("string", "error", False)]
    outputs += [ColSpec("string", "model_id")]
    params = {
        key: str(value)[:6000]
        for key, value in {**record.params, "method": spec.method, "model_id": spec.model_id}.items()
    }
    # Format 1 gave a run's model this name, and the latest of that name is what `runs:/RUN_ID/model` finds.
    is_taken = client.search_logged_models([experiment], f"name = 'model' and source_run_id = '{run_id}'")
    name = "model" if is_taken else re.sub(r"[/:.%\"']", "_", record.name)
    logged = client.create_logged_model(experiment, name, run_id, params=params)
    now = int(1000 * time.time())
    client.log_batch(run_id, [Metric(name, value, now, 0, logged.model_id) for name, value in record.figures.items()])
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):  # for want of an example
        copy = Folder.at(scratch) / "model"
        for name in (*spec.files, CARD):
            copy.write(name, model.read(name))
        mlflow.pyfunc.save_model(
            f"{scratch}/saved",
            loader_module=__name__,
            data_path=copy.url,
            code_paths=[str(file.parent if file.stem == "__init__" else file) for file in code if file],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _NEEDS],
            signature=ModelSignature(Schema([ColSpec("binary", _INPUT)]), Schema(list(outputs))),
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id),
        )
        client.log_model_artifacts(logged.model_id, f"{scratch}/saved")
        client.log_artifacts(run_id, f"{scratch}/saved", "model")  # `runs:/` finds a logged model only by its name
    client.finalize_logged_model(logged.model_id, LoggedModelStatus.READY)
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])


class _Served:
    def __init__(self, folder: str) -> None:
        from swacal_ray.deploy.predictor import Predictor

        self._predictor = Predictor.load(folder)

    def predict(self, rows: "DataFrame", params: Any = None) -> "DataFrame":
        # Content only: as text, a request could name any file on the server.
        table = self._predictor.predict([bytes(content) for content in rows[_INPUT]]).drop_columns("id").to_pandas()
        return table.astype(object).where(table.notna(), None)  # JSON has no NaN


def _load_pyfunc(folder: str) -> _Served:
    return _Served(folder)
