"""One Arrow column, of whatever type, as numbers or as labels.

Numbers take a route that never imports pandas, which Arrow's own conversions do.
"""

import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..errors import DataError
from ..names import counted, find_column, label_key, shown
from ..rows import Floats, Mask
from ..units import UNITS_PER_SECOND

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
MISSING_NUMBER = (*MISSING, "None", "none", "na", "Null", ".")
NUMBER = r"(?i)^([+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)|true|false)$"


class Column:
    def __init__(self, name: str, values: pa.ChunkedArray) -> None:
        self.name = name
        self.values = values
        self.type = value_type(values.type)

    @cached_property
    def numbers(self) -> Floats:
        """Nulls are NaN, true is 1 and a duration is in seconds. Stray text is an error."""
        if is_text(self.type):
            return _array(self._parsed(), np.float64, np.nan)
        if not is_number(self.type):
            raise DataError(f"Column {shown(self.name)} must hold numbers, not {self.type}.")
        values = self.values.cast(self.type)
        if pa.types.is_duration(self.type):
            floats = values.cast(pa.int64()).cast(pa.float64(), safe=False)
            ticks = _array(floats, np.float64, np.nan)
            return np.asarray(ticks / UNITS_PER_SECOND[self.type.unit])
        if pa.types.is_decimal(self.type):
            values = values.cast(pa.string())  # the direct cast can miss the nearest double
        return _array(values.cast(pa.float64(), safe=False), np.float64, np.nan)

    @cached_property
    def _dictionary(self) -> tuple[NDArray[np.int32], pa.Array]:
        """Each row's position among the distinct values as text. A null's is the last."""
        try:
            values = self.values.cast(pa.large_string() if is_text(self.type) else self.type)
            if pa.types.is_floating(self.type) or pa.types.is_decimal(self.type):
                values = values if self.type == pa.float32() else pa.chunked_array([self.numbers])
            encoded = values.combine_chunks().dictionary_encode()
            text = pc.utf8_trim_whitespace(_spelt(encoded.dictionary)).fill_null("")
        except pa.ArrowException:
            text = f"Column {shown(self.name)} must hold numbers or text, not {self.type}."
            raise DataError(text) from None
        codes = _array(pa.chunked_array([encoded.indices]), np.int32, len(text))
        return codes, pa.concat_arrays([text, pa.array([""], text.type)])

    @property
    def codes(self) -> NDArray[np.int32]:
        """Each row's position in `labels`."""
        return self._dictionary[0]

    @cached_property
    def labels(self) -> list[str]:
        """The values as text, unpadded, with 1.0 as "1" and a missing one as ""."""
        return [unicodedata.normalize("NFC", each) for each in self._dictionary[1].to_pylist()]

    @cached_property
    def missing(self) -> Mask:
        if is_number(self.type):
            return np.isnan(self.numbers)
        codes, text = self._dictionary
        return np.asarray(pc.equal(text, ""), dtype=np.bool_)[codes]

    def tally(self, rows: Mask) -> dict[str, int]:
        """How many of these rows have each label."""
        counts = np.bincount(self.codes[rows], minlength=len(self.labels))
        tally: dict[str, int] = {}
        for code in np.flatnonzero(counts):
            if label := self.labels[code]:
                tally[label] = tally.get(label, 0) + int(counts[code])
        return tally

    def is_in(self, labels: Iterable[object]) -> Mask:
        """The rows that hold one of these labels, in any letter case."""
        keys = {label_key(label) for label in labels}
        if not is_number(self.type):
            return np.array([label_key(label) in keys for label in self.labels])[self.codes]
        wanted = [self.rounded(number) for number in map(as_number, keys) if number is not None]
        if pa.types.is_integer(self.type) and any(abs(number) >= 2**53 for number in wanted):
            return np.array([label in keys for label in self.labels])[self.codes]
        return np.isin(self.numbers, wanted)

    def without(self, rows: Mask) -> "Column":
        """With nulls in these rows."""
        return Column(self.name, pc.if_else(_booleans(rows), None, self.values.cast(self.type)))

    def with_missing_as(self, label: str) -> "Column":
        """As text, with this label where there is no value."""
        labels = pa.array([each or label for each in self.labels])
        return Column(self.name, pa.chunked_array([labels.take(self.codes)]))

    def rounded(self, number: float) -> float:
        """The number as this column would hold it, so that 0.1 equals a float32's 0.1."""
        narrow = self.type == pa.float32() and abs(number) < 1e38
        return float(np.float32(number)) if narrow else number

    def hashes(self) -> NDArray[np.uint64]:
        """A hash of each row's label, which is the same in every batch and process."""
        codes, text = self._dictionary
        _, offsets, content = text.buffers()
        edges = np.frombuffer(offsets, np.int64, len(text) + 1)
        octets = np.frombuffer(content or b"", np.uint8, edges[-1])
        places = np.arange(edges[-1]) - np.repeat(edges[:-1], np.diff(edges))
        sums = np.zeros(edges[-1] + 1, np.uint64)
        np.cumsum(_mix(((places + 1) << 8 | octets).astype(np.uint64)), out=sums[1:])
        return _mix(np.diff(sums[edges]))[codes]

    def _parsed(self) -> pa.ChunkedArray:
        text = blanked(self.values.cast(pa.large_string()), MISSING_NUMBER)
        stray = text.filter(pc.invert(pc.match_substring_regex(text, NUMBER)))
        if len(stray):
            example = min(stray[:1000].to_pylist(), key=lambda cell: cell[-1].isdigit())
            raise stray_text(self.name, len(stray), example)
        text = pc.utf8_lower(text)
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.replace_substring(text, word, digit)
        return text.cast(pa.float64())


