"""Columns of dates, whether they are stored as such or written as ISO 8601 text."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from ..names import listed, shown
from .columns import MISSING_NUMBER, Column, blanked, is_text

_DIGITS = 9
"""The difference of two large numbers is rounded to so many decimals, which removes their noise."""


def as_dates(column: Column) -> pa.ChunkedArray | None:
    """Timestamps, or None for anything else, such as 1/2/2026, which could be two days."""
    values = column.values.cast(column.type)
    if pa.types.is_timestamp(column.type):
        return values
    if pa.types.is_date(column.type):
        return values.cast(pa.timestamp("us"))
    for zone in (None, "UTC") if is_text(column.type) else ():
        with suppress(pa.ArrowInvalid):
            return blanked(values.cast(pa.large_string()), MISSING_NUMBER).cast(
                pa.timestamp("ns", zone)
            )
    return None


def difference(later: Column, earlier: Column, kind: pa.DataType) -> pa.ChunkedArray:
    """One column less another: a duration for timestamps, and otherwise a number in their unit."""
    if later.missing.all() or earlier.missing.all():
        return pa.chunked_array([pa.nulls(len(later.values), kind)])
    if pa.types.is_integer(later.type) and pa.types.is_integer(earlier.type):
        return pc.subtract(*(x.values.cast(pa.int64()) for x in (later, earlier))).cast(kind, False)
    if kind == pa.float64():
        gaps = np.round(later.numbers - earlier.numbers, _DIGITS)
        return pa.chunked_array([pa.array(gaps, from_pandas=True)])
    ends = _timestamps(later), _timestamps(earlier)
    if len({dates.type.tz is None for dates in ends}) > 1:
        raise DataError(f"Only one of {listed([later.name, earlier.name])} has a time zone.")
    return pc.subtract(*(dates.cast(pa.timestamp("ns")) for dates in ends))


def _timestamps(column: Column) -> pa.ChunkedArray:
    if (dates := as_dates(column)) is None:
        raise DataError(
            f"Column {shown(column.name)} must hold timestamps in ISO 8601, such as "
            f"2026-03-01 14:05:09.250. It holds {listed(column.labels[:2])}."
        )
    return dates
