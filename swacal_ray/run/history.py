"""How training went: its rates and curves, what it cost, and how fast it was."""

from swacal_ray.run.graph import Graph
from swacal_ray.stages.train import Train
from swacal_ray.store import Json

_RATE_POINTS = 100  # for each stage, besides the ends of its cycles


def history_of(graph: Graph) -> Json:
    """The curves are those of the run's own seed. Cost and speed count every seed."""
    plan, records = graph.plan, [(stage, stage.record() or {}) for stage in graph.stages if isinstance(stage, Train)]
    timed = [record["pace"] for stage, record in records if stage.follows_trunk]  # a student waits for its teacher
    seconds = sum(timing["seconds"] for timing in timed)
    speed = seconds and {
        "samples_per_second": plan.batch_size * sum(timing["steps"] for timing in timed) / seconds,
        "waiting": sum(timing["waiting"] for timing in timed) / seconds,
        "streamed": any(timing["streamed"] for timing in timed),
    }
    return {
        "cost": {"train_steps": sum(record["steps"] for _, record in records)},
        "speed": speed or None,
        "steps_per_epoch": plan.steps_per_epoch,
        "stages": {s.kind: _entry(s, record) for s, record in records if graph.is_own_training(s)},
    }


def _entry(stage: Train, record: Json) -> Json:
    schedule = stage.schedule
    corners = {step + offset for step in schedule.snapshot_steps for offset in (-1, 0)} | {schedule.stop - 1}
    spaced = range(schedule.start, schedule.stop, max(stage.steps // _RATE_POINTS, 1))
    rates = [(step, schedule.lr(step)) for step in sorted(corners.union(spaced)) if 0 <= step < schedule.stop]
    entry = {"key": stage.branch, "title": stage.title, "follows_trunk": stage.follows_trunk}
    entry |= {"snapshots": schedule.snapshot_steps, "rates": rates}
    return entry | {name: record[name] for name in ("steps", "workers", "device", "history")}
