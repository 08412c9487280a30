"""CSV, TSV and JSON Lines. DuckDB finds the dialect and the cells; every cell decides the types."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from ..names import counted, distinct, shown
from .columns import MISSING, blanked
from .parts import Part

_SCAN_ROWS = 65_536
_CSV = "header=false, comment='', quote='\"', escape='\"', all_varchar=true"
_JSON = "format='newline_delimited', records=true"

# The readings of a column, from the narrowest.
_TYPES = {
    "empty": pa.null(),
    "integer": pa.int64(),
    "point": pa.float64(),
    "comma": pa.float64(),
    "boolean": pa.bool_(),
    "text": pa.string(),
}
# Digits that a number would not give back: an identifier's leading zeros, or too many of them.
_IDENTIFIER = r"^(0[0-9xX]|[0-9]{19})[0-9a-fA-F]*$"
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


@dataclass(frozen=True, eq=False)
class TextPart(Part):
    reader: tuple[str, str]  # the call of DuckDB's reader, before and after the path
    cells: tuple[str, ...]  # DuckDB's name for each column
    has_header: bool
    readings: tuple[str, ...] = ()

    @classmethod
    def open_delimited(cls, path: Path) -> "TextPart":
        with _database(path) as database:
            query = f"SELECT Delimiter, SkipRows, Columns FROM sniff_csv({_literal(path)}, {_CSV})"
            delimiter, skipped, columns = database.sql(query).fetchall()[0]
        part = cls._delimited(path, delimiter, skipped, len(columns))
        header = part._first_row()
        if len(header) == 1 and (found := re.search("[,;\t]", header[0])):
            # DuckDB takes rows of unequal length for one column. Have it name the line at fault.
            part = cls._delimited(path, found[0], skipped, header[0].count(found[0]) + 1)
            header = part._first_row()
        names = [name or f"column {place + 1}" for place, name in enumerate(header)]
        part = replace(part, has_header=True, remark=_remark(header, skipped))
        return part._typed(names, comma_is_usual=delimiter == ";")

    @classmethod
    def _delimited(cls, path: Path, delimiter: str, skipped: int, width: int) -> "TextPart":
        cells = tuple(f"c{place}" for place in range(width))
        options = f"{_CSV}, auto_detect=false, delim={_quoted(delimiter)}, skip={skipped}"
        return cls(path, pa.schema([]), 0, _reader("read_csv", options, cells), cells, False)

    def _first_row(self) -> list[str]:
        first = next((each for each in self._text(self.cells, 2048) if each.num_rows), None)
        if first is None:
            raise DataError(f"{self.path}: The file is empty.")
        return [(column[0].as_py() or "").strip() for column in first.columns]

    @classmethod
    def open_json(cls, path: Path) -> "TextPart":
        whole = "sample_size=-1, maximum_depth=1, map_inference_threshold=-1"
        with _database(path) as database:
            query = f"FROM read_json({_literal(path)}, {_JSON}, {whole}, hive_partitioning=false)"
            cells = tuple(database.sql(query).columns)
        part = cls(path, pa.schema([]), 0, _reader("read_json", _JSON, cells), cells, False)
        return part._typed(list(cells), comma_is_usual=False)

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        for name, doubt in self.doubts:
            if name in columns:
                raise DataError(f"{self.path}: {doubt}")
        places = [self.schema.get_field_index(name) for name in columns]
        for table in self._text([self.cells[place] for place in places], min(rows, _SCAN_ROWS)):
            converted = (
                _convert(blanked(text, MISSING), self.readings[place])
                for text, place in zip(table.columns, places, strict=True)
            )
            yield pa.table(list(converted), names=list(columns))

    def _text(self, cells: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """The cells below the header, without empty rows.

        With two columns, an empty row is a record: one that has neither choice nor time.
        """
        assert self.path is not None
        query = f"SELECT {', '.join(map(_identifier, cells))} FROM {self.reader[0]}"
        query += _literal(self.path) + self.reader[1]
        if len(self.cells) > 2:
            query += f" WHERE trim(concat({', '.join(map(_identifier, self.cells))})) <> ''"
        skip = int(self.has_header)
        with _database(self.path) as database:
            for batch in pa.RecordBatchReader.from_stream(database.sql(query).arrow(max(rows, 2))):
                yield pa.Table.from_batches([batch.slice(skip)])
                skip = 0

    def _typed(self, names: list[str], comma_is_usual: bool) -> "TextPart":
        """One pass over all cells, since a sample would miss a late decimal or stray word."""
        names, rows = distinct(names), 0
        guesses = [_Guess() for _ in names]
        for table in self._text(self.cells, _SCAN_ROWS):
            rows += table.num_rows
            for guess, column in zip(guesses, table.columns, strict=True):
                guess.add(column)
        with_commas = [guess for guess in guesses if guess.reading == "comma"]
        commas = any(comma_is_usual or not guess.grouped for guess in with_commas)
        readings = tuple(g.reading if commas or g not in with_commas else "text" for g in guesses)
        doubts = tuple(
            (name, guess.doubt(name))
            for name, guess in zip(names, guesses, strict=True)
            if commas and guess.reading == "point" and guess.grouped and guess.marked
        )
        schema = pa.schema(zip(names, map(_TYPES.get, readings), strict=True))
        return replace(self, schema=schema, rows=rows, readings=readings, doubts=doubts)


class _Guess:
    """The readings that fit all of a column's cells so far."""

    def __init__(self) -> None:
        self.candidates = list(_TYPES)
        self.marked = 0  # cells that hold a point or a comma
        self.grouped = True  # each of those could be a number of thousands, like 1,234
        self.example = ""

    @property
    def reading(self) -> str:
        return self.candidates[0]

    def add(self, cells: pa.ChunkedArray) -> None:
        if self.reading == "text":
            return
        cells = pc.unique(blanked(cells, MISSING).drop_null())
        self.candidates = [each for each in self.candidates if _fits(cells, each)]
        if self.grouped and self.reading in ("point", "comma"):
            marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
            self.grouped = not _any(pc.invert(pc.match_substring_regex(marked, _GROUPED)))
            self.marked += len(marked)
            self.example = marked[0].as_py() if len(marked) else self.example

    def doubt(self, name: str) -> str:
        return (
            f"The file has decimal commas, and column {shown(name)} has "
            f"{counted(self.marked, 'value')} such as {shown(self.example)}, whose point may "
            "mark decimals or thousands. Save the file without thousands separators."
        )


