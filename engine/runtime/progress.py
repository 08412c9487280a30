"""How long work reports on itself. No progress is shown unless a listener is installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Listener:
    """Ignores everything. The command line has one that draws."""

    def stage(self, description: str) -> None:
        """A new piece of work begins."""

    def tick(self, share: float) -> None:
        """This much more of the current stage is done."""


_SILENT = Listener()
_current: ContextVar[Listener] = ContextVar("listener", default=_SILENT)
_share: ContextVar[float] = ContextVar("share", default=1.0)


@contextmanager
def listening(listener: Listener = _SILENT) -> Iterator[None]:
    token = _current.set(listener)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def part(share: float) -> Iterator[None]:
    """Work inside ticks up to 1, which is this share of the work around it."""
    token = _share.set(_share.get() * share)
    try:
        yield
    finally:
        _share.reset(token)


def stage(description: str) -> None:
    _current.get().stage(description)


def tick(share: float) -> None:
    _current.get().tick(share * _share.get())
