"""The settings of Ray and MLflow."""

from typing import Annotated, Literal

from pydantic import Field

from swacal_ray.config import values
from swacal_ray.config.values import Auto, Positive, Section


class Cluster(Section):
    executor: Literal["auto", "ray", "local"] = "auto"
    """`ray`, or `local` for this process. `auto` takes Ray [where it has something to
    offer](cluster.md#without-a-cluster)."""
    address: Annotated[str | None, Auto] = None
    """The address of a running [cluster](cluster.md). Unless told, it is `RAY_ADDRESS`."""
    workers: Annotated[values.CountOrSpan | None, Auto] = None
    """A number, or [`FEWEST..MOST`](cluster.md#nodes-that-come-and-go). Unless told, there is one for each GPU that is
    up, or for each of one node if none is. On CPUs there are 2, or 1 on a machine of up to 8 cores. The number is
    lowered to leave each GPU at least 16 examples, and each CPU worker 8."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` is `gpu` if the cluster has or can get one that PyTorch can use, and else `cpu`."""
    retries: Annotated[int, Field(ge=0)] = 5
    """Restarts after a failed worker. Announced preemptions do not count."""
    wait_minutes: Positive = 20
    """How long to wait for nodes."""

    @property
    def fewest(self) -> int | None:
        return int(str(self.workers).split("..")[0]) if self.workers else None

    @property
    def most(self) -> int | None:
        return int(str(self.workers).split("..")[-1]) if self.workers else None


class Tracking(Section):
    uri: Annotated[str | None, Auto] = None
    """An MLflow server, a database or `off`. Auto is `MLFLOW_TRACKING_URI`, else `<storage>/mlflow.db`
    (`runs/mlflow.db` with S3)."""
    experiment: Annotated[str, Field(min_length=1)] = "swacal"
    """The experiment in MLflow."""
