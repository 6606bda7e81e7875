"""What MLflow gets from a run: a parent with settings and curves, and a child for each method."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from swacal_ray.config.stages import settings_of
from swacal_ray.pipeline.plan import Plan
from swacal_ray.reporting.tracking import Point, Record
from swacal_ray.store.folder import Json
from swacal_ray.store.run import CONFIG, PAGE, REPORT

_CURVES = ("train_loss", "train_accuracy", "val_loss", "val_accuracy")


def parent_record(plan: Plan) -> Record:
    """Other branch or evaluation settings get another parent, since MLflow's parameters cannot change."""
    params = settings_of(plan.settings, "data", "trunk", "branch", "evaluation")
    key = f"{plan.run.config()['run']['id']}-{plan.fingerprint}"
    return Record(key, plan.run.name, params, {"swacal.run": plan.run.root, "swacal.data": plan.identity["data"]})


def epoch_points(kind: str, epoch: Mapping[str, float]) -> list[Point]:
    return [Point(_curve(kind, name), int(epoch["step"]), epoch[name]) for name in _CURVES]


def finished_records(plan: Plan, report: Json) -> tuple[Record, list[Record]]:
    parent = parent_record(plan)
    children = [
        method_record(parent, name, name, method, {"method": name}, selected=name == report["selected"])
        for name, method in report["methods"].items()
    ]
    tags = {**parent.tags, "swacal.selected": report["selected"], "mlflow.note.content": report["verdict"]}
    points = [point for kind, stage in report["stages"].items() for point in _stage_points(kind, stage)]
    points.append(Point("train_steps", 0, report["cost"]["train_steps"]))
    return replace(parent, tags=tags, points=points, files=partial(_run_files, plan, report)), children


def method_record(parent: Record, key: str, name: str, method: Json, params: Json, selected: bool) -> Record:
    """Every child has the same metric names, so that MLflow's table and charts compare them with no set-up."""
    figures = {f"{split}_{metric}": value for split in ("val", "test") for metric, value in method[split].items()}
    figures |= {"val_cv_nll": method["cv_nll"], "temperature": method["temperature"] or 1.0}
    figures |= {"forward_passes": method["forward_passes"]}
    if method["nll_difference"]:
        figures["test_nll_difference"] = method["nll_difference"]["mean"]
    points = [Point(metric, 0, value) for metric, value in figures.items() if isinstance(value, int | float)]
    tags = {**parent.tags, "swacal.selected": str(selected).lower()}
    files = partial(_method_files, name, method)
    return Record(f"{parent.key}-{key}", name, {**parent.params, **params}, tags, points, files)


def _curve(kind: str, name: str) -> str:
    """The plain names follow the trunk into the averaging branch."""
    return f"sgd/{name}" if kind == "sgd" else name


def _stage_points(kind: str, stage: Json) -> Iterator[Point]:
    for step, rate in stage["rates"]:
        yield Point(_curve(kind, "lr"), step + 1, rate)
    for epoch in stage["history"]:
        yield from epoch_points(kind, epoch)


def _run_files(plan: Plan, report: Json) -> dict[str, bytes]:
    from swacal_ray.reporting import page, plots  # Matplotlib is slow to import, and a finished record needs none

    figures = {"reliability.png": page.before_and_after(report), "schedule.png": plots.schedule(report)}
    images = {name: plots.encode(figure, "png") for name, figure in figures.items()}
    return images | {name: plan.run.root.read(name) for name in (CONFIG, REPORT, PAGE)}


def _method_files(name: str, method: Json) -> dict[str, bytes]:
    from swacal_ray.reporting import plots

    return {"reliability.png": plots.encode(plots.reliability({name: method["test"]}), "png")}