class Columns:
    """A table's columns by the names that the user typed, each converted at most once."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.rows: int = table.num_rows
        self.names: list[str] = table.column_names
        self._found: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._found:
            real = find_column(name, self.names)
            self._found[name] = Column(real, self.table.column(self.names.index(real)))
        return self._found[name]

    def filter(self, rows: Mask) -> "Columns":
        return self if rows.all() else Columns(pc.filter(self.table, _booleans(rows)))


def _booleans(rows: Mask) -> pa.Array:
    bits = pa.py_buffer(np.packbits(rows, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(rows), [None, bits])


def stray_text(name: str, count: int, example: str, remedy: str = "") -> DataError:
    return DataError(
        f"Column {shown(name)} should hold numbers, but has text in {counted(count, 'row')}, "
        f"such as {shown(example)}. Write plain numbers, with a decimal point and no unit or "
        f"thousands separator, and leave missing cells empty{remedy}."
    )


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    tests = ("is_integer", "is_floating", "is_boolean", "is_decimal", "is_duration", "is_null")
    return any(getattr(pa.types, test)(kind) for test in tests)


def as_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def blanked(text: pa.ChunkedArray, missing: tuple[str, ...]) -> pa.ChunkedArray:
    """Text without its padding, and with nulls for the words that mean a missing value."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, pa.array(missing, text.type)), None, text)


def _spelt(values: pa.Array) -> pa.Array:
    """Values as text, with a whole float spelt like the integer and NaN as a null."""
    text = values.cast(pa.large_string())
    if not pa.types.is_floating(values.type):
        return text
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 9e18))
    integers = values.cast(pa.int64(), safe=False).cast(pa.large_string())
    return pc.if_else(pc.is_nan(values), None, pc.if_else(whole, integers, text))


def _array(values: pa.ChunkedArray, dtype: type[Any], null: float) -> NDArray[Any]:
    """The values in NumPy, without a copy where they lie in one piece and hold no null."""
    pieces = []
    for chunk in filter(len, values.chunks):
        valid, content = chunk.buffers()
        end = chunk.offset + len(chunk)
        piece = np.frombuffer(content, dtype, end)[chunk.offset :]
        piece.flags.writeable = False
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), count=end, bitorder="little")
            piece = np.where(bits[chunk.offset :].view(np.bool_), piece, dtype(null))
        pieces.append(piece)
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, dtype), *pieces])


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
