"""What a study consists of. Each data set's fits are stored as they end, so a study resumes, and can grow."""

import itertools
from dataclasses import dataclass

import pyarrow as pa

from swacal_ray.config import Flat, Settings, fingerprint
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.store import Folder, Json
from swacal_ray.study.problems import Problem

RESULTS = "results.parquet"


@dataclass(frozen=True)
class StudyPlan:
    settings: Settings

    data_label = "the study's own"

    @property
    def identity(self) -> Flat:
        return {"data": self.data_label, "confidence.loss": self.settings.confidence.loss}

    @property
    def run(self) -> RunFolder:
        name = self.settings.name or f"study-{fingerprint(self.identity)[:8]}"
        return RunFolder(Folder.at(self.settings.storage) / name)

    @property
    def fits(self) -> Folder:
        return self.run.root / "fits"

    @property
    def problems(self) -> list[Problem]:
        study, first = self.settings.study, self.settings.seed
        grid = itertools.product(study.kinds, study.functions, sorted(study.degrees), range(first, first + study.seeds))
        return [Problem(*point) for point in grid]

    def record(self, run: RunFolder, facts: Json) -> None:
        run.record(self.settings, {"data": self.data_label, "identity": self.identity} | facts)

    def missing(self) -> list[Problem]:
        """The slowest first, so that no CPU is left with one at the end."""
        stored = set(self.fits.names())
        return sorted((p for p in self.problems if _file(p) not in stored), key=lambda problem: -problem.degree)

    def store(self, problem: Problem, rows: list[Json]) -> None:
        self.fits.write_json(_file(problem), {"rows": rows})

    def conclude(self, run: RunFolder) -> list[Json]:
        """Write `results.parquet`, and return its rows."""
        rows = [row for problem in self.problems for row in self.fits.read_json(_file(problem))["rows"]]
        run.root.write_table(RESULTS, pa.Table.from_pylist(rows))
        return rows


def fit_problem(problem: Problem, loss: str) -> list[Json]:
    from swacal_ray.study.fits import fit_all  # the driver has no use for PyTorch

    return fit_all(problem, loss)


def _file(problem: Problem) -> str:
    return f"{problem.name}.json"
