"""From a source to blocks, in batches whose size and number respect the memory budget."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

import pyarrow as pa

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import DataError
from ...data_schema.io.sources import Source
from ...data_schema.rows import Rows
from ..model.predictors import LinearPredictor
from ..runtime import progress
from ..runtime.device import Cpu, Device, R, T
from .block import ROW_BYTES, Block
from .summary import DataSummary

_LEAST_ROWS = 16_384
_COPIES = 4  # A batch that is being worked on takes about this many times its own size.


class Piece(NamedTuple):
    """Neighbouring rows of the input."""

    block: Block | None
    """None if no row is usable."""
    summary: DataSummary

    @property
    def span(self) -> int:
        """How many rows of the input, usable or not."""
        return self.summary.rows + self.summary.left_out.total()


@dataclass(frozen=True)
class BlockReader:
    """It can be sent to another process, to read a shard there."""

    encoder: Encoder
    budget: float
    """In bytes."""

    @cached_property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.encoder.model, self.encoder.terms)

    @cached_property
    def row_bytes(self) -> int:
        """Of a row that is like no other, at most."""
        return ROW_BYTES + 8 * (1 + sum(map(len, set(map(tuple, self.encoder.terms.values())))))

    @property
    def batch_rows(self) -> int:
        affordable = self.budget / (2 * _COPIES * self.row_bytes)
        return int(min(self.encoder.batch_rows, max(affordable, _LEAST_ROWS)))

    def block(self, rows: Rows, first_row: int) -> Block | None:
        step = self.encoder.model.step
        return Block.of(rows, step, first_row).collapsed(step) if len(rows.choice) else None

    def piece(self, rows: Rows, first_row: int) -> Piece:
        block, left_out = self.block(rows, first_row), Counter(rows.left_out)
        summary = DataSummary() if block is None else DataSummary.of(block)
        return Piece(block, replace(summary, rows=len(rows.choice), left_out=left_out))

    def map(
        self, function: Callable[[Rows, int], R], source: Source, device: Device, first_row: int = 0
    ) -> Iterator[R]:
        """`function` of each batch and the place of its first row in the input, in order."""

        def run(batch: tuple[pa.Table, int]) -> tuple[R, int]:
            table, first = batch
            return function(self.encoder.encode(table), first), table.num_rows

        size, total = self.batch_rows, source.rows
        batches = zip(source.tables(self.encoder.columns(source), size), count(first_row, size))
        width = max(int(min(device.threads, self.budget / (_COPIES * size * self.row_bytes))), 1)
        try:
            for result, rows in _overlapped(run, batches, Cpu(width)):
                progress.tick(rows / total)
                yield result
        except DataError:  # Read in turn, a batch's error gains the name of the file at fault.
            deque(self.encoder.read(source, rows=size), maxlen=0)
            raise


def _overlapped(function: Callable[[T], R], items: Iterable[T], device: Device) -> Iterator[R]:
    """An item for each thread is worked on while the next are read.

    Taking turns among more threads would not do: each keeps the memory that it has freed.
    """
    remaining, width = iter(items), device.threads
    group = list(islice(remaining, width))
    while group:
        results = device.each(function, group)
        group = list(islice(remaining, width))
        yield from results
