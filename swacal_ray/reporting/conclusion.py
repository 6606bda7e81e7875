"""The last stage of a run: all that a user looks at."""

import time
from collections.abc import Sequence

from swacal_ray.config import DEFAULTS, REPORTED
from swacal_ray.methods.spec import Candidate
from swacal_ray.reporting.verdict import verdict
from swacal_ray.run.graph import Graph
from swacal_ray.run.publication import Publication, is_whole
from swacal_ray.stages import format1
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import INPUTS, PRUNED, REPORT, RunFolder
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json


class Report(Stage):
    """The driver runs it, once the workers have gone. `report.json` is its record, and marks the run as finished."""

    def __init__(
        self,
        plan: Plan,
        calibrations: Sequence[Stage],
        began: float = 0,
        is_sweep: bool = False,
        searched: Sequence[Json] = (),
    ) -> None:
        """`began` is when the command did, by `time.monotonic`. `searched` is the content of a sweep's files."""
        super().__init__(plan, "report", calibrations)
        self._began, self._searched = began, {"searched": searched} if searched else {}
        self.reads = (*REPORTED, "sweep") if is_sweep else REPORTED

    def values(self) -> Json:
        columns = [split.extra for split in self.plan.held_out.values()]
        return {"is_sweep": "sweep" in self.reads, "columns": columns} | self._searched

    @property
    def fingerprint(self) -> str:
        return format1.report_key(self.plan, "sweep" in self.reads) if self.is_as_in_format_1 else self.key

    @property
    def facts(self) -> Json:
        """For `config.yaml`, which is written before the results that it describes."""
        return {"report": self.fingerprint, "swept": "sweep" in self.reads}

    def record(self) -> Json | None:
        """The stored report, if it answers these settings and all that goes with it is there."""
        run, report = self.plan.run, self.plan.run.last_report()
        if report.get("fingerprint") != self.fingerprint or not is_whole(run, report):
            return None
        if run.is_pruned and self.plan.settings.replace:
            return None
        is_described = run.is_whole(self.plan.dataset.cut) and self.facts.items() <= run.config()["run"].items()
        return report if is_described or report["format"] == 1 else None

    def conclude(
        self, run: RunFolder, graph: Graph, winner: Candidate | None = None, extra: Json | None = None
    ) -> Json:
        """`run` is what it writes through. A sweep passes its winner with that one's graph, and what it adds."""
        from swacal_ray.reporting import page  # Matplotlib and PyTorch are slow to import
        from swacal_ray.reporting.plots.inputs import input_sheet
        from swacal_ray.run.results import results_of

        shown = graph.plan.settings.eval.shown_inputs
        may_show = shown and (run.root.is_local or shown != DEFAULTS["eval.shown_inputs"])  # never uploaded unasked
        out, sheet = Publication(run), may_show and input_sheet(graph.plan)
        report: Json = {"fingerprint": self.fingerprint} | results_of(graph, winner, out) | (extra or {})
        if sheet:
            out.write(INPUTS, sheet)
        report["cost"]["seconds"] = time.monotonic() - self._began
        report |= {"verdict": verdict(report), "files": out.files}
        run.write_page(page.render_page(report))
        out.remove_former()
        run.root.write_json(REPORT, report)
        run.root.remove(PRUNED)
        return run.report()
