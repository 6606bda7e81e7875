"""The placement groups of this job, in which Ray reserves room for workers. All of them end with the job."""

import time
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group_table, remove_placement_group

_ABANDONED_SECONDS = 15


class Groups:
    def __init__(self) -> None:
        self._empty_since: dict[str, float] = {}

    def any_waiting(self) -> bool:
        return any(group["state"] in ("PENDING", "RESCHEDULING") for group in _of_this_job().values())

    def free_abandoned(self) -> None:
        """Remove groups in which no worker runs. A lost trial leaves one, and it would block that trial's retry."""
        unused, now = ray.available_resources(), time.monotonic()
        empty = [
            key
            for key, group in _of_this_job().items()
            if unused.get(f"CPU_group_{key}") == sum(bundle.get("CPU", 0) for bundle in group["bundles"].values())
        ]
        self._empty_since = {key: self._empty_since.get(key, now) for key in empty}
        for key, since in self._empty_since.items():
            if now - since > _ABANDONED_SECONDS:
                remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(key))))


def _of_this_job() -> dict[str, dict[str, Any]]:
    job = ray.get_runtime_context().get_job_id()
    return {key: group for key, group in placement_group_table().items() if key.endswith(job)}
