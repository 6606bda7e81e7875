"""A study in the terminal, as a page and in MLflow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from swacal_ray.config import fingerprint, flatten
from swacal_ray.reporting.record import Point, Record
from swacal_ray.reporting.terminal import console, plus_minus, print_places, table
from swacal_ray.stages.run_folder import CONFIG, PAGE
from swacal_ray.store import Json
from swacal_ray.study.criteria import CRITERIA
from swacal_ray.study.plan import RESULTS, StudyPlan
from swacal_ray.study.summary import averages, hardest, relative

_COLUMNS = {"accuracy": "accuracy %", "confidence": "conf. %", "accuracy_q20": "surest 80%"}
_COLUMNS |= {"weighted_score": "weighted ±1"}


def print_study(rows: Sequence[Json], places: Mapping[str, str]) -> None:
    output, lines = console(), table("Data, model", *_COLUMNS.values(), "epochs")
    for kind, models in averages(rows).items():
        lines.add_section()
        for model, figures in models.items():
            cells = [plus_minus(figures[name], 100, 1) for name in _COLUMNS]
            lines.add_row(f"{kind:4}{model}", *cells, plus_minus(figures["epochs"], 1, 0))
    legend = f"Test figures of {len(rows):,} fits; ± is over seeds. `none` is the plain softmax."
    output.print("", lines, legend, sep="\n")
    print_places(places)


def render_study(name: str, rows: Sequence[Json]) -> str:
    from swacal_ray.reporting.page import render  # Matplotlib is slow to import
    from swacal_ray.reporting.plots.study import criteria

    shown = hardest(rows)
    plots = {"absolute": criteria(averages(shown)), "relative": criteria(averages(relative(shown)), is_relative=True)}
    values = {"averages": averages(rows), "criteria": CRITERIA, "shown": shown[0]}
    return render("study.html", plots, name=name, rows=rows, **values)


def study_parent(plan: StudyPlan) -> Record:
    settings = plan.settings
    params = flatten({"seed": settings.seed, "study": settings.study.model_dump()}) | plan.identity
    key = f"{plan.run.config()['run']['id']}-{fingerprint(params)}"
    return Record(key, plan.run.name, params, {"swacal.run": plan.run.root})


def study_records(plan: StudyPlan, rows: Sequence[Json]) -> tuple[Record, list[Record]]:
    """A child for each kind of data and model. The single fits are in the parent's `results.parquet`."""
    parent, tags = study_parent(plan), {"swacal.run": plan.run.root, "swacal.report": fingerprint(rows)}
    children = [
        Record(f"{parent.key}-{kind}-{model}", f"{model} on {kind}", {"kind": kind, "model": model}, tags, _points(of))
        for kind, models in averages(rows).items()
        for model, of in models.items()
    ]
    return replace(parent, tags=tags, files=lambda: plan.run.root.read_all([CONFIG, RESULTS, PAGE])), children


def _points(figures: Json) -> list[Point]:
    return [
        Point(name + suffix, 0, figure[part])
        for name, figure in figures.items()
        for part, suffix in (("mean", ""), ("sd", "_sd"))
        if figure and figure[part] is not None
    ]
