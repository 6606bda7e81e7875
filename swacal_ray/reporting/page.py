"""`report.html`: one page with its plots inside it, which needs no network and runs no script."""

from base64 import b64encode

import jinja2
from matplotlib.figure import Figure

from swacal_ray.reporting.notes import describe_decisions, describe_speed, describe_unknown
from swacal_ray.reporting.plots import comparison, training
from swacal_ray.reporting.plots.reliability import by_class, reliability
from swacal_ray.reporting.plots.style import encode
from swacal_ray.reporting.trials import leaders
from swacal_ray.reporting.verdict import best_averaging, signed, standing
from swacal_ray.reporting.views import rarest
from swacal_ray.stages.run_folder import INPUTS
from swacal_ray.store import Json
from swacal_ray.sweeps.space import label


def render_page(report: Json) -> str:
    values = {
        "reference": report["reference"],
        "leaders": leaders(report) if "sweep" in report else [],
        "decisions": describe_decisions(report["decisions"]),
        "unknown": describe_unknown(report["unknown"]),
        "speed": describe_speed(report["speed"]),
        "inputs": INPUTS if INPUTS in report["files"] else None,
    }
    return render("report.html", plots_of(report), report=report, **values)


def plots_of(report: Json) -> dict[str, Figure]:
    plots = {
        "reliability": before_and_after(report),
        "classes": by_class(rarest(report)),
        "risk_coverage": comparison.risk_coverage(report),
        "costs": comparison.costs(report),
    }
    if report["cost"]["train_steps"]:
        plots |= {"schedule": training.schedule(report), "curves": training.curves(report)}
    if report["reference"]:
        plots["differences"] = comparison.differences(report)
    if report["settings"]["eval.corruptions"]:
        plots["corruptions"] = comparison.corruptions(report)
    if "sweep" in report:
        plots["sweep"] = comparison.heat_map(report)
    return plots


def before_and_after(report: Json) -> Figure:
    """The plain model beside the selected one. Where those are the same, the best of averaging stands in."""
    methods, selected = report["methods"], report["selected"]
    before, calibrated, *_ = methods
    if selected == before:
        rival = (report["reference"] and best_averaging(report)) or calibrated
        names = {f"Selected: {selected}": selected, f"Rival: {rival}": rival}
    else:
        names = {f"Before: {before}": before, f"After: {selected}": selected}
    return reliability({title: methods[name]["test"] for title, name in names.items()})


def render(template: str, plots: dict[str, Figure], **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(
        percent=lambda value: "" if value is None else f"{value:.1%}",
        fixed=lambda value: "" if value is None else f"{value:.3f}",
        count="{:,}".format,
        signed=signed,
        standing=standing,
        label=label,
    )
    sources = {
        name: "data:image/svg+xml;base64," + b64encode(encode(figure, "svg")).decode() for name, figure in plots.items()
    }
    return environment.get_template(template).render(plots=sources, **values)
