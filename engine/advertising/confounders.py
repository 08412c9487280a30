"""The columns outside the model that might have decided which length a user got."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data_schema.encoding.outcome_columns import named_as_outcome
from ...data_schema.fit_file import Adequacy
from ...data_schema.io.columns import Column, is_number, is_text
from ...data_schema.io.dates import as_dates
from ...data_schema.io.sources import Source
from ...data_schema.limits import FEW_LEVELS
from ...data_schema.names import matches, words_of
from ...data_schema.rows import Floats
from ..numerics.arrays import every_nth, standardised
from .conditions import Traits

_GLANCE_ROWS = 1024
_CALENDAR = re.compile(r"\b(date|day|week|month|ts|timestamp)\b")
_TIMING = re.compile(
    r"\b(time|timing|duration|latency|delay|dwell|elapsed|played|progress|length|ms|secs?|seconds)\b"
)
_MOST_COLUMNS = 30
_FOLLOWS_TIME = 0.5
"""A number of many values that has this correlation with the time is taken to follow from it."""
_MOST_MISSING = 0.5
"""A date that more rows lack, such as that of an install, follows from the response."""


def possible_confounders(source: Source, adequacy: Adequacy, used: list[str]) -> list[str]:
    """The columns that made cells in the fit's check, then dates, and then any other traits.

    An identifier is no trait. Nor is a column that the check took to follow from the response, or
    one whose name is that of an outcome or a duration.
    """
    checked, skipped = adequacy.columns, adequacy.skipped
    names = [name for name in source.sound_names if not matches(name, used)]
    if not names or (first := next(source.tables(names, _GLANCE_ROWS), None)) is None:
        return []

    def holds_dates(column: Column) -> bool:
        if is_number(column.type):
            return bool(_CALENDAR.search(words_of(column.name)))
        return (dates := as_dates(column)) is not None and dates.null_count < len(dates)

    def holds_a_trait(column: Column) -> bool:
        if named_as_outcome(column.name) or _TIMING.search(words_of(column.name)):
            return False
        if is_text(column.type):
            return len(column.labels) < len(column.values) / 2 and column.name not in skipped
        return is_number(column.type) and column.name not in skipped

    columns = [Column(name, first[name]) for name in names]
    found = [x for x in checked if x in names] + [x.name for x in columns if holds_dates(x)]
    found += [x.name for x in columns if holds_a_trait(x)]
    return list(dict.fromkeys(found))[:_MOST_COLUMNS]


def _follows_time(column: Column, time: Floats) -> bool:
    if not is_number(column.type):
        return False
    pairs = np.array([column.numbers, time])[:, every_nth(len(time), _GLANCE_ROWS)]
    x, y = pairs[:, np.isfinite(pairs).all(0)]
    if len(np.unique(x)) <= FEW_LEVELS:  # The fit's check has judged those.
        return False
    x, y = standardised(np.array([np.searchsorted(np.sort(each), each) for each in (x, y)], float))
    return bool(abs(np.mean(x * y)) > _FOLLOWS_TIME)


def traits_of_confounders(table: pa.Table, names: list[str], time: Floats) -> Traits:
    """A row with no date, as a timeout may be, takes that of the row before it."""
    columns = {}
    for name in names:
        if (dates := as_dates(column := Column(name, table[name]))) is None:
            if not _follows_time(column, time):
                columns[name] = table[name]
        elif dates.null_count <= _MOST_MISSING * len(dates):
            columns[name] = pc.fill_null_backward(pc.fill_null_forward(dates.cast(pa.int64())))
    return Traits.of(pa.table(columns) if columns else table, columns)
