"""Writing results: checked before the work, whole or not at all, and never over an input."""

import itertools
import json
import math
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import OutputError
from .columns import value_type

PathLike = str | os.PathLike[str]
Record = dict[str, Any]
"""Figures by name, as JSON holds them."""

# What a spreadsheet would run: a leading = + - @, tab or return, unless the whole is a number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def check_output(path: PathLike, inputs: Iterable[PathLike], kinds: Sequence[str] = ()) -> Path:
    """Refuse, before any work is done, an output that could not or must not be written."""
    path = Path(os.path.expanduser(path))
    with _writing(path):
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Name a file to write.")
        if kinds:
            _check_suffix(path, kinds)
        if path.exists():
            _check_replaceable(path, inputs)
        elif not path.parent.is_dir():
            raise OutputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        probe = _temporary(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    return path


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces `path` if the block succeeds, and is removed if not."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    temporary = _temporary(target)
    try:
        with _writing(path):
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                _check_replaceable(target, inputs=())
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def json_number(x: Any) -> float | None:
    return float(x) if math.isfinite(x) else None


def json_text(content: object) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def write_json_or_table(
    path: PathLike, text: Callable[[], str], table: Callable[[], pa.Table]
) -> None:
    """Write a result in the form that the name's ending asks for."""
    if check_output(path, (), RESULT_KINDS).suffix.lower() == ".json":
        write_text(path, text())
    else:
        write_tables(path, [table()])


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_tables(path: PathLike, tables: Iterable[pa.Table]) -> int:
    """Write tables with the same columns to one file, one at a time. Returns the rows written."""
    write = _WRITERS[_check_suffix(Path(path), TABLE_KINDS)]
    remaining = iter(tables)
    first = next(remaining, None)
    if first is None:
        raise OutputError(f"There are no rows to write to {path}.")
    schema, rows = _without_dictionaries(first.schema), 0

    def uniform() -> Iterator[pa.Table]:
        nonlocal rows
        for table in itertools.chain([first], remaining):
            rows += table.num_rows
            yield table if table.schema == schema else table.cast(schema)

    with atomic(path) as temporary, temporary.open("wb") as sink:
        try:
            write(sink, schema, uniform())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise OutputError(f"Cannot write {path}: {error}. Parquet holds most types.") from None
    return rows


def spreadsheet_text(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return "'" + text if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"Cannot write {path}: {cause}.") from None


def _temporary(path: Path) -> Path:
    """A hidden neighbour, which a reader of the folder skips. It keeps the suffix."""
    return Path(os.path.realpath(path)).parent / f".ddm-{secrets.token_hex(6)}{path.suffix}"


def _check_suffix(path: Path, kinds: Sequence[str]) -> str:
    if path.suffix.lower() not in kinds:
        raise OutputError(f"Cannot write {path}: its name must end in {' or '.join(kinds)}.")
    return path.suffix.lower()


def _check_replaceable(path: Path, inputs: Iterable[PathLike]) -> None:
    if any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise OutputError(f"{path} is one of the inputs. Write to another file.")
    if not path.is_file():
        raise OutputError(f"Cannot write {path}: it is not an ordinary file.")
    if not os.access(path, os.W_OK):
        raise OutputError(f"Cannot write {path}: it is read-only.")


def _without_dictionaries(schema: pa.Schema) -> pa.Schema:
    """Each table may bring its own dictionary, which an Arrow file cannot hold."""
    return pa.schema([field.with_type(value_type(field.type)) for field in schema], schema.metadata)


def _parquet(sink: object, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    import pyarrow.parquet as pq

    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(sink, schema, use_dictionary=repetitive) as writer:
        for table in tables:
            writer.write_table(table)


def _arrow(sink: object, schema: pa.Schema, tables: Iterator[pa.Table]) -> None:
    with pa.ipc.new_file(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _delimited(delimiter: str, sink: object, _: pa.Schema, tables: Iterator[pa.Table]) -> None:
    from pyarrow import csv

    for index, table in enumerate(tables):
        names = [spreadsheet_text(name) for name in table.column_names]
        cells = pa.table([_spreadsheet_cells(column) for column in table.columns], names=names)
        csv.write_csv(cells, sink, csv.WriteOptions(include_header=not index, delimiter=delimiter))


def _spreadsheet_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    column = _durations_as_seconds(column)
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    text = column.cast(pa.string())
    runs = pc.and_not(*(pc.match_substring_regex(text, each) for each in (_FORMULA, _NUMBER)))
    return pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _json_lines(sink: pa.NativeFile, _: pa.Schema, tables: Iterator[pa.Table]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for table in tables:
        cells = pa.table([_json_cells(column) for column in table.columns], table.column_names)
        for batch in cells.to_batches(max_chunksize=16_384):
            sink.write("".join(encode(row) + "\n" for row in batch.to_pylist()).encode())


def _json_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        return pc.if_else(pc.is_finite(column), column, None)
    return _durations_as_seconds(column)


def _durations_as_seconds(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text has no place for a unit."""
    from .columns import Column

    if pa.types.is_duration(column.type):
        return pa.chunked_array([pa.array(Column("", column).numbers, from_pandas=True)])
    return column


_WRITERS: dict[str, Callable[[object, pa.Schema, Iterator[pa.Table]], None]] = {
    ".parquet": _parquet,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".arrow": _arrow,
    ".feather": _arrow,
    ".jsonl": _json_lines,
}
TABLE_KINDS = tuple(_WRITERS)
RESULT_KINDS = (".json", *TABLE_KINDS)
