"""Finds out how far a cluster can grow. Ray has no API for that, so this reads the autoscaler's own settings."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from swacal_ray.cluster.capacity import Nodes

_OPTION = "--autoscaling-config="
UNKNOWN_COUNT = 1000


def growth_limits(gcs_address: str) -> list[Nodes] | None:
    """The worker nodes that the cluster may have; none if nothing can add any. Runs on the head node.

    None under KubeRay, which keeps its limits in Kubernetes.
    """
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            files = [word.removeprefix(_OPTION) for word in words if word.startswith(_OPTION)]
            if files and f"--gcs-address={gcs_address}" in words:
                return worker_nodes(yaml.safe_load(Path(files[0]).expanduser().read_text()))
    return None if {"KUBERNETES_SERVICE_HOST", "RAY_CLUSTER_NAME"} <= os.environ.keys() else []


def worker_nodes(config: Mapping[str, Any]) -> list[Nodes]:
    """From a `cluster.yaml`. `ray up` fills in each node type's resources before the autoscaler sees it."""
    most = config.get("max_workers", UNKNOWN_COUNT)
    kinds = [
        (kind.get("resources", {}), min(kind.get("max_workers", most), most))
        for name, kind in config["available_node_types"].items()
        if name != config["head_node_type"]
    ]
    return [Nodes(resources.get("CPU", 1), resources.get("GPU", 0), count) for resources, count in kinds if count]
