"""Where the table lies in a file of text, and what the lines around it are.

Titles, footers and rows of types are notes, and are passed over. A line that could be a row of
data never is: if it does not fit the table, the file is refused.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from .columns import MISSING_NUMBER
from .notation import NUMBER_LIKE

Cells = list[str]
PADDING = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
SPACES = " "
"""As a delimiter, any run of spaces and tabs."""
DELIMITERS = ("\t", ";", "|", ",", SPACES)
_TYPE_OR_UNIT = re.compile(
    r"(?i)[<(\[]?(int(eger)?\d*|float\d*|double|dbl|real|num(eric|ber)?|str(ing)?|text|cha?r"
    r"|character|factor|fct|bool(ean)?|logical|lgl|variable|expname|m?s|m?sec(onds)?|%|-+)[>)\]]?"
)
_SUMMARY = re.compile(r"(?i)(grand )?(mean|average|median|total|sum|sd|std|stdev|min|max):?")
_JUDGED_ROWS = 30
"""The columns that hold numbers are told from this many rows."""
_KEY_AND_VALUE = 2

csv.field_size_limit(2**31 - 1)  # A cell can hold a whole web page.


def split(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, Cells]]:
    """Each row's cells, after the number of its last line. A leading `# ` is no cell."""
    lines = (re.sub(r"^# +", "", line) if not n else line for n, line in enumerate(lines))
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, [cell.strip(PADDING) for cell in row]) for row in reader)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_NUMBER and not NUMBER_LIKE.fullmatch(cell)


def _without_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _filled(cells: Iterable[str]) -> Cells:
    return list(filter(None, cells))


def _pieces(cells: Cells) -> Cells:
    """The cells parted by every delimiter, since a row that has another one is still a row."""
    return re.split(r"[\t;|]|,(?! )", "\t".join(cells))


