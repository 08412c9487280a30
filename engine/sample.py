"""The rows of a fit: held in memory where they fit, and otherwise streamed on every pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol, TypeVar

import numpy as np

from ..data_schema.encoder import Encoder
from ..data_schema.errors import DataError
from ..data_schema.rows import LOWER, UPPER, Rows
from ..data_schema.sources import BATCH_ROWS, Source
from . import progress
from .blocks import Block, Scaling, fingerprints
from .device import Cpu
from .layout import Layout

R = TypeVar("R")
MEMORY = 512
"""Megabytes of encoded rows that are kept in memory by default."""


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
class Reader:
    """Turns a source or a shard into standardised blocks, in any process."""

    encoder: Encoder
    scaling: Scaling

    def prepare(self, rows: Rows) -> Block:
        step = self.encoder.model.step
        return self.scaling.apply(Block.of(rows, step).collapsed(step))

    def batches(self, source: Source) -> Iterator[Rows]:
        return (
            rows
            for rows in self.encoder.read(source, rows=self.encoder.batch_rows)
            if len(rows.side)
        )


@dataclass(frozen=True)
class Streamed:
    source: Source
    reader: Reader
    device: Cpu
    batches: int

    def map(self, task: Callable[[Block, Cpu], R]) -> Iterator[R]:
        batches = self.reader.batches(self.source)
        progress.stage("A pass over the data")
        while group := list(islice(batches, min(self.device.threads, 4))):
            yield from self.device.each(
                lambda rows: task(self.reader.prepare(rows), self.device), group
            )
            progress.tick(len(group) / self.batches)


@dataclass
class Census:
    """What one pass over the usable rows finds."""

    rows: int = 0
    count: float = 0.0
    mass: float = 0.0
    squared_mass: float = 0.0
    earliest: float = np.inf
    latest: float = 0.0
    batches: int = 0
    digest: int = 0
    """Of the outcomes, whatever their order: fits can be compared only where it is the same."""
    sides: np.ndarray = field(default_factory=lambda: np.zeros(3))
    left_out: Counter[str] = field(default_factory=Counter)
    ranges: dict[str, np.ndarray] = field(default_factory=dict)
    """For each design, its columns' least and greatest values."""

    def add(self, block: Block) -> None:
        self.count += block.count.sum()
        self.mass += block.mass.sum()
        self.squared_mass += float(
            block.count.sum() if block.weight is None else block.mass @ block.weight
        )
        self.earliest = min(self.earliest, float(block.time.min()))
        self.latest = max(self.latest, float(block.time.max()))
        self.sides += np.bincount(block.side, block.mass, 3)
        self.batches += 1
        keys = fingerprints([block.time, block.side.astype(np.int64)], len(block))
        self.digest = (self.digest + int(keys @ np.ceil(block.count).astype(np.uint64))) % 2**64
        for name, x in block.design.items():
            low, high = self.ranges.get(name, (np.inf, -np.inf))
            self.ranges[name] = np.array([np.minimum(low, x.min(1)), np.maximum(high, x.max(1))])

    @property
    def size(self) -> float:
        """Rows of equal weight that would be as informative."""
        return self.mass**2 / self.squared_mass

    def check(self, layout: Layout) -> None:
        model = layout.model
        if not self.mass:
            reasons = "; ".join(f"{count:,} where {why}" for why, count in self.left_out.items())
            raise DataError(
                f"There are no usable rows. Left out: {reasons or 'none; the data is empty'}."
            )
        for side, name in ((UPPER, "upper"), (LOWER, "lower")):
            if not self.sides[side]:
                raise DataError(
                    f"Only one choice is present: none of the {self.rows:,} usable rows has the "
                    f"{name} choice in the column {model.choice!r}. A fit needs both."
                )
        for name in layout.slices.keys() & self.ranges.keys():
            terms = layout.terms[name]
            for term, low, high in zip(terms, *self.ranges[name], strict=True):
                if low == high and term != "Intercept" and (low == 0 or "Intercept" in terms):
                    raise DataError(
                        f"The covariate {term!r} is constant: it is {low:g} in all {self.rows:,} "
                        f"usable rows. Take it out of the formula of {name}."
                    )


@dataclass(frozen=True)
class Data:
    census: Census
    scaling: Scaling
    pilot: Block
    """All the rows if they fit one block, and otherwise a random part, on which a search starts."""
    blocks: list[Block] | None
    """All the rows, if they fit in memory."""

    @property
    def whole(self) -> bool:
        return self.blocks is not None and len(self.blocks) == 1


class _Pilot:
    """Keeps a random part of a stream of blocks, halving its share whenever it is full."""

    def __init__(self) -> None:
        self.parts: list[Block] = []
        self.share = 1.0

    def _thin(self, block: Block) -> Block:
        luck = fingerprints([block.row + 1] * 2, len(block)) / 2.0**64
        return block.take(np.flatnonzero(luck < self.share))

    def add(self, block: Block) -> None:
        self.parts.append(self._thin(block))
        while sum(map(len, self.parts)) > BATCH_ROWS:
            self.share /= 2
            self.parts = [self._thin(Block.join(self.parts))]


def _merged(batches: Iterable[Rows], step: float | None, census: Census) -> Iterator[Block]:
    """Collapsed blocks of up to about BATCH_ROWS rows."""
    held: Block | None = None
    first_row = 0
    for rows in batches:
        census.rows += len(rows.side)
        census.left_out.update(rows.left_out)
        if len(rows.side):
            block = Block.of(rows, step, first_row).collapsed(step)
            census.add(block)
            if held is not None and len(held) + len(block) > BATCH_ROWS:
                yield held
                held = None
            held = block if held is None else Block.join([held, block]).collapsed(step)
        first_row += len(rows.keep)
    if held is not None:
        yield held


def gather(batches: Iterable[Rows], layout: Layout, megabytes: float) -> Data:
    """Read the rows once."""
    census, pilot, step = Census(), _Pilot(), layout.model.step
    blocks: list[Block] = []
    held = 0
    for block in _merged(batches, step, census):
        blocks.append(block)
        held += block.bytes
        if held > megabytes * 1e6 and held > block.bytes:
            while blocks:
                pilot.add(blocks.pop())
    census.check(layout)
    resident = not pilot.parts
    if len(blocks) == 1 and resident:
        scaling = Scaling.of(layout, blocks[0])
        block = scaling.apply(blocks[0])
        return Data(census, scaling, block, [block])
    for block in blocks:
        pilot.add(block)
    part = Block.join(pilot.parts).collapsed(step)
    scaling = Scaling.of(layout, part)
    for i, block in enumerate(blocks):
        blocks[i] = scaling.apply(block)
    return Data(census, scaling, scaling.apply(part), blocks if resident else None)
