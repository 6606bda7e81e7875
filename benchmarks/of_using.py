"""The table's rows about a finished model."""

import base64
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import onnxruntime
import psutil
import torch

import swacal_ray
from benchmarks import peers, score
from benchmarks.measuring import SWACAL, seconds
from benchmarks.workshop import PHONE, SMALL, Row, Workshop

PEER = sys.executable, "-m", "benchmarks.peers"


def predicting(shop: Workshop) -> Iterator[Row]:
    model, out = str(shop.run / "model"), ("--out", str(shop.folder / "out.csv"))
    for count in (shop.photos // 10, shop.photos):
        folder = str(shop.pictures(count, PHONE, distinct=12))
        ours, theirs = seconds(*SWACAL, "predict", model, folder, *out), seconds(*PEER, "data_loader", model, folder)
        yield Row(f"`predict`, {count:,} phone-sized JPEGs", ours, "s", "A `DataLoader` and timm", theirs, 0.5)
    loaded, files = swacal_ray.load(model), sorted(shop.pictures(300, SMALL).glob("*/*"))
    pixels = loaded.preprocess(files)
    alone = _median(
        lambda: [loaded.outputs(pixels[n : n + loaded.batch_size]) for n in range(0, 300, loaded.batch_size)], 1
    )
    ours = _median(lambda: loaded.predict(files), 1)
    yield Row("Python, 300 small JPEGs", ours, "s", "Its network alone", alone, 1 / 0.9)
    one = statistics.median(seconds(*SWACAL, "predict", model, str(files[0]), *out) for _ in range(3))
    bare = statistics.median(seconds(*PEER, "one_pass", model) for _ in range(3))
    yield Row("`predict`, one file from a cold start", one, "s", "Importing timm, and one pass", bare, 1.3)


def latency(shop: Workshop) -> Iterator[Row]:
    model, plain, inputs = (
        swacal_ray.load(shop.run),
        peers.network(str(shop.run / "model")),
        torch.zeros(1, 3, 224, 224),
    )
    content = next(shop.pictures(300, SMALL).glob("*/*")).read_bytes()
    bare, pixels = 1000 * _median(lambda: plain(inputs)), {"pixels": model.preprocess([content])}
    yield Row(
        "One image from Python", 1000 * _median(lambda: model.predict(content)), "ms", "timm's network", bare, 1.2
    )
    yield Row("`export` to ONNX", seconds(*SWACAL, "export", str(shop.run), "--out", f"{shop.folder}/m.onnx"))
    session = onnxruntime.InferenceSession(shop.folder / "m.onnx")
    yield Row(
        "One image from ONNX", 1000 * _median(lambda: session.run(None, pixels)), "ms", "timm's network", bare, 1.2
    )
    body = json.dumps({"dataframe_records": [{"file": base64.b64encode(content).decode()}]}).encode()
    with _served(shop.run) as url:
        request = urllib.request.Request(f"{url}/invocations", body, {"Content-Type": "application/json"})
        took = _median(lambda: urllib.request.urlopen(request).read()) - _median(
            lambda: urllib.request.urlopen(f"{url}/ping")
        )
    yield Row("One image from MLflow's server, less a ping", 1000 * took, "ms", "timm's network", bare, 1.2)


def commands(shop: Workshop) -> Iterator[Row]:
    run, data = str(shop.run), str(shop.pictures(200, SMALL))
    yield Row("Repeating a finished `train`", seconds(*SWACAL, *shop.training), most=3)
    predict = seconds(*SWACAL, "predict", run, data, "--out", f"{shop.folder}/out.csv")
    for command, *words in (["evaluate"], ["monitor"], ["adapt", "name=adapted"], ["certify", "decide.coverage=0.9"]):
        took = seconds(*SWACAL, command, run, data, *words)
        yield Row(f"`{command}`, 200 small JPEGs", took, "s", "`predict` on them", predict)
    copy = shutil.copytree(run, shop.folder / "copies/photos", dirs_exist_ok=True)
    for words in (["runs", f"{shop.folder}/runs"], ["compare", f"{shop.folder}/runs"], ["prune", str(copy), "--yes"]):
        yield Row(f"`{words[0]}`", seconds(*SWACAL, *words))
    yield Row("`doctor`, on one machine", seconds(*SWACAL, "doctor", *shop.training[1:4]), most=30)


def scoring(shop: Workshop) -> Iterator[Row]:
    shop.folder.mkdir(exist_ok=True)
    for rows in (10_000, 100_000):
        file = str(score.write(str(shop.folder), rows, 0))
        ours, theirs = seconds(*SWACAL, "score", file), seconds(*PEER, "bootstrap", file)
        yield Row(f"`score`, {rows:,} rows", ours, "s", "torchmetrics' ECE, 400 times", theirs, 0.5)


def _median(work: Callable[[], object], times: int = 20) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=times))


@contextmanager
def _served(run: Path) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    logged, url = json.loads((run / "report.json").read_text())["mlflow"], f"http://127.0.0.1:{port}"
    variables = {"MLFLOW_TRACKING_URI": logged["uri"], "MLFLOW_DISABLE_TELEMETRY": "true"}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = (
        "mlflow",
        "models",
        "serve",
        "-m",
        f"runs:/{logged['run_id']}/model",
        "-p",
        str(port),
        "--env-manager",
        "local",
    )
    server = psutil.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"{url}/ping"):
                break
            time.sleep(0.5)
        yield url
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()
