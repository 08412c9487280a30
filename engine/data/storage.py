"""The rows of a fit: held in memory where they fit, and otherwise read again on every pass."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

from ...data_schema.io.sources import Source
from ...data_schema.rows import Rows
from ..model.predictors import Scaling
from ..model.workspace import Workspace
from ..runtime import progress
from ..runtime.device import Device, R
from .block import Block
from .reader import BlockReader

Task = Callable[[Block, Workspace], R]


class Storage(Protocol):
    def map(self, task: Task[R]) -> Iterable[R]:
        """The task's result for each block, in a fixed order."""


def scaled(block: Block, scaling: Scaling) -> Block:
    return replace(block, design=scaling.apply(block.design))


@dataclass(frozen=True)
class InMemory:
    blocks: list[Block]
    workspaces: list[Workspace]
    device: Device

    @classmethod
    def of(cls, blocks: list[Block], device: Device) -> Self:
        return cls(blocks, [Workspace(device) for _ in blocks], device)

    def map(self, task: Task[R]) -> Iterable[R]:
        pairs = zip(self.blocks, self.workspaces, strict=True)
        return self.device.each(lambda x: task(x[0], replace(x[1], device=self.device)), pairs)


@dataclass(frozen=True)
class Streamed:
    source: Source
    reader: BlockReader
    scaling: Scaling
    device: Device
    first_row: int = 0
    """Where the source, if it is a shard, begins in the whole input."""

    def map(self, task: Task[R]) -> Iterator[R]:
        def run(rows: Rows, first_row: int) -> list[R]:
            if (block := self.reader.block(rows, first_row)) is None:
                return []
            return [task(scaled(block, self.scaling), Workspace(self.device))]

        progress.stage("A pass over the data")
        for results in self.reader.map(run, self.source, self.device, self.first_row):
            yield from results
