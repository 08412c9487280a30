"""The pieces that data comes in. Each can be pickled, and read by another process on its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from ..errors import DataError
from ..names import distinct


@dataclass(frozen=True, eq=False)
class Part(ABC):
    path: Path | None
    schema: pa.Schema  # its names are distinct
    rows: int
    sheet: str = field(default="", kw_only=True)  # which of a file's tables, if one was named
    remark: str = field(default="", kw_only=True)  # why a column might not have been found
    doubts: dict[str, str] = field(default_factory=dict, kw_only=True)
    """By column, why its numbers cannot be trusted."""

    @abstractmethod
    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """Tables of about `rows` rows that hold at least these columns, of which there is one."""

    def doubts_beside(self, parts: Sequence["Part"]) -> dict[str, str]:
        """With those that only the other parts of the data raise."""
        return self.doubts

    def split(self, rows: int) -> list[Self]:
        """Parts of about `rows` rows or more."""
        return [self]


@dataclass(frozen=True, eq=False)
class MemoryPart(Part):
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> "MemoryPart":
        table = table.rename_columns(distinct(table.column_names)) if table.num_columns else table
        return cls(None, table.schema, table.num_rows, table)

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        yield self.table

    def split(self, rows: int) -> list["MemoryPart"]:
        tables = (self.table.slice(start, rows) for start in range(0, self.rows, rows))
        return [replace(self, rows=table.num_rows, table=table) for table in tables]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a copy of the rows: a slice would take the whole table's buffers along."""
        columns = [pa.concat_arrays(each.chunks) if len(each) else each for each in self.table]
        table = pa.table(columns, schema=self.schema) if columns else self.table
        return MemoryPart, (self.path, self.schema, self.rows, table)


@dataclass(frozen=True, eq=False)
class _GroupedPart(Part):
    groups: tuple[tuple[int, int], ...]  # the number and the rows of each group in the file

    def split(self, rows: int) -> list[Self]:
        split = runs([(group, group[1]) for group in self.groups], rows)
        return [replace(self, groups=tuple(run), rows=sum(n for _, n in run)) for run in split]


class ParquetPart(_GroupedPart):
    @classmethod
    def open(cls, path: Path) -> "ParquetPart":
        import pyarrow.parquet as pq

        with reading(path, "Parquet"), pq.ParquetFile(path) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            return cls(path, _renamed(file.schema_arrow), sum(sizes), tuple(enumerate(sizes)))

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        import pyarrow.parquet as pq

        with (
            reading(self.path, "Parquet"),
            pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file,
        ):
            renamed = file.schema_arrow.names != self.schema.names
            for number, _ in self.groups:
                wanted = None if renamed else list(columns)
                for batch in file.iter_batches(rows, [number], wanted):
                    table = pa.Table.from_batches([batch])
                    yield table.rename_columns(self.schema.names) if renamed else table


class ArrowPart(_GroupedPart):
    @classmethod
    def open(cls, path: Path) -> "ArrowPart":
        with reading(path, "Arrow"), pa.OSFile(str(path)) as file:
            schema = pa.ipc.open_file(file).schema
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=[0]))
            sizes = [reader.get_batch(i).num_rows for i in range(reader.num_record_batches)]
            return cls(path, _renamed(schema), sum(sizes), tuple(enumerate(sizes)))

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        places = sorted(map(self.schema.get_field_index, columns))
        with reading(self.path, "Arrow"), pa.OSFile(str(self.path)) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=places))
            for number, _ in self.groups:
                table = pa.Table.from_batches([reader.get_batch(number)])
                table.validate(full=True)
                yield table.rename_columns([self.schema.names[place] for place in places])


class ArrowStreamPart(Part):
    @classmethod
    def open(cls, path: Path) -> "ArrowStreamPart":
        with reading(path, "Arrow"), pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_stream(file)
            return cls(path, _renamed(reader.schema), sum(batch.num_rows for batch in reader))

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        with reading(self.path, "Arrow"), pa.OSFile(str(self.path)) as file:
            for batch in pa.ipc.open_stream(file):
                batch.validate(full=True)
                yield pa.Table.from_batches([batch]).rename_columns(self.schema.names)


def runs(items: Sequence[tuple[Any, int]], rows: int) -> Iterator[list[Any]]:
    """Neighbouring items, each given with its size, gathered until they reach `rows`."""
    run, total = [], 0
    for item, size in items:
        run.append(item)
        total += size
        if total >= rows:
            yield run
            run, total = [], 0
    if run:
        yield run


def _renamed(schema: pa.Schema) -> pa.Schema:
    return pa.schema(zip(distinct(schema.names), schema.types, strict=True))


@contextmanager
def reading(path: Path | None, kind: str) -> Iterator[None]:
    """Around a library's call. Each has errors of its own kinds for a file that it cannot read."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise error.__cause__ from None
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise DataError(
            f"{path}: Cannot read it as {kind}. It may be cut short or damaged ({cause})."
        ) from None
