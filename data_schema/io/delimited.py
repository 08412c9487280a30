"""Delimited text, which Arrow parses. Opening a file checks every line against its layout."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Self

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import DataError
from ..names import counted, listed, shown
from ..notices import notice
from ..rows import Mask
from .layout import PADDING, SPACES, Cells, Layout, split
from .parts import reading
from .text import BLOCK_BYTES, Batch, TextPart

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_ENCODING_BYTES = 2**24
_HEAD_LINES, _FOOTER_ROWS = 300, 50


@dataclass(frozen=True, eq=False)
class DelimitedPart(TextPart):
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
            decimal = "," if delimiter == ";" else ""
            if delimiter == SPACES or any(f'{delimiter} "' in line for line in head):
                rows = split(_lines(str(path), encoding), delimiter)
                return cls.of_rows(path, (cells for _, cells in rows), decimal)
        return cls(path, pa.schema([]), 0, layout, encoding)._checked(decimal)

    @classmethod
    def of_rows(cls, path: Path, rows: Iterable[Iterable[object]], decimal: str) -> "DelimitedPart":
        """Cells that something else has parted, as those of a spreadsheet are."""
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        content = text.getvalue().encode()
        layout = Layout.find(list(islice(_lines(pa.py_buffer(content)), _HEAD_LINES)), ",")
        return cls(path, pa.schema([]), 0, layout, content=content)._checked(decimal)

    def _checked(self, decimal: str) -> Self:
        if not (self.layout.header or self.layout.numeric):
            raise DataError(f"{self.path}: The file is empty, or holds no table.")
        header, check = self.layout.header or [""] * self.layout.width, _Check(self)
        names = [name or f"column {place}" for place, name in enumerate(header, 1)]
        part = self._typed(names, check.rows(), decimal)
        if check.notes:
            lines = f"{counted(check.notes.total(), 'line')} with no data"
            notice(f"{self.path}: Passed over {lines}: {listed(check.notes, 3)}.")
        remark = "" if self.layout.header else "The file has no column names, so they are numbered."
        return replace(part, not_rows=tuple(check.not_rows), remark=remark)

    @property
    def source(self) -> Any:
        return str(self.path) if self.content is None else pa.py_buffer(self.content)

    def parsed(self, places: Iterable[int], misfit: Callable[[Any], object]) -> Iterator[Batch]:
        """The lines of the table's width. `misfit` is told of each other one."""
        layout, wanted = self.layout, list(map(str, places))
        names = list(map(str, range(layout.width)))
        options = (
            pa.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, encoding=self.encoding,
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
        with reading(self.path, "text"), pa.csv.open_csv(self.source, *options) as reader:
            for batch in reader:
                yield [pc.utf8_trim(cells, PADDING) for cells in batch.columns]

    def _cells(self, places: list[int]) -> Iterator[Batch]:
        done = 0
        for batch in self.parsed(places, lambda _: None):
            yield _only(batch, ~np.isin(done + np.arange(len(batch[0])), self.not_rows))
            done += len(batch[0])


class _Check:
    """One pass over a file. Each line is yielded as a row, counted as a note, or refused."""

    def __init__(self, part: DelimitedPart) -> None:
        self.part, self.layout = part, part.layout
        self.notes = Counter(map(self._joined, part.layout.above))
        self.not_rows: list[int] = []
        self._misfits: list[list[Any]] = []
        """The lines of another width, with neighbours together."""
        self._misfit_count = 0

    def rows(self) -> Iterator[Batch]:
        layout, done = self.layout, 0
        if stray := layout.row_among_titles():
            raise self._refusal(stray, "stands above the column names, but is no title")
        batches = self.part.parsed(range(layout.width), self._add_misfit)
        for batch, following in pairwise(chain(batches, [[]])):
            self._pass_over(self._misfits[:-1], at_the_end=False)
            self._refuse_open_quote(batch)
            kept = ~self._headers(batch)
            if layout.width > 2:  # With two columns, an empty row has neither choice nor time.
                kept &= ~_holding(batch, [""] * layout.width)
            if not following:
                self._drop_footer(batch, kept)
            self.not_rows += (done + np.flatnonzero(~kept)).tolist()
            done += len(kept)
            yield _only(batch, kept)
        last_line = layout.skipped + done + self._misfit_count
        self._pass_over(self._misfits[:], any(x[-1].number == last_line for x in self._misfits))

    def _add_misfit(self, line: Any) -> None:
        if not (self._misfits and self._misfits[-1][-1].number == line.number - 1):
            self._misfits.append([])
        self._misfits[-1].append(line)
        self._misfit_count += 1

    def _pass_over(self, blocks: list[list[Any]], at_the_end: bool) -> None:
        for block in blocks:
            lines = list(filter(any, (self._split(line.text) for line in block)))
            if row := self.layout.row_among_notes(lines, at_the_end):
                fault = f"should have {self.layout.width} cells, like the table, but has {len(row)}"
                raise self._refusal(row, fault)
            self.notes.update(map(self._joined, lines))
        del self._misfits[: len(blocks)]

    def _headers(self, batch: Batch) -> Mask:
        """The rows that repeat the header. One that gives its names another order is an error."""
        header, names = self.layout.header, pa.array(filter(None, self.layout.header), pa.string())
        repeats = _holding(batch, header) if header else np.zeros(len(batch[0]), np.bool_)
        self.notes.update([self._joined(header)] * int(repeats.sum()))
        for place in self.layout.numeric:
            named = np.flatnonzero(np.array(pc.is_in(batch[place], names)) & ~repeats)
            for row in filter(self.layout.shares_names, _rows_at(batch, named)):
                raise self._refusal(row, "is a header that differs from the first")
        return repeats

    def _drop_footer(self, batch: Batch, kept: Mask) -> None:
        last = np.flatnonzero(kept)[-_FOOTER_ROWS:]
        if footer := self.layout.footer(rows := _rows_at(batch, last)):
            kept[last[-footer:]] = False
            self.notes.update(map(self._joined, rows[-footer:]))

    def _refuse_open_quote(self, batch: Batch) -> None:
        """A quote that is never closed makes one cell of all the rows below it."""
        for cells in batch:
            broken = pc.or_(pc.match_substring(cells, "\n"), pc.match_substring(cells, "\r"))
            for cell in cells.filter(broken).to_pylist():
                for row in map(self._split, cell.splitlines()[1:]):
                    if len(row) == self.layout.width and self.layout.is_like_a_row(row):
                        raise self._refusal(row, "looks like a row, but lies within quotes")

    def _split(self, line: str) -> Cells:
        return next(split([line], self.layout.delimiter), (0, []))[1]

    def _joined(self, cells: Iterable[str]) -> str:
        return self.layout.delimiter.join(cells).rstrip(self.layout.delimiter)

    def _refusal(self, cells: Cells, fault: str) -> DataError:
        with reading(self.part.path, "text"):
            lines = enumerate(_lines(self.part.source, self.part.encoding), 1)
            place = next((f"Line {n}" for n, x in lines if self._split(x) == cells), "A line")
        return DataError(f"{self.part.path}: {place} {fault}: {shown(self._joined(cells))}.")


def _lines(source: Any, encoding: str = "utf-8") -> Iterator[str]:
    with io.TextIOWrapper(pa.input_stream(source), encoding, newline="") as text:
        yield from text


def _holding(batch: Batch, cells: Sequence[str]) -> Mask:
    """Which rows hold just these cells."""
    return np.array(reduce(pc.and_, map(pc.equal, batch, cells)))


def _only(batch: Batch, kept: Mask) -> Batch:
    return batch if kept.all() else [cells.filter(kept) for cells in batch]


def _rows_at(batch: Batch, places: Any) -> list[Cells]:
    columns = (cells.take(places).to_pylist() for cells in batch if len(places))
    return list(map(list, zip(*columns, strict=True)))
