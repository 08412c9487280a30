"""The rows of each group, from one pass over the data. Past the budget they go to files."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data_schema.errors import DataError, OutputError
from ...data_schema.io.columns import Column, is_number
from ...data_schema.io.sources import Source
from ...data_schema.names import shown
from ..runtime import progress

MAX_GROUPS = 250_000
Key = tuple[Any, ...]


class Partition:
    """Groups are numbered as they are met. Each keeps its rows in the input's order."""

    def __init__(self, by: pa.Schema, columns: list[str], folder: Path) -> None:
        self._by, self._columns, self._folder = by, columns, folder
        self._numbers: dict[Key, int] = {}
        self._held: dict[int, pa.Table] = {}
        self.digest = hashlib.sha256(repr((by.names, columns)).encode())

    def keys(self) -> pa.Table:
        """A row for each group."""
        kinds = [(f.name, pa.float32() if f.type == pa.float16() else f.type) for f in self._by]
        return pa.table(list(map(list, zip(*self._numbers, strict=True))), schema=pa.schema(kinds))

    def file(self, number: int) -> Path:
        return self._folder / f"{number}.arrows"

    def bytes(self, number: int) -> int:
        """What the group takes on disk."""
        return 0 if self._held else self.file(number).stat().st_size

    def table(self, number: int) -> pa.Table:
        if self._held:
            return self._held[number]
        with pa.OSFile(str(self.file(number))) as file:
            return pa.ipc.open_stream(file).read_all()

    def read(self, source: Source, budget: float) -> None:
        waiting: list[pa.Table] = []
        size = 0
        for table in source.tables([*self._by.names, *self._columns]):
            self._sign(table)
            waiting.append(table)
            size += table.nbytes
            if size > budget / 2:  # Sorting rows into groups copies them.
                self._spill(waiting)
                size = 0
            progress.tick(table.num_rows / source.rows)
        if waiting and self._numbers:
            self._spill(waiting)
        elif waiting:
            self._held = dict(self._split(waiting))

    def _sign(self, table: pa.Table) -> None:
        for name, values in zip(table.column_names, table.columns, strict=True):
            column = Column(name, values)
            words = column.numbers if is_number(values.type) else column.hashes()
            self.digest.update(words.tobytes())

    def _split(self, waiting: list[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
        """Each group's number and rows. `waiting` is emptied."""
        table = pa.concat_tables(waiting).combine_chunks()
        waiting.clear()
        keys = {str(i): _key_column(table[name]) for i, name in enumerate(self._by.names)}
        numbered = pa.table(keys | {"row": np.arange(table.num_rows)})
        groups = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        if max(groups.num_rows, len(self._numbers)) > MAX_GROUPS:
            raise DataError(f"There are over {MAX_GROUPS:,} groups. Group by a coarser column.")
        table = table.select(self._columns)
        values = (groups[k].to_pylist() for k in keys)
        for rows, *key in zip(groups["row_list"], *values, strict=True):
            yield self._numbers.setdefault(tuple(key), len(self._numbers)), table.take(rows.values)

    def _spill(self, waiting: list[pa.Table]) -> None:
        """An Arrow stream is a schema and then batches, so each group's file can be added to."""
        for number, table in self._split(waiting):
            with _temporary_files(), self.file(number).open("ab") as file:
                if not file.tell():
                    file.write(table.schema.serialize())
                for batch in table.to_batches(65_536):
                    file.write(batch.serialize())


def _key_column(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """NaN is missing, and -0 is 0."""
    if not pa.types.is_floating(values.type):
        return values
    values = values.cast(pa.float64())
    return pc.if_else(pc.is_nan(values), None, pc.add(values, 0.0))


@contextmanager
def _temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write temporary files: {os.strerror(error.errno or 0)}. "
            "Set TMPDIR to a folder with room for the data, or raise --memory."
        ) from None


@contextmanager
def partitioned(
    source: Source, by: Sequence[str], columns: list[str], budget: float
) -> Iterator[Partition]:
    """The groups, with these columns. Their files last as long as the context."""
    fields = [source.schema.field(name) for name in dict.fromkeys(map(source.column, by))]
    for field in fields:
        if pa.types.is_nested(field.type):
            raise DataError(f"Cannot group by {shown(field.name)}, which holds {field.type}.")
    if not source.rows:
        raise DataError("There are no usable rows: the data is empty.")
    with _temporary_files():
        temporary = tempfile.TemporaryDirectory(prefix="ddm-groups-")
    with temporary as folder:
        partition = Partition(pa.schema(fields), columns, Path(folder))
        partition.read(source, budget)
        yield partition
