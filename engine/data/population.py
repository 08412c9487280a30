"""The rows that a decision is about: all of them a batch at a time, or a bounded sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.encoding.screening import OutcomeMode
from ...data_schema.errors import DataError
from ...data_schema.io.columns import Columns
from ...data_schema.io.sources import Source
from ...data_schema.rows import Mask, Rows
from ..model.interpolation import compact
from ..numerics.autodiff import Floats, Ints
from .block import Block


@dataclass(frozen=True, eq=False)
class Batch:
    """Usable rows, both as they were read and as the model sees them."""

    table: pa.Table
    block: Block
    """Each row is a user of its own."""

    @cached_property
    def covariates(self) -> Floats:
        return covariates(self.block)


class Drawn(NamedTuple):
    batch: Batch
    usable: int
    """How many rows the batch was drawn from."""
    left_out: dict[str, int]

    @property
    def whole(self) -> bool:
        return len(self.batch.block) == self.usable


@dataclass(frozen=True)
class Population:
    source: Source
    encoder: Encoder
    outcome: OutcomeMode
    extra: tuple[str, ...] = ()
    """Columns to read besides the model's."""

    def batches(self, left_out: Counter[str] | None = None) -> Iterator[Batch]:
        """Every usable row. The others are counted in `left_out`."""
        encoder, done = self.encoder, 0
        names = [*encoder.columns(self.source, self.outcome), *self.extra]
        for table, rows in self.source.map(self._encoded, names, encoder.batch_rows):
            if left_out is not None:
                left_out.update(rows.left_out)
            if len(rows.side):
                kept = table if rows.keep.all() else rows_of(table, rows.keep)
                yield Batch(kept, self._block(rows, done + np.flatnonzero(rows.keep)))
            done += len(rows.keep)

    def sample(self, wanted: Callable[[Block], Mask] | None = None, most: float = np.inf) -> Drawn:
        """A uniform sample of one batch's size at most. It is the same in every run."""
        size, random = int(min(self.encoder.batch_rows, most)), generator("sample")
        left_out: Counter[str] = Counter()
        tables: list[pa.Table] = []
        keys, places, usable, only = np.zeros(0), np.zeros(0, np.int64), 0, None
        for batch in self.batches(left_out):
            chosen = wanted(batch.block) if wanted else np.ones(len(batch.block), bool)
            only = batch if not usable and chosen.all() else None
            usable += int(chosen.sum())
            tables.append(batch.table if chosen.all() else rows_of(batch.table, chosen))
            keys = np.concatenate([keys, random.random(int(chosen.sum()))])
            places = np.concatenate([places, batch.block.row[chosen]])
            if len(keys) > size:
                kept = keys < np.partition(keys, size)[size]
                tables = [rows_of(pa.concat_tables(tables), kept).combine_chunks()]
                keys, places, only = keys[kept], places[kept], None
        if not usable:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
            raise DataError(f"There are no usable rows{f' ({reasons})' if reasons else ''}.")
        if only is None:
            table, rows = self._encoded(pa.concat_tables(tables))
            only = Batch(table, self._block(rows, places))
        return Drawn(only, usable, dict(left_out))

    def _encoded(self, table: pa.Table) -> tuple[pa.Table, Rows]:
        return table, self.encoder.encode(table, self.outcome)

    def _block(self, rows: Rows, places: Ints) -> Block:
        step = self.encoder.model.step if self.outcome == "required" else None
        return replace(Block.of(rows, step), row=places)


def generator(purpose: str) -> np.random.Generator:
    """Fixed random numbers. A small seed could be the very one that made up the data."""
    return np.random.default_rng(list(purpose.encode()))


def rows_of(table: pa.Table, chosen: Mask) -> pa.Table:
    if not table.num_columns:
        return table.slice(0, int(chosen.sum()))
    return Columns(table).filter(chosen).table


def covariates(block: Block) -> Floats:
    """The design's distinct columns that vary, of shape (columns, users)."""
    columns = (x for matrix in block.design.values() for x in matrix)
    varying = {hash(x.tobytes()): x for x in columns if x.min() < x.max()}
    return np.array([*varying.values()]).reshape(len(varying), block.users)


def standardised(x: Floats) -> Floats:
    """Each row with a mean of 0 and, if it varies, a standard deviation of 1."""
    spread = x.std(1, keepdims=True)
    return np.asarray((x - x.mean(1, keepdims=True)) / np.where(spread > 0, spread, 1))


def spread_evenly(mass: Floats, n: int) -> Ints:
    """n rows at equal steps of the cumulative mass, so that each stands for an equal share."""
    total = np.cumsum(mass)
    return np.asarray(np.searchsorted(total, (np.arange(n) + 0.5) / n * total[-1]))


def quantiles(values: Floats, mass: Floats, levels: Floats | list[float]) -> Floats:
    order = np.argsort(values)
    total = np.cumsum(mass[order])
    return np.asarray(values[order[np.searchsorted(total, np.multiply(levels, total[-1]))]])


def quantile_groups(values: Floats, mass: Floats, most: int) -> Ints:
    """Each row's place among groups of about equal mass. Equal values stay together."""
    edges = quantiles(values, mass, np.arange(1, most) / most)
    return np.asarray(compact(np.searchsorted(edges, values), most)[1])
