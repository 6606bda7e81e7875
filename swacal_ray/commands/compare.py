"""`swacal compare`: several runs in one table. Runs that differ only in their seed are pooled."""

import json
from collections import defaultdict
from collections.abc import Sequence

from swacal_ray.errors import InputError
from swacal_ray.metrics import spread
from swacal_ray.reporting.terminal import console, plus_minus, table
from swacal_ray.stages.run_folder import CONFIG, REPORT, RunFolder
from swacal_ray.store import Folder, Json

_COLUMNS = {"accuracy": "accuracy %", "confidence": "conf. %", "nll": "NLL", "ece": "ECE %"}
_COLUMNS |= {"rmsce": "RMSCE %", "mce": "MCE %"}


def compare(runs: Sequence[str], as_json: bool) -> None:
    groups = pool(runs)
    if as_json:
        print(json.dumps(groups))
        return
    output, rows = console(), table("Test split", *_COLUMNS.values())
    for group in groups:
        if len(groups) > 1:
            rows.add_section()
        rows.add_row(f"{group['title']}", style="bold")
        for name, figures in group["methods"].items():
            rows.add_row(f"  {name}", *(_cell(metric, figures[metric]) for metric in _COLUMNS))
    output.print(rows)
    output.print("± is the standard deviation over seeds. `selected` is the method that each run chose for itself.")
    for group in groups if len(groups) > 1 else ():
        output.print(
            f"{group['title']}: {' '.join(f'{k}={v}' for k, v in group['differs'].items())}",
            soft_wrap=True,
        )


def pool(runs: Sequence[str]) -> list[Json]:
    groups: dict[str, dict[int, Json]] = defaultdict(dict)
    for folder in dict.fromkeys(map(Folder.at, runs)):
        if not folder.impatient().has(REPORT):
            raise InputError(f"{folder} is not a finished run: it has no {REPORT}.")
        report = RunFolder(folder).report()
        settings = _identity(RunFolder(folder), report)
        seed = settings.pop("seed")
        group = groups[json.dumps(settings, sort_keys=True)]
        reach = max(row.get("seeds", {}).get("n", 1) for row in report["methods"].values())  # the seeds that it holds
        if twins := [other["name"] for first, other in group.items() if abs(first - seed) < reach]:
            raise InputError(f"{twins[0]} and {folder} have the same settings and seed. Leave one out.")
        group[seed] = report
    everyone = [json.loads(key) for key in groups]
    return [_group(settings, everyone, seeds) for settings, seeds in zip(everyone, groups.values(), strict=True)]


def _identity(run: RunFolder, report: Json) -> Json:
    """All that its results depend on. The files and the code that it names count by their content."""
    if not (recorded := run.config().get("run")):
        raise InputError(f"{run.root} has lost its {CONFIG}. Put back the copy that MLflow has.")
    contents = {key: value for key, value in recorded["identity"].items() if value != report["settings"].get(key)}
    contents.pop("trunk epochs", None)  # follows from the settings
    return (
        report["settings"] | contents | report["code"] | {"data": recorded["data"], "shift": report.get("shift_data")}
    )


def _group(settings: Json, everyone: list[Json], reports: dict[int, Json]) -> Json:
    results = [r["methods"] | {"selected": r["methods"][r["selected"]]} for r in reports.values()]
    methods = {
        name: {metric: _over_seeds([result[name] for result in results], metric) for metric in _COLUMNS}
        for name in results[0]
        if all(name in result for result in results)
    }
    first = next(iter(reports.values()))["name"]
    return {
        "title": first if len(reports) == 1 else f"{first} +{len(reports) - 1} seed(s)",
        "runs": [report["name"] for report in reports.values()],
        "seeds": list(reports),
        "differs": {key: value for key, value in settings.items() if any(o.get(key) != value for o in everyone)},
        "methods": methods,
    }


def _over_seeds(runs: list[Json], metric: str) -> Json:
    """A lone run of several seeds has a spread of its own."""
    is_lone = len(runs) == 1 and "seeds" in runs[0]
    return runs[0]["seeds"]["test"][metric] if is_lone else spread([run["test"][metric] for run in runs])


def _cell(metric: str, figure: Json) -> str:
    return plus_minus(figure, 1, 3) if metric == "nll" else plus_minus(figure, 100, 1)
