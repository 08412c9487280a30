"""`simulate`: choices and times for rows of covariates."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_schema.errors import DataError
from ...data_schema.formulas.expression import numbers
from ...data_schema.io.sources import BATCH_ROWS, Source
from ...data_schema.names import matches
from ...data_schema.rows import UNDECIDED
from ..likelihood.specified import Specified
from ..observation.response_times import draw
from ..runtime import progress
from ..runtime.device import Cpu, choose_device
from ..runtime.options import computing, require_whole
from .example import ROWS, TRUTH, example_covariates
from .inputs import ModelLike, specify


def fresh_seed() -> int:
    return secrets.randbits(31)


def _resampled(source: Source, count: str | None, rows: int | None) -> Iterator[pa.Table]:
    """The source's rows, each as often as its count says, spread evenly to make `rows` in all."""

    def counts(table: pa.Table) -> np.ndarray:
        return np.nan_to_num(numbers(table, count)).clip(0) if count else np.ones(table.num_rows)

    if not count and rows in (None, source.rows):
        yield from source.tables()
        return
    total = sum(counts(table).sum() for table in source.tables([count])) if count else source.rows
    if not total:
        raise DataError("There are no rows to take covariates from.")
    seen, scale = 0.0, (rows or total) / total
    for table in source.tables():
        ends = np.floor((seen + np.concatenate([[0], np.cumsum(counts(table))])) * scale + 0.5)
        seen += counts(table).sum()
        for low in range(int(ends[0]), int(ends[-1]), BATCH_ROWS):
            part = table.take(
                np.searchsorted(ends, np.arange(low, min(low + BATCH_ROWS, ends[-1])), "right") - 1
            )
            yield _with_column(part, count, np.ones(part.num_rows, np.int64)) if count else part


def _with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    if found := matches(name, table.column_names):
        return table.set_column(table.column_names.index(found[0]), found[0], [values])
    return table.append_column(name, [values])


def _outcomes(
    table: pa.Table, specified: Specified, seed: int, first_row: int, device: Cpu
) -> pa.Table:
    encoder, model = specified.encoder, specified.model
    rows = encoder.encode(table, "ignored")
    side, time = np.full(table.num_rows, UNDECIDED, np.int8), np.full(table.num_rows, np.nan)
    if len(rows.side):
        with computing():
            users = specified.users(rows, len(rows.side))
            side[rows.keep], time[rows.keep] = draw(
                users, specified.observation, seed, first_row, device
            )
    missing = side == UNDECIDED
    missing = missing if missing.any() else None
    mixed = isinstance(encoder.labels[0], str) != isinstance(encoder.labels[1], str)
    labels = pa.array([str(label) if mixed else label for label in encoder.labels])
    time /= encoder.time_scale
    table = _with_column(table, model.choice, labels.take(pa.array(side, mask=missing)))
    return _with_column(
        table, model.time, pa.array(time.round(12) if model.step else time, mask=missing)
    )


def simulate_batches(
    data: Any = None,
    model: ModelLike | None = None,
    *,
    rows: int | None = None,
    seed: int,
    device: str = "auto",
    threads: int | None = None,
) -> Iterator[pa.Table]:
    """`simulate`, a table at a time, in memory that does not grow with the rows."""
    require_whole("rows", rows, 1, 10**12)
    require_whole("seed", seed, 0, 2**63 - 1)
    runner = choose_device(device, threads)
    source, specified = specify(data, model or TRUTH, stand_in=example_covariates(64, 0))
    if data is None:
        rows = rows or ROWS
        sizes = ((min(BATCH_ROWS, rows - low), low) for low in range(0, rows, BATCH_ROWS))
        empty = specified.uniform
        tables: Iterator[pa.Table] = (
            pa.table({specified.model.choice: pa.nulls(size)})
            if empty
            else example_covariates(size, seed, low)
            for size, low in sizes
        )
    else:
        tables = _resampled(source, specified.model.count, rows)
    progress.stage("Simulating")
    done = 0
    for table in tables:
        yield _outcomes(table, specified, seed, done, runner)
        done += table.num_rows
        progress.tick(table.num_rows / (rows or source.rows))


def simulate(
    data: Any = None, model: ModelLike | None = None, *, seed: int | None = None, **options: Any
) -> pa.Table:
    """The rows of `data`, or made-up devices, with a choice and a time drawn for each.

    `model` is a fit, or a model with no formula; by default that of the example campaign. `rows`
    resamples the covariates to that many rows. The seed is kept in the table's metadata.
    """
    seed = fresh_seed() if seed is None else seed
    tables = list(simulate_batches(data, model, seed=seed, **options))
    if not tables:
        raise DataError("There are no rows to take covariates from.")
    return pa.concat_tables(tables).replace_schema_metadata({"seed": str(seed)})
