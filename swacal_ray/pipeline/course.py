"""How training went: its rates and curves, what it cost, and how fast it was."""

from swacal_ray.pipeline.plan import Plan
from swacal_ray.pipeline.stage import Stage
from swacal_ray.store.folder import Json

_RATE_POINTS = 100  # for each stage, besides the ends of its cycles


def course_of(plan: Plan) -> Json:
    """The curves are those of the run's own seed. Cost and speed count every seed."""
    records = {stage: stage.files.training() for stage in plan.stages if stage.trains}
    timed = {stage: record.pop("pace") for stage, record in records.items()}
    paces = [pace for stage, pace in timed.items() if stage.kind != "distilled"]  # a student waits for its teacher
    seconds = sum(pace["seconds"] for pace in paces)
    speed = seconds and {
        "samples_per_second": plan.batch_size * sum(pace["steps"] for pace in paces) / seconds,
        "waiting": sum(pace["waiting"] for pace in paces) / seconds,
        "streamed": any(pace["streamed"] for pace in paces),
    }
    own = {stage: record for stage, record in records.items() if stage.seed == plan.settings.seed}
    return {
        "cost": {"train_steps": sum(record["steps"] for record in records.values())},
        "speed": speed or None,
        "steps_per_epoch": plan.steps_per_epoch,
        "stages": {stage.kind: _stage_record(stage, record) for stage, record in own.items()},
    }


def _stage_record(stage: Stage, training: Json) -> Json:
    schedule = stage.schedule
    corners = {step + offset for step in schedule.snapshot_steps for offset in (-1, 0)} | {schedule.stop - 1}
    spaced = range(schedule.start, schedule.stop, max(stage.steps // _RATE_POINTS, 1))
    rates = [(step, schedule.lr(step)) for step in sorted(corners.union(spaced)) if 0 <= step < schedule.stop]
    facts = {key: value for key, value in training.items() if key != "format"}
    return {"key": stage.key, "snapshots": schedule.snapshot_steps, "rates": rates} | facts
