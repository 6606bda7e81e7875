"""The placement groups in which Ray reserves room for one session's workers. Their names start with the session's."""

import time
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayActorError
from ray.util.placement_group import PlacementGroup, placement_group_table, remove_placement_group

_ABANDONED_SECONDS = 15


class Groups:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._empty_since: dict[str, float] = {}

    def any_waiting(self) -> bool:
        return any(group["state"] in ("PENDING", "RESCHEDULING") for group in self._table().values())

    def are_any(self) -> bool:
        return bool(self._table())

    def free_abandoned(self) -> None:
        """Remove groups in which no worker runs. A lost trial leaves one, and it would block that trial's retry."""
        unused, now = ray.available_resources(), time.monotonic()
        empty = [
            key
            for key, group in self._table().items()
            if unused.get(f"CPU_group_{key}") == sum(bundle.get("CPU", 0) for bundle in group["bundles"].values())
        ]
        self._empty_since = {key: self._empty_since.get(key, now) for key in empty}
        self.free([key for key, since in self._empty_since.items() if now - since > _ABANDONED_SECONDS])

    def free(self, keys: list[str] | None = None) -> None:
        """Those, or all. That ends any worker in them."""
        for key in self._table() if keys is None else keys:
            remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(key))))

    def close(self) -> None:
        """First end the controllers, as one that outlives its trial for a moment would reserve room again."""
        for name in (name for name in ray.util.list_named_actors() if name.startswith(self._prefix)):
            with suppress(ValueError, RayActorError):  # it has gone
                ray.kill(controller := ray.get_actor(name))
                for _ in range(50):
                    ray.get(controller.__ray_ready__.remote())
                    time.sleep(0.1)
        self.free()

    def _table(self) -> dict[str, dict[str, Any]]:
        groups = placement_group_table().items()
        return {key: one for key, one in groups if one["name"].startswith(self._prefix) and one["state"] != "REMOVED"}
