"""Training never replaces a sweep's results unasked. It gets a run beside it, and takes over what it trained."""

from dataclasses import replace

from swacal_ray.errors import InputError
from swacal_ray.run.graph import Graph
from swacal_ray.stages.plan import Plan
from swacal_ray.stages.run_folder import RunFolder
from swacal_ray.stages.train import Train
from swacal_ray.store import Folder
from swacal_ray.store.seal import is_broken


def away_from_sweep(plan: Plan) -> Plan:
    """The plan itself, unless its run holds a sweep's results and has an automatic name."""
    if plan.settings.name or not _would_replace_sweep(plan):
        check_replaces_no_sweep(plan)
        return plan
    run = RunFolder(Folder(f"{plan.run.root}-train"))
    run.check_identity(plan.identity, plan.data_label)
    return replace(plan, run=run)


def check_replaces_no_sweep(plan: Plan) -> None:
    if _would_replace_sweep(plan):
        raise InputError(
            f"{plan.run.root} holds a sweep's report and its winner, which training would replace. Choose another "
            "name, or add replace=true."
        )


def take_over(sweep: Plan, graph: Graph) -> None:
    """Copy the stages that `graph` has still to train, where the sweep has them whole."""
    source, target = sweep.run.root, graph.plan.run.root
    for ours, theirs in zip(graph.stages, Graph(sweep).stages, strict=True):
        if isinstance(ours, Train) and theirs.is_done() and not ours.is_done():
            for path in (*theirs.outputs({}), f"{theirs.path}/{theirs.record_file}"):
                if is_broken(data := source.read(path)):
                    break
                target.write(path, data)


def _would_replace_sweep(plan: Plan) -> bool:
    return not plan.settings.replace and plan.run.holds_sweep()
