"""The last stage of a run: all that a user looks at."""

from collections.abc import Sequence

from swacal_ray.config import REPORTED
from swacal_ray.methods.spec import Candidate
from swacal_ray.reporting.verdict import verdict
from swacal_ray.run.graph import Graph
from swacal_ray.stages import format1
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import INPUTS, PAGE, REPORT
from swacal_ray.stages.stage import Stage
from swacal_ray.store import Json


class Report(Stage):
    """The driver runs it, once the workers have gone. `report.json` is its record, and marks the run as finished."""

    def __init__(self, plan: Plan, calibrations: Sequence[Stage], is_sweep: bool = False) -> None:
        super().__init__(plan, "report", calibrations)
        self.reads = (*REPORTED, "sweep") if is_sweep else REPORTED

    def values(self) -> Json:
        return {"is_sweep": "sweep" in self.reads, "columns": [split.extra for split in self.plan.held_out.values()]}

    @property
    def fingerprint(self) -> str:
        return format1.report_key(self.plan, "sweep" in self.reads) if self.is_as_in_format_1 else self.key

    def record(self) -> Json | None:
        """The stored report, if it answers these settings."""
        report = self.plan.run.report() if self.plan.run.root.has(REPORT) else {}
        return report if report.get("fingerprint") == self.fingerprint else None

    def conclude(self, graph: Graph, winner: Candidate | None = None, extra: Json | None = None) -> Json:
        """A sweep passes its winner with that one's graph, and what it adds to the report."""
        from swacal_ray.reporting import page  # Matplotlib and PyTorch are slow to import
        from swacal_ray.reporting.plots.inputs import input_sheet
        from swacal_ray.run.results import results_of

        root = self.plan.run.root
        root.remove(INPUTS)
        report = {"fingerprint": self.fingerprint} | results_of(graph, winner) | (extra or {})
        report["verdict"] = verdict(report)
        if sheet := graph.plan.settings.eval.shown_inputs and input_sheet(graph.plan):
            root.write(INPUTS, sheet)
        root.write(PAGE, page.render_page(report, sheet or None).encode())
        root.write_json(REPORT, report)
        return self.plan.run.report()
