"""The rows that a prediction is about: all of them a batch at a time, or a bounded sample."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.encoding.screening import OutcomeMode
from ...data_schema.io.columns import Columns
from ...data_schema.io.sources import Source
from ...data_schema.names import no_usable_rows
from ...data_schema.rows import EXPOSURE, Floats, Mask, Rows
from ..numerics.arrays import generator
from .block import Block


@dataclass(frozen=True, eq=False)
class Batch:
    """Usable rows, both as they were read and as the model sees them."""

    table: pa.Table
    """It may have no columns, so only the block can say how many rows there are."""
    block: Block
    """Each row has a pattern of its own."""

    @classmethod
    def join(cls, batches: "Sequence[Batch]") -> "Batch":
        table = pa.concat_tables([batch.table for batch in batches]).combine_chunks()
        return cls(table, Block.join([batch.block for batch in batches]))

    def filter(self, chosen: Mask) -> "Batch":
        if chosen.all():
            return self
        return Batch(rows_of(self.table, chosen), self.block.take(np.flatnonzero(chosen)))

    @cached_property
    def traits(self) -> Floats:
        """What tells the users apart, of shape (columns, rows). The exposure is not their own."""
        return varying(self.block.design.columns(without=EXPOSURE), len(self.block))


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
        step = encoder.model.step if self.outcome == "required" else None
        for table, rows in self.source.map(self._encoded, names, encoder.batch_rows):
            if left_out is not None:
                left_out.update(rows.left_out)
            if len(rows.choice):
                yield Batch(rows_of(table, rows.keep), Block.of(rows, step, done))
            done += len(rows.keep)

    def sample(self, wanted: Callable[[Batch], Mask] | None = None, most: int = 0) -> Drawn:
        """A uniform sample of `most` rows at most, or one batch's. It is the same in every run.

        Each row gets a random key, and the rows with the smallest keys so far are kept.
        """
        size, random = most or self.encoder.batch_rows, generator("sample")
        left_out: Counter[str] = Counter()
        held: list[Batch] = []
        keys, usable, threshold = np.zeros(0), 0, 1.0
        for batch in self.batches(left_out):
            batch = batch.filter(wanted(batch)) if wanted else batch
            fresh, usable = random.random(len(batch.block)), usable + len(batch.block)
            held.append(batch.filter(fresh < threshold))
            keys = np.concatenate([keys, fresh[fresh < threshold]])
            if len(keys) > size:
                threshold = np.partition(keys, size)[size]
                held, keys = [Batch.join(held).filter(keys < threshold)], keys[keys < threshold]
        if not held:
            raise no_usable_rows(left_out)
        return Drawn(Batch.join(held), usable, dict(left_out))

    def _encoded(self, table: pa.Table) -> tuple[pa.Table, Rows]:
        return table, self.encoder.encode(table, self.outcome)


def rows_of(table: pa.Table, chosen: Mask) -> pa.Table:
    return table if chosen.all() or not table.num_columns else Columns(table).filter(chosen).table


def varying(columns: list[Floats], n: int) -> Floats:
    """The distinct columns that are not constant, of shape (columns, n)."""
    distinct = {hash(x.tobytes()): x for x in columns if x.min() < x.max()}
    return np.array([*distinct.values()]).reshape(len(distinct), n)
