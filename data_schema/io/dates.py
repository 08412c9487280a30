"""Columns of dates, whether they are stored as such or written as ISO 8601 text."""

from contextlib import suppress

import pyarrow as pa

from .columns import MISSING, Column, blanked, is_text


def as_dates(column: Column) -> pa.ChunkedArray | None:
    """Timestamps, or None for anything else, such as 1/2/2026, which could be two days."""
    values = column.values.cast(column.type)
    if pa.types.is_timestamp(column.type):
        return values
    if pa.types.is_date(column.type):
        return values.cast(pa.timestamp("us"))
    for zone in (None, "UTC") if is_text(column.type) else ():
        with suppress(pa.ArrowInvalid):
            return blanked(values.cast(pa.large_string()), MISSING).cast(pa.timestamp("ns", zone))
    return None
