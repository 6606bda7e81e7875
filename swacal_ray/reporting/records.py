"""What MLflow gets: a parent for a run or a sweep, and a child for each method or trial."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from swacal_ray.config import REPORTED, differing, fingerprint, settings_of
from swacal_ray.reporting.conclusion import Report
from swacal_ray.reporting.record import Data, Point, Record
from swacal_ray.stages import format1
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import CONFIG, PAGE, REPORT, RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.sweeps.space import AXES, label, space

_NOTE = "mlflow.note.content"
_NO_CYCLES: Json = {"shape": "none", "peak_lr": 0, "floor_lr": 0, "cycle_epochs": 0, "snapshots": 0}
"""For a baseline, as MLflow's charts leave out a run that lacks a parameter."""
_CURVES = ("train_loss", "train_accuracy", "val_loss", "val_accuracy")


def run_parent(last: Report) -> Record:
    """Other branch or evaluation settings get another parent, since MLflow's parameters cannot change."""
    return _parent(last.plan, last.fingerprint, settings_of(last.plan.settings, *REPORTED))


def run_records(last: Report, report: Json) -> tuple[Record, list[Record]]:
    plan, parent = last.plan, run_parent(last)
    children = [
        _child(parent, name, {"method": name}, _metrics(method), method, name == report["selected"])
        for name, method in report["methods"].items()
    ]
    curves = [point for kind, stage in report["stages"].items() for point in _stage_points(kind, stage)]
    return _finished(parent, plan, report, curves), children


def model_record(run: RunFolder, report: Json) -> Record:
    """One run, with only the method that was selected."""
    params = report["settings"] | {"method": report["selected"], "adapted_from": report.get("adapted_from")}
    tags = {"swacal.run": run.root, "swacal.selected": report["selected"], "swacal.report": report_key(report)}
    figures = _metrics(report["methods"][report["selected"]])
    points = [Point(name, 0, value) for name, value in figures.items()]
    key, tags[_NOTE] = f"{run.config()['run']['id']}-{fingerprint(params)}", report["verdict"]
    return Record(key, run.name, params, tags, points, lambda: {REPORT: run.root.read(REPORT)}, run.model, figures)


def report_key(report: Json) -> str:
    """The same before and after the report is told of its run in MLflow."""
    return fingerprint({key: value for key, value in report.items() if key not in ("mlflow", "checksum")})


def epoch_points(kind: str, epoch: Mapping[str, float]) -> list[Point]:
    return [Point(_curve(kind, name), int(epoch["step"]), epoch[name]) for name in _CURVES]


def sweep_parent(base: Plan) -> Record:
    """One parent however the sweep grows, with only the settings that no trial can change."""
    fixed = settings_of(base.settings, *REPORTED).items()
    varied = {*AXES.values(), *base.settings.sweep.over}
    params = {key: value for key, value in fixed if key not in varied and not key.startswith("distill.")}
    key = fingerprint({key: value for key, value in params.items() if key in format1.SETTINGS} | differing(params))
    return _parent(base, f"sweep-{key}", params)


def sweep_records(base: Plan, report: Json) -> tuple[Record, list[Record]]:
    parent, sweep = sweep_parent(base), report["sweep"]
    winner = {stage["key"] for stage in report["stages"].values()}, report["selected"].partition("+")[0]
    children = trial_records(base, [*sweep["baselines"], *report["trials"]], winner)
    for lost in (*sweep["failed"], *sweep.get("stopped", ())):
        point, is_stopped = {axis: lost[axis] for axis in sweep["axes"]}, "error" not in lost
        note = f"Stopped early, after epoch {lost['stopped_after']}." if is_stopped else lost["error"]
        child = Record(f"{parent.key}-{fingerprint(point)}", label(point), point, {**parent.tags, _NOTE: note})
        points = [Point("val_nll_when_stopped", 0, lost["val_nll"])] if is_stopped else []
        children.append(replace(child, points=points, status="KILLED" if is_stopped else "FAILED"))
    return _finished(parent, base, report, []), children


def trial_records(base: Plan, rows: Iterable[Json], winner: tuple[set[str], str] | None = None) -> list[Record]:
    """`winner` holds the winner's stages and its method, once the sweep has one."""
    parent, swept, records = sweep_parent(base), space(base.settings), []
    no_cycles = _NO_CYCLES | {key: 0 for key in swept if key.startswith("swa.")}
    for row in rows:
        params = {key: row[key] for key in (*AXES, *swept, "snapshots", "method") if key in row}
        metrics = _metrics(row) | {f"scaled_{name}": value for name, value in _metrics(row["scaled"]).items()}
        selected = winner and row["branch"] in winner[0] and row["method"] == winner[1]
        name = f"{row['method']} {label({axis: row[axis] for axis in swept if axis in row})}".strip()
        child = _child(parent, name, params, metrics, row, selected)
        # A diagram takes longer than all else of a child, so only the winner has one.
        records.append(replace(child, params=no_cycles | params, files=child.files if selected else dict))
    return records


