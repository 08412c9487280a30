"""The rows of a fit: held in memory where they fit, and otherwise read again on every pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ...data_schema.io.sources import Source
from ...data_schema.rows import Rows
from ..runtime import progress
from ..runtime.device import Cpu
from .block import Block, Scaling
from .reader import Reader
from .summary import Census

R = TypeVar("R")


class Sample(Protocol):
    def map(self, task: Callable[[Block, Cpu], R]) -> Iterable[R]:
        """The task's result for each block, in a fixed order."""


@dataclass(frozen=True)
class Resident:
    blocks: list[Block]
    device: Cpu

    def map(self, task: Callable[[Block, Cpu], R]) -> Iterable[R]:
        return self.device.each(lambda block: task(block, self.device), self.blocks)


@dataclass(frozen=True)
class Streamed:
    source: Source
    reader: Reader
    scaling: Scaling
    device: Cpu
    first_row: int = 0
    """Where the source, if it is a shard, begins in the whole input."""

    def map(self, task: Callable[[Block, Cpu], R]) -> Iterator[R]:
        def run(rows: Rows, first_row: int) -> list[R]:
            block = self.reader.block(rows, first_row)
            return [] if block is None else [task(self.scaling.apply(block), self.device)]

        progress.stage("A pass over the data")
        for results in self.reader.map(run, self.source, self.device, self.first_row):
            yield from results


@dataclass(frozen=True)
class Data:
    """What the first pass leaves for the search."""

    census: Census
    scaling: Scaling
    pilot: Block
    """Standardised. The search starts on it."""
    whole: bool
    """Whether the pilot is all the rows, and not a random part."""
