"""The paper's schedule as a PyTorch scheduler."""

from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from swacal_ray.swa.schedule import Schedule, decay_then_cycles


class Scheduler(LRScheduler):
    """Decays each group's rate along a cosine, and from the share `start` of the steps on cycles it. Step it after
    every optimizer step. `warmup` is a share of the steps, and `peak` and `floor` are shares of the group's own rate.

    A `schedule` takes the place of all that, and `last_epoch` is one less than the steps that were already taken.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        total_steps: int,
        start: float = 0.75,
        cycles: int = 4,
        *,
        warmup: float = 0,
        peak: float = 0.5,
        floor: float | None = None,
        schedule: Schedule | None = None,
        last_epoch: int = -1,
    ) -> None:
        self.schedule = schedule or decay_then_cycles(total_steps, start, cycles, warmup, peak, floor)
        super().__init__(optimizer, last_epoch)

    @property
    def ends_cycle(self) -> bool:
        """Whether the last step was taken at a minimum of the rate."""
        return self.last_epoch in self.schedule.snapshot_steps

    def get_lr(self) -> list[float | Tensor]:
        share = self.schedule.lr(min(self.last_epoch, self.schedule.stop - 1))
        return [base * share for base in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        """Plain numbers, which `torch.load` reads with `weights_only`."""
        return {"last_epoch": self.last_epoch, "base_lrs": list(self.base_lrs)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also sets the optimizer's rates, so the two may be restored in either order."""
        self.base_lrs, self.last_epoch = list(state_dict["base_lrs"]), state_dict["last_epoch"] - 1
        self._initial_step()
