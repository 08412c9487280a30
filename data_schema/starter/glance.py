"""A sample of the data, and what each column's name and values suggest."""

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..encoding.model_source import ABORTED
from ..encoding.outcome_columns import named_as_condition
from ..errors import DataError
from ..io.columns import Column, Columns, as_number, is_number, is_text
from ..io.dates import as_dates
from ..io.sources import Source
from ..limits import FEW_LEVELS
from ..names import label_key, matches, words_of
from ..rows import Floats, Ints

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
        if is_number(self.column.type):
            return []
        return [level for level in self.levels if as_number(level) is None]

    @cached_property
    def is_numeric(self) -> bool:
        return len(self.words) <= max(min(_STRAY_WORDS, len(self.levels) - FEW_LEVELS), 0)

    @cached_property
    def numbers(self) -> Floats:
        """With NaN for a word."""
        if not self.is_numeric:
            return np.full(len(self.codes), np.nan)
        if not self.words:
            return self.column.numbers
        return self.column.without(self.column.is_in(self.words)).numbers

    @property
    def is_stimulus(self) -> bool:
        return named_as_condition(self.name)

    def named_just(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, words_of(self.name)))

    @property
    def spelt(self) -> str:
        """Its name, as a formula or a filter has it."""
        plain = self.name.isidentifier() and not keyword.iskeyword(self.name)
        return self.name if plain else f"`{self.name}`"

    def matching(self, pattern: str) -> list[str]:
        """The labels that this pattern is found in, in any letter case, if there are few."""
        labels = dict.fromkeys(self.column.labels if self.is_discrete else ())
        return [label for label in labels if label and re.search(pattern, label_key(label))]

    @property
    def is_discrete(self) -> bool:
        return len(self.levels) <= FEW_LEVELS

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


def cells_of(*codes: Ints) -> Ints:
    """A number for each combination of codes."""
    return np.asarray(np.ravel_multi_index([x + 1 for x in codes], [x.max() + 2 for x in codes]))


def glance(source: Source, made: Sequence[str] = ()) -> list[Look]:
    """At the usable columns, and at these, in the same rows each time and in their order."""
    tests = (is_number, is_text, pa.types.is_timestamp, pa.types.is_date)
    names = [x for x in source.sound_names if any(test(source.type(x)) for test in tests)]
    names = list(dict.fromkeys([*names, *map(source.column, made)]))
    table, _ = source.sample(names, _ROWS)
    if not table.num_rows:
        with source.named():
            raise DataError("There are no rows.")
    looks = [Look(Columns(table)[name]) for name in names]
    return [x for x in looks if x.name in made or (x.name.isprintable() and "`" not in x.name)]


def whole_runs(source: Source) -> Source:
    """Without the short files that lack some columns, before it is known which ones matter."""
    longest = max((member.part for member in source.members), key=lambda part: part.rows)
    whole = tuple(
        member
        for member in source.members
        if member.part.rows > ABORTED * longest.rows
        or all(matches(name, member.part.schema.names) for name in longest.schema.names)
    )
    return replace(source, members=whole)