def _convert(text: Any, reading: str) -> Any:
    if reading == "empty":
        return pa.nulls(len(text))
    if reading == "comma":
        text = pc.replace_substring(text, ",", ".")
    return text.cast(_TYPES[reading])


def _fits(cells: pa.Array, reading: str) -> bool:
    if reading in ("empty", "text"):
        return reading == "text" or not len(cells)
    try:
        _convert(cells[:64], reading)  # a cast that fails is slow, so try a few cells first
        _convert(cells, reading)
    except pa.ArrowInvalid:
        return False
    if reading == "comma" and _any(pc.match_substring(cells, ".")):
        return False
    return not _any(pc.match_substring_regex(cells, _IDENTIFIER))


def _any(flags: pa.Array) -> bool:
    return bool(pc.any(flags).as_py())


def _remark(header: list[str], skipped: int) -> str:
    """What the header suggests is wrong with the file, should a column not be found."""
    if len(header) == 1 or 2 * header.count("") >= len(header) or header[0].startswith("sep="):
        return "The first row may be a title. Remove what stands above the column names."
    if skipped:
        return (
            f"Line {skipped + 1} was taken for the header, as the lines above it differ from "
            "later ones in their number of cells."
        )
    if any(re.fullmatch(r"-?[\d.,]+", name) for name in header):
        return "The first row must hold the column names."
    return ""


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(path: Path) -> str:
    return _quoted(glob.escape(str(path.absolute())))


def _reader(function: str, options: str, cells: Sequence[str]) -> tuple[str, str]:
    columns = ", ".join(f"{_quoted(cell)}: 'VARCHAR'" for cell in cells)
    return f"{function}(", f", {options}, hive_partitioning=false, columns={{{columns}}})"


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})


@contextmanager
def _database(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with _connection().cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor
    except (duckdb.Error, pa.ArrowException, OSError, UnicodeError, RuntimeError) as error:
        if re.match("Query interrupted|INTERRUPT", str(error)):  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise DataError(f"{path}: {_cause(str(error))}") from None


def _cause(message: str) -> str:
    """DuckDB's message on one line, without its advice on options that users cannot set."""
    if re.search("invalid unicode|not utf-8|utf-16 ", message, re.IGNORECASE):
        return "The file is not UTF-8 text. Save it with the encoding UTF-8."
    if found := re.search(
        r"Line: (\d+).*Number of Columns: (\d+) Found: (\d+)", message, re.DOTALL
    ):
        return "Line {} should have {} cells, like the header, but has {}.".format(*found.groups())
    if "sniffing" in message:
        return (
            "Cannot read it as a table. Check that it is UTF-8 text, that its quotes are closed, "
            "that every row has as many cells as the header, and that all lines end alike."
        )
    lines = re.split(r"Possible|Try |\n\s*file = |\nLINE", message)[0].split("\n")
    cause = "; ".join(line.strip()[:200] for line in lines if line.strip())
    hint = " JSON Lines holds one object on each line." if "JSON" in cause else ""
    return f"Cannot read it: {cause.rstrip('.')}.{hint}"