def _parent(plan: Plan, key: str, params: Json) -> Record:
    tags = {"swacal.run": plan.run.root, "swacal.data": plan.data_label}
    place = Folder.at(plan.settings.data.manifest or plan.settings.data.path or ".")
    sizes = {name: len(split) for name, split in plan.dataset.splits.items()}
    data = Data(place.url.rpartition("/")[2] or "data", plan.dataset.fingerprint, place.url, sizes)
    return Record(f"{plan.run.config()['run']['id']}-{key}", plan.run.name, params, tags, data=data)


def _finished(parent: Record, plan: Plan, report: Json, points: list[Point]) -> Record:
    tags = {"swacal.selected": report["selected"], "swacal.report": report_key(report)}
    tags |= {"swacal.model_id": report["model_id"]} if report["model_id"] else {}
    figures = _metrics(report["methods"][report["selected"]])
    steps, speed = report["cost"]["train_steps"], report["speed"] or {}
    totals = {"train_steps": steps} | {name: speed[name] for name in ("samples_per_second", "waiting") if speed}
    return replace(
        parent,
        tags={**parent.tags, **tags, _NOTE: report["verdict"]},
        points=[*points, *(Point(name, steps, float(value)) for name, value in totals.items())],
        files=partial(_run_files, plan, report),
        model=plan.run.model,
        figures={name: value for name, value in figures.items() if name not in _CURVES},  # they share the run's names
    )


def _child(parent: Record, name: str, params: Json, metrics: Json, method: Json, selected: bool | None) -> Record:
    tags = {**parent.tags} | ({} if selected is None else {"swacal.selected": str(selected).lower()})
    points = [Point(metric, 0, value) for metric, value in metrics.items()]
    files = partial(_method_files, name, method)
    return Record(f"{parent.key}-{fingerprint(params)}", name, {**parent.params, **params}, tags, points, files)


def _metrics(method: Json) -> dict[str, float]:
    """Every child has the same metric names, so that MLflow's table and charts compare them with no set-up."""
    metrics = {"val_cv_nll": method["cv_nll"]}  # first, because MLflow's comparison opens on the first
    for part in ("val", "test", "shift", "corrupted", "open"):
        metrics |= {f"{part}_{name}": value for name, value in method.get(part, {}).items() if name != "n"}
        for name, over in method.get("seeds", {}).get(part, {}).items():
            metrics |= {f"{part}_{name}_seeds_{statistic}": value for statistic, value in over.items()}
    metrics |= {name: method[name] for name in ("train_steps", "rank") if name in method}
    metrics |= {"temperature": method["temperature"] or 1.0, "forward_passes": method["forward_passes"]}
    if method["nll_difference"]:
        metrics["test_nll_difference"] = method["nll_difference"]["mean"]
    return {name: value for name, value in metrics.items() if isinstance(value, int | float)}


def _curve(kind: str, name: str) -> str:
    """The plain names follow the trunk into the averaging branch."""
    return name if kind in ("trunk", "cycles") else f"{kind}/{name}"


def _stage_points(kind: str, stage: Json) -> Iterator[Point]:
    for step, rate in stage["rates"]:
        yield Point(_curve(kind, "lr"), step + 1, rate)
    for epoch in stage["history"]:
        yield from epoch_points(kind, epoch)


def _run_files(plan: Plan, report: Json) -> dict[str, bytes]:
    from swacal_ray.reporting import page  # Matplotlib is slow to import, and a finished record needs none
    from swacal_ray.reporting.plots.style import encode

    images = {f"{name}.png": encode(figure, "png") for name, figure in page.plots_of(report).items()}
    # Not the stored page: that of format 1 has some of the user's pictures in it.
    html = page.render_page(report).encode() if report["format"] == 1 else plan.run.root.read(PAGE)
    return images | {name: plan.run.root.read(name) for name in (CONFIG, REPORT)} | {PAGE: html}


def _method_files(name: str, method: Json) -> dict[str, bytes]:
    from swacal_ray.reporting.plots.reliability import reliability
    from swacal_ray.reporting.plots.style import encode

    return {"reliability.png": encode(reliability({name: method["test"]}), "png")}
