"""Files whose cells are text: delimited ones, which Arrow parses, and JSON, which DuckDB does."""

import csv
import glob
import io
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any, Self

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import DataError
from ..names import counted, distinct, listed, shown
from ..notices import notice
from .layout import PADDING, SPACES, Cells, Layout, split
from .notation import MOST_SHAPES, Notation, Shapes, notations, remarks, shapes_of
from .parts import Part, reading

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BLOCK_BYTES, _ENCODING_BYTES = 2**22, 2**24
_HEAD_LINES, _FOOTER_ROWS = 300, 50
_JSON_ROWS = 65_536

_Batch = list[pa.Array]
"""The cells of some rows, by column and without their padding."""


@dataclass(frozen=True, eq=False)
class _TextPart(Part):
    notations: dict[str, Notation] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def _cells(self, places: list[int]) -> Iterator[_Batch]: ...

    def read(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        for batch in self._cells(list(map(self.schema.get_field_index, columns))):
            pairs = zip(columns, batch, strict=True)
            yield pa.table({name: self.notations[name].read(cells) for name, cells in pairs})

    def _typed(self, names: list[str], batches: Iterable[_Batch], commas: bool = False) -> Self:
        rows, shapes = 0, {name: Shapes() for name in distinct(names)}
        for batch in batches:
            rows += len(batch[0])
            for seen, cells in zip(shapes.values(), batch, strict=True):
                seen |= shapes_of(cells) if len(seen) < MOST_SHAPES else Shapes()
        found = notations(shapes, commas)
        for remark in remarks(shapes, found):
            notice(f"{self.path}: {remark}")
        schema = pa.schema([(name, each.type) for name, each in found.items()])
        doubts = {name: each.doubt for name, each in found.items() if each.doubt}
        return replace(self, schema=schema, rows=rows, notations=found, doubts=doubts)


@dataclass(frozen=True, eq=False)
class JsonPart(_TextPart):
    keys: tuple[str, ...] = ()

    @classmethod
    def open(cls, path: Path) -> "JsonPart":
        part = cls(path, pa.schema([]), 0)
        whole = {"sample_size": -1, "maximum_depth": 1, "map_inference_threshold": -1}
        with reading(path, "JSON Lines, or a JSON array of objects"):
            deque(_lines(str(path)), 0)  # DuckDB takes an archive that was cut short for whole.
            part = replace(part, keys=tuple(part._relation(**whole).columns))
        return part._typed(list(part.keys), part._cells(list(range(len(part.keys)))))

    def _relation(self, **options: Any) -> Any:
        import duckdb

        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        database = duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})
        database.execute("SET enable_progress_bar = false")
        name = glob.escape(str(self.path))
        return database.read_json(name, records="true", hive_partitioning=False, **options)

    def _cells(self, places: list[int]) -> Iterator[_Batch]:
        with reading(self.path, "JSON Lines, or a JSON array of objects"):
            relation = self._relation(columns={self.keys[place]: "VARCHAR" for place in places})
            for batch in pa.RecordBatchReader.from_stream(relation.arrow(_JSON_ROWS)):
                yield [pc.utf8_trim(cells, PADDING) for cells in batch.columns]


