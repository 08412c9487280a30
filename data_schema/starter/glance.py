"""The first rows of the data, and what each column's name and values suggest."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..encoding.outcome_columns import named_as_condition
from ..errors import DataError
from ..io.columns import Column, Columns, as_number, is_number, is_text
from ..io.dates import as_dates
from ..io.sources import Source
from ..names import label_key, matches, words_of
from ..rows import Floats, Ints

FEW_LEVELS = 12
_ROWS = 65_536
_EPOCH = 1e9
"""A number this large is a moment, in seconds or finer since 1970."""
_CLOCK = "started|stopped|onset|offset|timestamp|ts|at$|elapsed|rttime"
_STRAY_WORDS = 2
"""A column of numbers may hold so many words, such as "timeout"."""


@dataclass(frozen=True, eq=False)
class Look:
    """One column."""

    column: Column

    @property
    def name(self) -> str:
        return self.column.name

    def named(self, pattern: str) -> bool:
        """Whether some words of the name match this pattern."""
        return bool(re.search(rf"\b({pattern})\b", words_of(self.name)))

    @cached_property
    def _keyed(self) -> tuple[list[str], Ints]:
        keys = [label_key(label) for label in self.column.labels]
        places = {key: place for place, key in enumerate(dict.fromkeys(filter(None, keys)))}
        return list(places), np.array([places.get(key, -1) for key in keys])[self.column.codes]

    @property
    def levels(self) -> list[str]:
        """The distinct values, as they are compared."""
        return self._keyed[0]

    @property
    def codes(self) -> Ints:
        """Each row's place among the levels, or -1."""
        return self._keyed[1]

    @cached_property
    def words(self) -> list[str]:
        """The levels that are no numbers."""
        return (
            [] if is_number(self.column.type) else [x for x in self.levels if as_number(x) is None]
        )

    @cached_property
    def is_numeric(self) -> bool:
        return len(self.words) <= max(min(_STRAY_WORDS, len(self.levels) - FEW_LEVELS), 0)

    @cached_property
    def numbers(self) -> Floats:
        """With NaN for a word."""
        if not self.is_numeric:
            return np.full(len(self.codes), np.nan)
        return (
            self.column.without(self.column.is_in(self.words)) if self.words else self.column
        ).numbers

    @property
    def is_stimulus(self) -> bool:
        return named_as_condition(self.name)
        if len(self.words) > min(_STRAY_WORDS, len(self.levels) - FEW_LEVELS):
            return None
        return self.column.without(self.column.is_in(self.words)).numbers

    @cached_property
    def moments(self) -> Floats:
        """As numbers, if this is a column of timestamps or of a clock's readings. Otherwise NaN."""
        if (dates := as_dates(self.column)) is not None:
            return Column(self.name, dates.cast(pa.timestamp("ns")).cast(pa.int64())).numbers
        clock = self.named(_CLOCK) or np.mean(self.numbers > _EPOCH) > 0.5
        return np.where(clock and not pa.types.is_duration(self.column.type), self.numbers, np.nan)

    @property
    def is_clock(self) -> bool:
        return bool(np.isfinite(self.moments).any())


def glance(source: Source, names: list[str] | None = None) -> list[Look]:
    """By default, at all usable columns. A short file that lacks some may be an aborted run."""
    longest = max((member.part for member in source.members), key=lambda part: part.rows)
    whole = tuple(
        member
        for member in source.members
        if 2 * member.part.rows > longest.rows
        or all(matches(name, member.part.schema.names) for name in longest.schema.names)
    )
    source = replace(source, members=whole)
    tests = (is_number, is_text, pa.types.is_timestamp, pa.types.is_date)
    names = names or [x for x in source.sound_names if any(test(source.type(x)) for test in tests)]
    if (table := next(source.tables(names, _ROWS), None)) is None:
        with source.named():
            raise DataError("There are no rows.")
    return [Look(Columns(table)[name]) for name in names]
