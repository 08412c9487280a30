"""Progress on standard error: a bar on a terminal, and plain lines for slow stages elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.runtime import progress

_PATIENCE = 5.0  # Seconds between lines, where there is no terminal.


class _Lines(progress.Listener):
    def __init__(self) -> None:
        self.description, self.done, self.said = "", 0.0, time.monotonic()

    def stage(self, description: str) -> None:
        self.description, self.done = description, 0.0
        self.tick(0.0)

    def tick(self, share: float) -> None:
        self.done += share
        if time.monotonic() - self.said > _PATIENCE:
            self.said = time.monotonic()
            amount = f": {min(self.done, 1):.0%}" if self.done else ""
            print(self.description + amount, file=sys.stderr)


class _Bar(progress.Listener):
    def __init__(self) -> None:
        from rich import progress as rich
        from rich.console import Console

        text = rich.TextColumn("{task.description}", markup=False)
        columns = (rich.SpinnerColumn(), text, rich.BarColumn(), rich.TimeElapsedColumn())
        self.bar = rich.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        self.task = self.bar.add_task("Starting", total=None)

    def stage(self, description: str) -> None:
        self.bar.remove_task(self.task)
        self.task = self.bar.add_task(description, total=None)

    def tick(self, share: float) -> None:
        if share:
            self.bar.update(self.task, total=1.0, advance=share)


@contextmanager
def showing_progress() -> Iterator[None]:
    if sys.stderr.isatty():
        listener = _Bar()
        with listener.bar, progress.listening(listener):
            yield
    else:
        with progress.listening(_Lines()):
            yield
