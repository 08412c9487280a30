"""Which rows a model is trained on, and which are held out: at random, or by date."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data_schema.errors import DataError
from ...data_schema.io.columns import Column, Columns, is_number
from ...data_schema.io.dates import as_dates
from ...data_schema.names import shown
from ...data_schema.rows import Floats, Mask, Sieve
from ..data.population import Batch
from ..likelihood.specified import Specified
from ..numerics.arrays import fingerprints, generator, quantiles


def random_half(specified: Specified, sample: Batch) -> Floats:
    """How many of each row's copies go to the training half. A cluster goes whole, and one row
    of each level of a factor always goes, so that the held-out half holds none that is new."""
    block = sample.block
    if block.cluster is None:
        counts = generator("halves").binomial(block.count.astype(np.int64), 0.5) * 1.0
    else:
        counts = block.count * (fingerprints([block.cluster], len(block)) % np.uint64(2))
    design = specified.encoder.design
    for variable in design.variables(Columns(sample.table), Sieve(len(block))).values():
        if isinstance(variable, Column):
            first = np.unique(variable.codes, return_index=True)[1]
            counts[first] = np.maximum(counts[first], 1)
    return np.asarray(counts, float)


def earlier_rows(sample: Batch, name: str, at: Any) -> tuple[Mask, str]:
    """Those before a date or a number, by default the one that halves them, and that in words."""
    column = Columns(sample.table)[name]
    values = _ordered(column)
    if values.null_count or column.missing.any():
        raise DataError(f"Column {shown(name)} has empty cells, so it cannot split the rows.")
    if at is None:
        ranks = pc.rank(values, tiebreaker="min").to_numpy()
        middle = max(
            quantiles(ranks, sample.block.row_weight, [0.5])[0], np.unique(ranks)[:2].max()
        )
        cut = values[int((ranks == middle).argmax())]
    else:
        cut = _like(values, name, at)
    earlier = np.asarray(pc.less(values, cut))
    if earlier.all() or not earlier.any():
        raise DataError(f"Column {shown(name)} needs rows both before {cut} and from then on.")
    return earlier, str(cut)


def _ordered(column: Column) -> pa.ChunkedArray:
    if (dates := as_dates(column)) is not None:
        return dates
    if not is_number(column.type):
        raise DataError(
            f"Column {shown(column.name)} must hold numbers, or dates as in 2026-12-31."
        )
    return pa.chunked_array([column.numbers])


def _like(values: pa.ChunkedArray, name: str, at: Any) -> pa.Scalar:
    """A time without a zone is in that of the column."""
    kind, text = values.type, pa.scalar(str(at))
    try:
        if pa.types.is_timestamp(kind):
            naive = text.cast(pa.timestamp(kind.unit))
            return pc.assume_timezone(naive, kind.tz) if kind.tz else naive
        return text.cast(pa.float64())
    except pa.ArrowException:
        example = "a date, as 2026-12-31" if pa.types.is_temporal(kind) else "a number"
        raise DataError(
            f"Column {shown(name)} can be split at {example}, not {shown(at)}."
        ) from None
