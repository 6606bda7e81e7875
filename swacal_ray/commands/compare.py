"""`swacal compare`: which run ships the better model. Runs that differ only in their seed are also pooled."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence

from swacal_ray.deploy.pairing import stored_record
from swacal_ray.deploy.ranking import rank
from swacal_ray.errors import DamagedFileError, InputError, some
from swacal_ray.metrics import spread
from swacal_ray.redact import redact
from swacal_ray.reporting.comparison import COLUMNS, print_comparison
from swacal_ray.run.inventory import model_id_of, runs_at
from swacal_ray.stages.run_folder import CONFIG, REPORT, RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.sweeps.space import changes_at

_FIGURES = ("n", "accuracy", "confidence", "nll", "ece")


def compare(places: Sequence[str], as_json: bool) -> None:
    groups = pool(places)
    print(json.dumps(groups)) if as_json else print_comparison(groups)


def pool(places: Sequence[str]) -> list[Json]:
    """Each of the `places` is a run, a storage folder or a pattern."""
    reports, groups = _finished(places), defaultdict[tuple[str, int], dict[int, RunFolder]](dict)
    for run, report in reports.items():
        settings = _identity(run, report)
        seed, key = settings.pop("seed"), json.dumps(settings, sort_keys=True)
        reach = max(row.get("seeds", {}).get("n", 1) for row in report["methods"].values())  # the seeds that it holds
        # The same seed a second time is no evidence of spread, so it gets a group of its own.
        copy = next(n for n in range(len(reports)) if all(abs(first - seed) >= reach for first in groups[key, n]))
        groups[key, copy][seed] = run
    records = [stored_record(run, report, "test") for run, report in reports.items()]
    standings = dict(zip(reports, rank(records, [one["classes"] for one in reports.values()])[1], strict=True))
    everyone = [json.loads(key) for key, _ in groups]
    return [
        _group(settings, everyone, {seed: reports[run] for seed, run in runs.items()})
        | {"shipped": [_shipped(run, reports[run]) | {"against_best": standings[run]} for run in runs.values()]}
        for settings, runs in zip(everyone, groups.values(), strict=True)
    ]


def _finished(places: Sequence[str]) -> dict[RunFolder, Json]:
    reports: dict[RunFolder, Json] = {}
    passed = []
    for place in places:
        found = runs_at(place)
        for run in (run for run in found if run.root.has(REPORT)):
            try:
                _identity(run, report := run.report())
                reports[run] = report
            except (InputError, DamagedFileError):
                if len(found) == 1:  # it was asked for by name
                    raise
        passed += [str(run.root) for run in found if run not in reports] if found else [str(Folder.at(place))]
    if not reports:
        raise InputError(f"{some(passed)} is not a finished run, and holds none: it has no {REPORT}.")
    if passed:
        print(
            redact(f"Passed over what is not a finished, readable run: {some(passed)}."),
            file=sys.stderr,
        )
    names = [run.name for run in reports]
    return {
        run: one | {"name": run.name if names.count(run.name) == 1 else str(run.root)} for run, one in reports.items()
    }


def _identity(run: RunFolder, report: Json) -> Json:
    """All that its results depend on. The files and the code that it names count by their content."""
    if not (recorded := run.config().get("run")):
        raise InputError(f"{run.root} has lost its {CONFIG}. Put back the copy that MLflow has.")
    contents = {key: value for key, value in recorded["identity"].items() if value != report["settings"].get(key)}
    for key in ("trunk epochs", *changes_at(dict.fromkeys(report.get("sweep", {}).get("axes", ())))):
        contents.pop(key, None)  # it follows from the settings, or the winner has its own
    places = {"data": recorded["data"], "shift": report.get("shift_data")}
    return report["settings"] | contents | report["code"] | places


def _shipped(run: RunFolder, report: Json) -> Json:
    row = report["methods"][report["selected"]]
    figures = {split: row.get(split) and {name: row[split][name] for name in _FIGURES} for split in ("test", "shift")}
    own = {"run": report["name"], "selected": report["selected"], "model_id": model_id_of(run, report)}
    return own | figures | {"shift_data": report.get("shift_data")}


def _group(settings: Json, everyone: list[Json], reports: dict[int, Json]) -> Json:
    results = [r["methods"] | {"selected": r["methods"][r["selected"]]} for r in reports.values()]
    methods = {
        name: {metric: _over_seeds([result[name] for result in results], metric) for metric in COLUMNS}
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
