"""Progress with time left: a live bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from swacal_ray.events import Counted, Event, Notice, Status, Stepped
from swacal_ray.redact import redact
from swacal_ray.stages.stage import Stage
from swacal_ray.stages.train import Train

_LOG_SECONDS = 15


class Display:
    """Writes to standard error, so that standard output holds only results."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None, detail="")
        self._stages: dict[str, Train] = {}
        self._done: dict[str, int] = {}
        self._coming: set[str] = set()
        self._latest: dict[str, str] = {}
        self._since: tuple[float, int] | None = None
        self._stepped = self._later = 0
        self._logged = "", 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.live.stop()

    def expect(self, stages: Iterable[Stage], and_then: int = 0) -> None:
        """The stages that are still to come. `and_then` counts the steps of those that are not yet known."""
        coming = {stage.key: stage for stage in stages if isinstance(stage, Train)}
        self._stages, self._coming, self._later = self._stages | coming, set(coming), and_then

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(text):
                self._console.print(redact(text), soft_wrap=True)
            case Status(text):
                self._show(text, "", None)
            case Counted(what, done, total):
                self._show(what, f"{done:,} of {total:,}", done / total)
            case Stepped():
                self._step(event)

    def _step(self, event: Stepped) -> None:
        stage = self._stages[event.stage]
        position = event.step - stage.schedule.start
        self._stepped += max(position - self._done.get(stage.key, position), 0)
        self._done[stage.key] = position
        if event.epoch:
            self._latest[stage.key] = f" · epoch {event.epoch['epoch']}, val accuracy {event.epoch['val_accuracy']:.1%}"
        left = sum(self._stages[key].steps - self._done.get(key, 0) for key in self._coming) + self._later
        done, total = sum(self._done.values()), max(sum(self._done.values()) + left, 1)
        detail = f"{done / total:.0%}{self._time_left(total - done)}{self._latest.get(stage.key, '')}"
        self._show(stage.title, detail, done / total)

    def _time_left(self, steps: int) -> str:
        now = time.monotonic()
        if self._since is None or self._since[1] == 0:  # the first steps are slow, so the clock starts after them
            self._since = now, self._stepped
        started, before = self._since
        if self._stepped == before:
            return ""
        return f" · {timedelta(seconds=round(steps * (now - started) / (self._stepped - before)))} left"

    def _show(self, title: str, detail: str, share: float | None) -> None:
        self._bar.update(self._task, description=title, detail=detail, total=1.0001, completed=share)
        is_news = title != self._logged[0] or time.monotonic() - self._logged[1] >= _LOG_SECONDS
        if is_news and not self._console.is_terminal:
            self._console.print(f"{title}: {detail}" if detail else title, soft_wrap=True)
            self._logged = title, time.monotonic()
