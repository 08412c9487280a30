"""Data as one stream of Arrow tables, whatever it is stored in and however it is split."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..names import find_column, fold, matches, shown
from ..rows import Mask
from .columns import Columns, is_number, is_text, value_type
from .dates import difference
from .files import open_files, stem
from .frames import as_table
from .parts import MemoryPart, Part, runs

BATCH_ROWS = 262_144

FILE = "file"
"""The column that holds each file's name, unless the data has one of its own."""
_SAMPLED_SHARDS = 8
"""A sample of larger data comes from this many stretches of it, so that the rest is not read."""

T = TypeVar("T")
Names = Sequence[str] | None
"""Of some columns, or None for all that are stored."""


@dataclass(frozen=True, eq=False)
class _Member:
    part: Part
    partitions: dict[str, str | None]  # the columns that its own name and its folders' give it


_Piece = tuple[Path | None, pa.Table]


@dataclass(frozen=True, eq=False)
class Source:
    """Rows that can be read many times, in the same order and with one schema."""

    members: tuple[_Member, ...]
    schema: pa.Schema
    made: tuple[str, ...] = ()
    """The columns that are not stored, and are there only for a model that names them."""
    difference: tuple[str, str, str] | None = None
    """One such column, and the two that it is the difference of."""

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def stored_names(self) -> list[str]:
        return [name for name in self.names if name not in self.made]

    @property
    def sound_names(self) -> list[str]:
        """The columns that every file has, and that can be read without a doubt."""
        doubted = {fold(name) for each in self.members for name in each.part.doubts}
        held = [
            {*map(fold, [*m.part.schema.names, *m.partitions])} for m in self.members if m.part.rows
        ]
        sound = set.intersection(*held) - doubted if held else set()
        return [name for name in self.stored_names if fold(name) in sound]

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(each.part.path for each in self.members if each.part.path))

    @property
    def rows(self) -> int:
        return sum(each.part.rows for each in self.members)

    def column(self, name: str, hint: str = "") -> str:
        """The real name of a column that may have been typed in another case, or padded."""
        try:
            return find_column(name, self.names)
        except DataError as error:
            remark = next((each.part.remark for each in self.members if each.part.remark), "")
            with self.named():
                raise DataError(" ".join(filter(None, [str(error), remark or hint]))) from None

    def type(self, name: str) -> pa.DataType:
        return self.schema.field(self.column(name)).type

    def storing(self, names: Sequence[str]) -> "Source":
        """As if these columns were stored."""
        return replace(self, made=tuple(name for name in self.made if name not in names))

    def with_difference(self, name: str, later: str, earlier: str) -> "Source":
        ends = self.column(later), self.column(earlier)
        numeric = all(is_number(self.type(end)) for end in ends)
        schema = self.schema.append(pa.field(name, pa.float64() if numeric else pa.duration("ns")))
        return Source(self.members, schema, (*self.made, name), (name, *ends))

    def parts_of(self, name: str) -> list[str]:
        """The columns that this one is read from."""
        return list(
            self.difference[1:] if self.difference and self.difference[0] == name else [name]
        )

    def shards(self, rows: int = BATCH_ROWS) -> list["Source"]:
        """Smaller sources of about `rows` rows or more, for other processes to read."""
        members = (replace(m, part=part) for m in self.members for part in m.part.split(rows))
        sized = [(member, member.part.rows) for member in members if member.part.rows]
        return [replace(self, members=tuple(run)) for run in runs(sized, rows)]

    def tables(self, columns: Names = None, rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        """All rows in order, exactly `rows` to a table but for the last."""
        return map(_joined, self._batches(columns, rows))

    def map(
        self, function: Callable[[pa.Table], T], columns: Names = None, rows: int = BATCH_ROWS
    ) -> Iterator[T]:
        """`function` of each of `tables`. Its DataError gains the name of the file at fault."""
        for pieces in self._batches(columns, rows):
            try:
                result = function(_joined(pieces))
            except DataError as error:
                raise self._located(error, function, pieces) from None
            yield result

    def sample(
        self, columns: Sequence[str], most: int, wanted: Callable[[pa.Table], Mask] | None = None
    ) -> tuple[pa.Table, float]:
        """All `wanted` rows or about `most` of them, and how many rows each one stands for.

        It is the same in every run. Each row gets a random key, and those with small keys are kept.
        """
        part = self if wanted else self._spread_shards()
        share, random = min(most / max(part.rows, 1), 1.0), np.random.default_rng(list(b"sample"))
        share, held, keys = 1.0 if wanted else share, list[pa.Table](), np.zeros(0)
        for table in part.tables(columns):
            table = Columns(table).filter(wanted(table)).table if wanted else table
            fresh = random.random(table.num_rows)
            held.append(Columns(table).filter(fresh < share).table)
            keys = np.append(keys, fresh[fresh < share])
            if wanted and len(keys) > most:
                share = np.partition(keys, most)[most]
                held = [Columns(pa.concat_tables(held)).filter(keys < share).table]
                keys = keys[keys < share]
        schema = pa.schema([self.schema.field(self.column(name)) for name in columns])
        table = pa.concat_tables(held) if held else schema.empty_table()
        return table, max(self.rows, 1) / max(part.rows, 1) / share

    def _spread_shards(self) -> "Source":
        if self.rows <= _SAMPLED_SHARDS * BATCH_ROWS:
            return self
        shards = self.shards()
        places = np.unique(np.linspace(0, len(shards) - 1, _SAMPLED_SHARDS).round().astype(int))
        return replace(self, members=tuple(each for i in places for each in shards[i].members))

    def _located(
        self, error: DataError, function: Callable[[pa.Table], object], pieces: list[_Piece]
    ) -> DataError:
        """The error again, from the first of a batch's files that gives one on its own."""
        paths = list(dict.fromkeys(path for path, _ in pieces))
        for path in paths if len(paths) > 1 else ():
            own = [piece for piece in pieces if piece[0] == path]
            try:
                function(_joined(own))
            except DataError as narrower:
                error, paths, pieces = narrower, [path], own
                break
        read = sum(table.num_rows for _, table in pieces)
        total = sum(each.part.rows for each in self.members if each.part.path in paths)
        partial = read < total and re.search(r"\d rows?\b", str(error))
        scope = f" (Counted in a batch of {read:,} of the {total:,} rows.)" if partial else ""
        return DataError(f"{_prefix(paths)}{error}{scope}")

    @contextmanager
    def named(self) -> Iterator[None]:
        """Put this source's files in front of a DataError."""
        with _named(self.paths):
            yield

    def _batches(self, columns: Sequence[str] | None, rows: int) -> Iterator[list[_Piece]]:
        wanted = self.stored_names if columns is None else map(self.column, columns)
        names = list(dict.fromkeys(wanted))
        pieces: list[_Piece] = []
        room = rows
        for member in self.members:
            for table in self._tables_of(member, names, rows, strict=columns is not None):
                start = 0
                while size := min(room, table.num_rows - start):
                    pieces.append((member.part.path, table.slice(start, size)))
                    start, room = start + size, room - size
                    if not room:
                        yield pieces
                        pieces, room = [], rows
        if pieces:
            yield pieces

    def _tables_of(
        self, member: _Member, names: list[str], rows: int, strict: bool
    ) -> Iterator[pa.Table]:
        stored = list(dict.fromkeys(each for name in names for each in self.parts_of(name)))
        for table in _read(member, pa.schema(map(self.schema.field, stored)), rows, strict):
            for name in set(names).difference(stored):
                later, earlier = (Columns(table)[each] for each in self.parts_of(name))
                with _named([member.part.path]):
                    table = table.append_column(name, difference(later, earlier, self.type(name)))
            yield table if stored == names else table.select(names)


def open_source(data: Any) -> Source:
    """A path, folder or pattern, a table in memory, or a list of those."""
    if isinstance(data, Source):
        return data
    items = list(data) if isinstance(data, list | tuple) else [data]
    if not items or any(isinstance(item, dict) for item in items[1:]):
        raise DataError("A list of data holds one or more paths or tables.")
    members = [member for item in items for member in _members(item)]
    _refuse_repeats(parts := [member.part for member in members])
    members = [
        replace(x, part=replace(x.part, doubts=x.part.doubts_beside(parts))) for x in members
    ]
    schema = _common_schema(members)
    if matches(FILE, schema.names) or not all(member.part.path for member in members):
        return Source(tuple(members), schema)
    return Source(_with_file_names(members), schema.append(pa.field(FILE, pa.string())), (FILE,))


def _with_file_names(members: list[_Member]) -> tuple[_Member, ...]:
    """Without their endings, and with as many of their folders as tell them apart."""
    parts = [member.part for member in members]
    paths = [(stem(x.path.absolute()) / x.sheet).parts for x in parts if x.path]
    depth = next(n for n in count(1) if len({x[-n:] for x in paths}) == len(set(paths)))
    named = zip(members, ("/".join(path[-depth:]) for path in paths), strict=True)
    return tuple(replace(x, partitions=x.partitions | {FILE: name}) for x, name in named)


def _members(item: Any) -> list[_Member]:
    if isinstance(item, str | os.PathLike):
        return [_Member(*found) for found in open_files(item)]
    return [_Member(MemoryPart.of(as_table(item)), {})]


def _refuse_repeats(parts: list[Part]) -> None:
    seen: set[tuple[Path, str]] = set()
    for path, sheet in ((part.path, part.sheet) for part in parts if part.path):
        if (real := (path.resolve(), sheet)) in seen:
            raise DataError(f"{path} is named twice, so its rows would count twice.")
        seen.add(real)


def _common_schema(members: list[_Member]) -> pa.Schema:
    """Columns match by name in any letter case, and take a type that holds every file's values."""
    types: dict[str, dict[pa.DataType, Path | None]] = {}
    spelling: dict[str, str] = {}
    for member in members:
        own = dict.fromkeys(member.part.schema.names)
        for field in member.part.schema:
            known = spelling.setdefault(fold(field.name), field.name)
            name = field.name if field.name in types or known in own else known
            types.setdefault(name, {}).setdefault(field.type, member.part.path)
        for key, value in member.partitions.items():
            if not matches(key, list(own)):
                types.setdefault(key, {}).setdefault(_partition_type(value), member.part.path)
    return pa.schema([(name, _common_type(name, kinds)) for name, kinds in types.items()])


def _partition_type(value: str | None) -> pa.DataType:
    if value is None:
        return pa.null()
    whole = value.isascii() and value.removeprefix("-").isdigit() and len(value) < 19
    return pa.int64() if whole and str(int(value)) == value else pa.string()


def _common_type(name: str, found: dict[pa.DataType, Path | None]) -> pa.DataType:
    kinds = {_plain(kind): path for kind, path in found.items() if kind != pa.null()}
    if len(kinds) <= 1:
        return next(iter(kinds), pa.null())
    plain = [kind for kind in kinds if is_number(kind) and not pa.types.is_duration(kind)]
    if len(plain) == len(kinds):
        whole = all(pa.types.is_integer(kind) or pa.types.is_boolean(kind) for kind in kinds)
        return pa.int64() if whole else pa.float64()
    if any(map(is_text, kinds)) and not any(map(pa.types.is_duration, kinds)):
        return pa.large_string()
    try:
        schemas = [pa.schema([(name, kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        places = " and ".join(f"{kind} in {path or 'a table'}" for kind, path in kinds.items())
        raise DataError(f"Column {shown(name)} holds {places}. Give it one type.") from None


def _plain(kind: pa.DataType) -> pa.DataType:
    """A type that all of Arrow's functions take, and that does not vary between batches."""
    kind = value_type(kind)
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return plain.get(kind, kind)


def _read(member: _Member, schema: pa.Schema, rows: int, strict: bool) -> Iterator[pa.Table]:
    """A member's rows in the source's schema. If not strict, a column that it lacks is null."""
    part, names = member.part, member.part.schema.names
    own = {name: found[0] for name in schema.names if (found := matches(name, names))}
    for name in schema.names if strict and part.rows else ():
        if name not in own and name not in member.partitions:
            with _named([part.path]):
                raise DataError(f"There is no column {shown(name)}, which other files have.")
    if not part.rows:
        return
    stored = list(dict.fromkeys(own.values()))
    if doubt := next((part.doubts[x] for x in stored if x in part.doubts), ""):
        raise DataError(f"{part.path}: {doubt}")
    for table in part.read(stored, rows) if stored else _columnless(part.rows, rows):
        with _named([part.path]):
            columns = [
                _cast(table.column(own[field.name]), field)
                if field.name in own
                else _cast(pa.repeat(member.partitions.get(field.name), table.num_rows), field)
                for field in schema
            ]
        yield pa.Table.from_arrays(columns, schema=schema) if columns else table


def _columnless(total: int, rows: int) -> Iterator[pa.Table]:
    for start in range(0, total, rows):
        yield pa.Table.from_arrays([pa.nulls(min(rows, total - start))], ["row"]).select([])


def _cast(column: Any, field: pa.Field) -> Any:
    if column.type == field.type:
        return column
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(column.type.index_type, _plain(column.type)))
        if column.type == pa.float32():
            column = column.cast(pa.string())  # so that its 0.1 is the other files' 0.1
        return column.cast(field.type, safe=not pa.types.is_floating(field.type))
    except pa.ArrowException as error:
        raise DataError(f"Column {shown(field.name)} cannot be {field.type}: {error}") from None


def _joined(pieces: list[_Piece]) -> pa.Table:
    tables = [table for _, table in pieces]
    if tables[0].num_columns:
        return pa.concat_tables(tables)
    rows = sum(table.num_rows for table in tables)
    return next(_columnless(rows, rows))


@contextmanager
def _named(paths: Sequence[Path | None]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{_prefix(paths)}{error}") from None


def _prefix(paths: Sequence[Path | None]) -> str:
    others = f" (and {len(paths) - 1:,} more)" if len(paths) > 1 else ""
    return f"{paths[0]}{others}: " if paths and paths[0] else ""