def _holds_types(cells: Cells) -> bool:
    return len(_filled(cells)) > 1 and all(map(_TYPE_OR_UNIT.fullmatch, _filled(cells)))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    numeric: frozenset[int]
    """The places of the columns that hold numbers."""
    header: tuple[str, ...] = ()
    """A name for each column, or none at all."""
    skipped: int = 0
    """The lines above the first row."""
    above: tuple[tuple[str, ...], ...] = ()
    """What those lines hold, besides the header."""
    known: frozenset[tuple[int, str]] = frozenset()
    """The words that the rows hold, without their digits, each after its column's place."""

    @classmethod
    def find(cls, lines: list[str], delimiters: Iterable[str] = DELIMITERS) -> "Layout":
        """From a file's first lines, by the delimiter that makes the best table of them."""
        text = "".join(lines)
        present = [x for x in delimiters if x in text + "," or (x == SPACES and "\t" in text)]
        layouts = (cls._by(delimiter, lines) for delimiter in present)
        return max(layouts, key=lambda layout: layout._merits)

    @property
    def _merits(self) -> tuple[int, ...]:
        """From the one that counts most. Prose has spaces too, so other delimiters come first."""
        is_spaced, has_header = self.delimiter == SPACES, bool(self.header)
        has_numbers = self.width > 1 and bool(self.numeric)
        has_columns = has_numbers if is_spaced else self.width > 1
        return has_numbers, has_columns, has_header, not is_spaced, len(self.numeric)

    @classmethod
    def _by(cls, delimiter: str, lines: list[str]) -> "Layout":
        """The table is as wide as the lines that hold most cells between them.

        Of `Results`, `choice,rt`, `left,0.5` and `right,0.7`, the last three make a table of two
        columns. The second holds numbers, so the line that has a word there is the header.
        """
        rows = {number: cells for number, cells in split(lines, delimiter) if any(cells)}
        widths = Counter(map(len, rows.values()))
        width = max(reversed(widths), key=lambda each: each * widths[each], default=1)
        full = [cells for cells in rows.values() if len(cells) == width]
        fullest = sorted(full, key=lambda cells: -cells.count(""))[-_JUDGED_ROWS:]
        columns = list(zip(*fullest, strict=True))
        numeric = frozenset(place for place, x in enumerate(columns) if _holds_numbers(x))
        layout = cls(delimiter, width, numeric)
        headers = {n: x for n in rows if (x := layout._as_header(rows[n], columns))}
        start = layout._likeliest(headers)
        types = takewhile(lambda n: _holds_types(rows[n]), (n for n in rows if n > start))
        skipped = max(types, default=start)
        body = [cells for n, cells in rows.items() if n > skipped and len(cells) == width]
        return replace(
            layout,
            header=tuple(headers.get(start, ())),
            skipped=skipped,
            above=tuple(tuple(cells) for n, cells in rows.items() if n <= skipped and n != start),
            known=_known_words(body[:_JUDGED_ROWS]),
        )

    def _as_header(self, cells: Cells, columns: list[tuple[str, ...]]) -> Cells | None:
        """The names that this line would give the columns, if it could be their header."""
        if len(cells) == self.width - 1 > 1 and not any(columns[-1]):
            cells = [*cells, ""]  # The rows end in a delimiter.
        elif len(cells) == self.width - 1 > 1 and len(set(columns[0])) == len(columns[0]):
            cells = ["", *cells]  # R gives its row names no name.
        if len(cells) < self.width or any(cells[self.width :]) or _holds_types(cells):
            return None
        if self.numeric - (
            set() if cells[0] else {0}
        ):  # A first column of row numbers has no name.
            words, numbers = self._where_numbers_belong(cells)
            named = words > min(numbers, 1)  # One word may be a stray in a row.
        else:
            named = not any(map(NUMBER_LIKE.fullmatch, cells))
        return cells[: self.width] if named else None

    def _where_numbers_belong(self, cells: Cells) -> tuple[int, int]:
        """How many words, and how many numbers, this line has in the columns of numbers."""
        own = [
            x for place, x in enumerate(cells) if place in self.numeric and x not in MISSING_NUMBER
        ]
        words = sum(map(_is_word, own))
        return words, len(own) - words

    def is_like_a_row(self, cells: Cells) -> bool:
        words, numbers = self._where_numbers_belong(cells)
        return numbers > 0 and not words

    def _likeliest(self, headers: dict[int, Cells]) -> int:
        """The line with most names and a row below it. In a table of words, the first full one."""
        if not self.numeric:
            return next((n for n, x in headers.items() if 2 * len(_filled(x)) >= self.width), 0)
        names = {n: len(set(filter(_is_word, cells))) for n, cells in headers.items()}
        return max(names, key=lambda n: (names[n], n + 1 not in names), default=0)

    def repeats_header(self, cells: Cells) -> bool:
        return _filled(cells) == _filled(self.header)

    def _opens_with_a_label(self, cells: Cells) -> bool:
        """Whether the first cell is a word that its column does not hold, and this is no header."""
        cells = _pieces(cells)
        place, first = next(filter(lambda pair: pair[1], enumerate(cells)), (0, "-"))
        foreign = _is_word(first) and (place, _without_digits(first)) not in self.known
        return foreign and not self.shares_names(cells)

    def shares_names(self, cells: Cells) -> bool:
        """With the header. A key in a footer can share one."""
        return len(set(_filled(cells)) & set(self.header)) >= min(self.width, 2)

    def is_note(self, cells: Cells) -> bool:
        """Whether a line among the rows, or below them, is prose or a key with its value."""
        pieces = _filled(_pieces(cells))
        prose = len(pieces) <= _KEY_AND_VALUE or all(map(_is_word, pieces))
        return prose and self._opens_with_a_label(cells)

    def _is_title(self, cells: Cells) -> bool:
        """A title can be longer than a note, unless it has numbers just where the rows do."""
        is_row = self.is_like_a_row(cells) and len(cells) >= self.width - 1
        return self.is_note(cells) or (self._opens_with_a_label(cells) and not is_row)

    def row_among_titles(self) -> Cells | None:
        """A line above the header that could be data. E-Prime puts numbers below its types."""
        titles = list(takewhile(lambda cells: not _holds_types(cells), map(list, self.above)))
        return next((cells for cells in titles if not self._is_title(cells)), _repeat(titles))

    def row_among_notes(self, lines: list[Cells], at_the_end: bool) -> Cells | None:
        """The same, among neighbouring lines below the header that do not fit the table.

        Between the rows, keys with values are notes only below a heading.
        """
        notes = [cells for cells in lines if not self.repeats_header(cells)]
        if notes and not at_the_end and len(_filled(notes[0])) == _KEY_AND_VALUE:
            return notes[0]
        return next((cells for cells in notes if not self.is_note(cells)), _repeat(notes))

    def footer(self, last_rows: list[Cells]) -> int:
        """How many of the last lines of the table's width are means, or notes that were padded."""
        ends = list(takewhile(self._could_be_footer, reversed(last_rows)))
        opens = (n for n, cells in enumerate(ends, 1) if self._opens_footer(cells, ends[: n - 1]))
        return max(opens, default=0)

    def _is_summary(self, cells: Cells) -> bool:
        first = next(filter(None, cells), "")
        return bool(_SUMMARY.fullmatch(first)) and self._opens_with_a_label(cells)

    def _could_be_footer(self, cells: Cells) -> bool:
        short = len(_filled(cells)) <= _KEY_AND_VALUE < self.width
        return self._is_summary(cells) or (short and self.is_note(cells))

    def _opens_footer(self, cells: Cells, below: list[Cells]) -> bool:
        """One word alone may be the stimulus of a missed trial, unless keys and values follow."""
        first, *others = _filled(cells)
        heading = " " in first or any(len(_filled(x)) == _KEY_AND_VALUE for x in below)
        return self._is_summary(cells) or (heading and not others)


def _holds_numbers(column: Iterable[str]) -> bool:
    values = [cell for cell in column if cell not in MISSING_NUMBER]
    return len(values) > 0 and 2 * sum(map(_is_word, values)) <= len(values)


def _known_words(rows: list[Cells]) -> frozenset[tuple[int, str]]:
    """A word that stands only once, in a line that could be a note, does not count."""
    sure = [x for x in rows if len(_filled(x)) > _KEY_AND_VALUE and not _SUMMARY.fullmatch(x[0])]
    counts = Counter(
        (place, _without_digits(cell))
        for cells in rows + sure
        for place, cell in enumerate(cells)
        if _is_word(cell)
    )
    return frozenset(word for word, count in counts.items() if count > 1)


def _repeat(notes: list[Cells]) -> Cells | None:
    """A block of notes gives each key one number. Lines that give it more are a table."""
    first: dict[str, Cells] = {}
    for cells in notes:
        key, *values = _filled(_pieces(cells)) or [""]
        numbers = not all(map(_is_word, values))
        if numbers and (earlier := first.setdefault(_without_digits(key), cells)) != cells:
            return earlier
    return None