@dataclass(frozen=True, eq=False)
class DelimitedPart(_TextPart):
    layout: Layout
    encoding: str = "utf-8"
    content: bytes | None = None
    """In place of the file's own, if Arrow cannot parse that."""
    not_rows: tuple[int, ...] = ()
    """The places of the lines that have the table's width, but are empty, headers or footers."""

    @classmethod
    def open(cls, path: Path) -> "DelimitedPart":
        with reading(path, "text"), pa.input_stream(str(path)) as stream:
            start = stream.read(_ENCODING_BYTES)
            found = chardet.detect(start, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)
            encoding = found["encoding"] or "utf-8"
            head = list(islice(_lines(str(path), encoding), _HEAD_LINES))
            delimiter = (layout := Layout.find(head)).delimiter
            if delimiter == SPACES or any(f'{delimiter} "' in line for line in head):
                rows = split(_lines(str(path), encoding), delimiter)
                return cls.of_rows(path, (cells for _, cells in rows))
        return cls(path, pa.schema([]), 0, layout, encoding)._surveyed()

    @classmethod
    def of_rows(cls, path: Path, rows: Iterable[Iterable[object]]) -> "DelimitedPart":
        """Cells that something else has parted, as those of a spreadsheet are."""
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        content = text.getvalue().encode()
        layout = Layout.find(list(islice(_lines(pa.py_buffer(content)), _HEAD_LINES)), ",")
        return cls(path, pa.schema([]), 0, layout, content=content)._surveyed()

    @property
    def _source(self) -> Any:
        return str(self.path) if self.content is None else pa.py_buffer(self.content)

    def _parsed(self, places: Iterable[int], misfit: Callable[[Any], object]) -> Iterator[_Batch]:
        """The lines of the table's width. `misfit` is told of each other one."""
        layout, wanted = self.layout, list(map(str, places))
        names = list(map(str, range(layout.width)))
        options = (
            pa.csv.ReadOptions(
                use_threads=False, block_size=_BLOCK_BYTES, encoding=self.encoding,
                skip_rows=layout.skipped, column_names=names,
            ),
            pa.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True,
                invalid_row_handler=lambda row: misfit(row) or "skip",
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=wanted
            ),
        )  # fmt: skip
        with reading(self.path, "text"), pa.csv.open_csv(self._source, *options) as reader:
            for batch in reader:
                yield [pc.utf8_trim(cells, PADDING) for cells in batch.columns]

    def _cells(self, places: list[int]) -> Iterator[_Batch]:
        done = 0
        for batch in self._parsed(places, lambda _: None):
            kept = ~np.isin(np.arange(done, done := done + len(batch[0])), self.not_rows)
            yield batch if kept.all() else [cells.filter(kept) for cells in batch]

    def _surveyed(self) -> Self:
        """One pass over all lines, which tells the rows from the rest and finds their types."""
        layout, not_rows = self.layout, list[int]()
        notes = Counter(self._joined(cells) for cells in layout.above)
        if stray := layout.row_among_titles():
            raise self._refusal(stray, "stands above the column names, but is no title")
        if not (layout.header or layout.numeric):
            raise DataError(f"{self.path}: The file is empty, or holds no table.")
        names = [
            name or f"column {j}" for j, name in enumerate(layout.header or [""] * layout.width, 1)
        ]
        part = self._typed(names, self._rows(not_rows, notes), layout.delimiter == ";")
        if notes:
            lines = f"{counted(notes.total(), 'line')} with no data"
            notice(f"{self.path}: Passed over {lines}: {listed(notes, 3)}.")
        remark = "" if layout.header else "The file has no column names, so they are numbered."
        return replace(part, not_rows=tuple(not_rows), remark=remark)

    def _rows(self, not_rows: list[int], notes: Counter[str]) -> Iterator[_Batch]:
        """The rows of data. The other lines are added to `not_rows` and `notes`, or refused."""
        layout, misfits, done = self.layout, list[Any](), 0
        batches = self._parsed(range(layout.width), misfits.append)
        for batch, following in pairwise(chain(batches, [[]])):
            self._pass_over(misfits, notes)
            self._refuse_open_quote(batch)
            repeats = _holding(batch, layout.header)
            # With two columns, an empty row is a record: one that has neither choice nor time.
            kept = ~(repeats | _holding(batch, [""] * layout.width if layout.width > 2 else []))
            notes.update([self._joined(layout.header)] * int(repeats.sum()))
            last = np.flatnonzero(kept)[-_FOOTER_ROWS:]
            rows = list(map(list, zip(*(x.take(last).to_pylist() for x in batch), strict=True)))
            if not following and (footer := layout.footer(rows)):
                kept[last[-footer:]] = False
                notes.update(map(self._joined, rows[-footer:]))
            not_rows += (done + np.flatnonzero(~kept)).tolist()
            done += len(kept)
            yield batch if kept.all() else [cells.filter(kept) for cells in batch]
        self._pass_over(misfits, notes)

    def _pass_over(self, misfits: list[Any], notes: Counter[str]) -> None:
        for _, run in groupby(enumerate(misfits), lambda pair: pair[1].number - pair[0]):
            lines = list(filter(any, (self._split(line.text) for _, line in run)))
            if row := self.layout.row_among_notes(lines):
                fault = f"should have {self.layout.width} cells, like the table, but has {len(row)}"
                raise self._refusal(row, fault)
            notes.update(map(self._joined, lines))
        misfits.clear()

    def _refuse_open_quote(self, batch: _Batch) -> None:
        """A quote that is never closed makes one cell of all the rows below it."""
        for cells in batch:
            broken = pc.or_(pc.match_substring(cells, "\n"), pc.match_substring(cells, "\r"))
            for cell in cells.filter(broken).to_pylist():
                for row in map(self._split, cell.splitlines()[1:]):
                    if (
                        len(row) == self.layout.width > 1
                        and any(row)
                        and not self.layout.is_note(row)
                    ):
                        raise self._refusal(row, "lies within a quote that was not closed")

    def _split(self, line: str) -> Cells:
        return next(split([line], self.layout.delimiter), (0, []))[1]

    def _joined(self, cells: Iterable[str]) -> str:
        return self.layout.delimiter.join(cells).rstrip(self.layout.delimiter)

    def _refusal(self, cells: Cells, fault: str) -> DataError:
        with reading(self.path, "text"):
            lines = enumerate(_lines(self._source, self.encoding), 1)
            place = next((f"Line {n}" for n, x in lines if self._split(x) == cells), "A line")
        return DataError(f"{self.path}: {place} {fault}: {shown(self._joined(cells))}.")


def _lines(source: Any, encoding: str = "utf-8") -> Iterator[str]:
    with io.TextIOWrapper(pa.input_stream(source), encoding, newline="") as text:
        yield from text


def _holding(batch: _Batch, cells: Sequence[str]) -> Any:
    """Which rows hold just these cells. With none given, no row does."""
    if not cells:
        return np.zeros(len(batch[0]), np.bool_)
    return np.array(reduce(pc.and_, map(pc.equal, batch, cells)))
