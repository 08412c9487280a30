"""How a column of text writes its values: its type, its marks, and its word for a missing one.

Every cell has a say, since a sample would miss a late decimal or a stray word. So a column is
first reduced to the shapes of its cells, in which a digit is a 9: 735 is 999, and 0.25 is 0.99.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..names import listed, shown, words_of
from .columns import MISSING, NUMBER

Shapes = Counter[str]
"""How many distinct values have each shape."""
NUMBER_LIKE = re.compile(r"(?i)[+-]?([\d.,]*\d[.,]?(e[+-]?\d+)?|inf|infinity)|true|false")
_IDENTIFIER = re.compile(r"0\d+|[+-]?\d{19,}")
"""Digits that a number would not give back."""
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?"
_PLACE = re.compile(r"\b(region|country|market|geo|continent|territory)\b")
_REGIONS = {"EU", "EMEA", "APAC", "LATAM", "US"}
"""In a column with such a name, or with one of these, NA is North America or Namibia."""
_CODE, _HUNDREDS = "999", "999"
"""A value that is taken for a code, and the shape of all other whole numbers from 100 to 999."""
MOST_SHAPES = 2_000
"""A column with more is text, whatever its later cells are."""
_MANY_HUNDREDS = 10
"""So many whole numbers from 100 to 998, beside 1.250 and its like, make those thousands."""


class Notation(NamedTuple):
    type: pa.DataType
    missing: tuple[str, ...] = MISSING
    thousands: str = ""
    decimal: str = "."
    doubt: str = ""
    """Why the column cannot be used."""
    undecided: bool = False
    """Whether its mark was taken for decimals only because nothing spoke against that."""

    def read(self, cells: pa.Array) -> pa.Array:
        cells = pc.if_else(pc.is_in(cells, pa.array(self.missing)), None, cells)
        if self.thousands or self.decimal != ".":
            plain = pc.replace_substring(cells, self.thousands, "") if self.thousands else cells
            plain = pc.replace_substring(plain, self.decimal, ".")
            cells = pc.if_else(pc.match_substring_regex(plain, NUMBER), plain, cells)
        return pa.nulls(len(cells)) if self.type == pa.null() else cells.cast(self.type)


def shapes_of(cells: pa.Array) -> Shapes:
    """A zero that opens a number stays. The code 999 counts as one digit."""
    values = pc.unique(cells).drop_null()
    values = pc.if_else(pc.equal(values, _CODE), "9", values)
    _, offsets, content = values.buffers()
    starts = np.frombuffer(offsets, np.int32, len(values) + 1)
    octets = np.append(np.frombuffer(content or b"", np.uint8, starts[-1]), np.uint8(0))
    digit = (octets >= ord("0")) & (octets <= ord("9"))
    inner = np.roll(digit, 1)
    inner[starts] = False
    nines = np.where(digit & (inner | (octets != ord("0"))), np.uint8(ord("9")), octets)
    shapes = pa.StringArray.from_buffers(len(values), offsets, pa.py_buffer(nines))
    counts = pc.value_counts(shapes)[: MOST_SHAPES + 1]
    return Counter(dict(zip(*(each.to_pylist() for each in counts.flatten()), strict=True)))


def notations(columns: dict[str, Shapes], decimal: str) -> dict[str, Notation]:
    """Where a column alone cannot say what its mark means, the file's other columns do.

    `decimal` is the mark that the format speaks for: a point in JSON, a comma with semicolons.
    """
    marks = {name: _possible_marks(shapes) for name, shapes in columns.items()}
    if decimal == ".":
        marks = {name: [x for x in each if x[0] != "."] for name, each in marks.items()}
    commas = decimal == "," or any({x for _, x in each} == {","} for each in marks.values())
    return {name: _notation(name, columns[name], marks[name], commas) for name in columns}


def remarks(columns: dict[str, Shapes], found: dict[str, Notation]) -> Iterator[str]:
    """The readings that a user might not expect."""
    with_na = [name for name in columns if "NA" in columns[name] and "NA" in found[name].missing]
    if with_na and all(found[name].type == pa.string() for name in with_na):
        yield (
            f"NA is read as a missing value in {listed(with_na)}. If it is a name, "
            "write C(column, keep_missing=True) to keep its rows."
        )
    if grouped := [name for name, each in found.items() if each.thousands]:
        yield f"Thousands separators were taken out of {listed(grouped)}."


def _possible_marks(shapes: Shapes) -> list[tuple[str, str]]:
    """The marks of thousands and of decimals that suit a column which is mostly numbers."""
    numbers = [shape for shape in shapes if NUMBER_LIKE.fullmatch(shape)]
    no_words = {*numbers, *MISSING}
    words = sum(n for shape, n in shapes.items() if shape not in no_words)
    if 2 * words > sum(map(shapes.__getitem__, numbers)):
        return []

    def suits(shape: str, thousands: str, decimal: str) -> bool:
        if thousands and re.fullmatch(_GROUPED.format(thousands, decimal), shape):
            return True
        other = "," if decimal == "." else "."
        ungrouped = thousands and re.match(r"-?\d{4}", shape)
        return other not in shape and shape.count(decimal) <= 1 and not ungrouped

    marks = [("", "."), ("", ","), (",", "."), (".", ",")]
    marks = [each for each in marks if all(suits(shape, *each) for shape in numbers)]
    return marks if re.search("[.,]", "".join(numbers)) else []


def _notation(name: str, shapes: Shapes, marks: list[tuple[str, str]], commas: bool) -> Notation:
    """1.250 and 2.125 have two readings. Beside 735, 812 and the like, they are thousands."""
    (thousands, decimal), doubt = marks[0] if marks else ("", "."), ""
    swapped = decimal, "," if decimal == "." else "."
    if two_readings := not thousands and swapped in marks:
        hundreds = shapes[_HUNDREDS] if shapes[f"9{decimal}999"] else 0
        if hundreds >= _MANY_HUNDREDS:
            thousands, decimal = swapped
        elif decimal == "," and not commas:
            decimal = "."  # So the column is text, and an error wherever a number is needed.
        elif hundreds or (decimal == "." and commas):
            doubt = doubt_about(name, decimal)
    values = [shape for shape in shapes if shape not in MISSING]
    plain = [shape.replace(thousands, "").replace(decimal, ".") for shape in values]
    kind = _type(plain)
    places = kind == pa.string() and (_PLACE.search(words_of(name)) or _REGIONS & {*values})
    missing = tuple(word for word in MISSING if not (places and word == "NA"))
    return Notation(kind, missing, thousands, decimal, doubt, two_readings and not thousands)


def doubt_about(name: str, mark: str) -> str:
    return (
        f"Column {shown(name)} has values in the form of {shown(f'1{mark}250')}, whose mark may be "
        "that of decimals or of thousands. Save the data without thousands separators, and with "
        "one kind of decimal mark."
    )


def _type(shapes: list[str]) -> pa.DataType:
    truths = [shape.lower() in ("true", "false") for shape in shapes]
    if all(truths):
        return pa.bool_() if shapes else pa.null()
    numbers = all(re.match(NUMBER, x) and not _IDENTIFIER.fullmatch(x) for x in shapes)
    if any(truths) or not numbers or len(shapes) >= MOST_SHAPES - len(MISSING):
        return pa.string()
    return pa.int64() if all(x.removeprefix("-").isdigit() for x in shapes) else pa.float64()
