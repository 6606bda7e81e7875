"""Predicts for many files with Ray Data: a task on each GPU, or else on each CPU."""

import os
from functools import partial

import pyarrow as pa
import ray.data
import torch

from swacal_ray.cluster.connect import silence_data
from swacal_ray.cluster.session import Session
from swacal_ray.deploy.predictor import Predictor
from swacal_ray.pipeline.events import Counted, Emit
from swacal_ray.store.folder import Folder

_FILES_PER_TASK = 512


def predict_many(session: Session, predictor: Predictor, inputs: dict[str, str], emit: Emit) -> pa.Table:
    silence_data()
    files = pa.table({"id": list(inputs), "source": list(map(os.fsencode, inputs.values()))})
    parts = [
        files.take(list(range(len(files))[i : i + _FILES_PER_TASK])) for i in range(0, len(files), _FILES_PER_TASK)
    ]
    nodes, pinned = session.possible_nodes(), session.only_here(Folder.at(next(iter(inputs.values()))))
    gpus = 0 if pinned else sum(kind.gpus * kind.count for kind in nodes)
    most = (os.cpu_count() or 1) if pinned else gpus or sum(kind.cpus * kind.count for kind in nodes)
    post = session.post

    def run() -> pa.Table:
        results = ray.data.from_blocks(parts).map_batches(
            partial(_predict, predictor, bool(gpus)),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=max(most, 1)),
            max_calls=0,  # else Ray starts a new process for every task that uses a GPU
            **({"num_cpus": 1, "num_gpus": min(gpus, 1)} | pinned),
        )
        tables: list[pa.Table] = []
        for table in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            tables.append(table)
            post(Counted("Predicting", sum(map(len, tables)), len(inputs)))
        return pa.concat_tables(tables).sort_by("id")

    return session.watch(run, "a CPU or GPU to predict on", emit)


def _predict(predictor: Predictor, gpu: bool, files: pa.Table) -> pa.Table:
    torch.set_num_threads(1)
    predictor.module.to("cuda" if gpu else "cpu")
    return predictor.predict(list(map(os.fsdecode, files["source"].to_pylist())), files["id"].to_pylist())
