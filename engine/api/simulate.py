"""`simulate`: choices and times for rows of covariates."""

import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_schema.checks import require_whole
from ...data_schema.errors import DataError
from ...data_schema.formulas.expression import numbers
from ...data_schema.io.sources import BATCH_ROWS, Source
from ...data_schema.names import matches
from ...data_schema.rows import UNDECIDED
from ..likelihood.options import MAX_SEED
from ..likelihood.routing import Routing
from ..likelihood.specified import Specified
from ..numerics.arithmetic import computing
from ..observation.outcomes import Draws
from ..runtime import progress
from ..runtime.device import Device
from ..runtime.options import DeviceOptions
from .example import ROWS, TRUTH, example_covariates
from .inputs import AnyModel, route
from .signatures import takes

_STAND_IN_ROWS = 64
"""Enough of the example's rows to learn a model's terms from."""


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
            places = np.arange(low, min(low + BATCH_ROWS, ends[-1]))
            part = table.take(np.searchsorted(ends, places, "right") - 1)
            yield _with_column(part, count, np.ones(part.num_rows, np.int64)) if count else part


def _with_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    if found := matches(name, table.column_names):
        return table.set_column(table.column_names.index(found[0]), found[0], [values])
    return table.append_column(name, [values])


def _drawn(
    table: pa.Table, routing: Routing, seed: int, first_row: int, device: Device
) -> pa.Table:
    encoder, model = routing.usual.encoder, routing.usual.model
    choice, time = np.full(table.num_rows, UNDECIDED, np.int8), np.full(table.num_rows, np.nan)
    for specified, own, places, _ in routing.parts(table):
        rows = specified.encoder.encode(own, "ignored")
        if len(kept := places[rows.keep]):
            with computing():
                draws = Draws(seed, first_row + np.arange(len(kept)), device)
                law, values = specified.observation.exact, specified.values(rows.design)
                choice[kept], time[kept] = law.sample(values, draws)
        first_row += len(places)
    missing = choice == UNDECIDED if UNDECIDED in choice else None
    if grid := model.recording.grid:
        time = grid.multiple(time) * grid.width
    time /= encoder.time_scale
    choices = pa.array(encoder.labels).take(pa.array(choice, mask=missing))
    times = pa.array(time.round(12) if model.step or grid else time, mask=missing)
    return _with_column(_with_column(table, model.choice, choices), model.time, times)


@takes(DeviceOptions)
def simulate_batches(
    data: Any = None,
    model: AnyModel | None = None,
    *,
    rows: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> Iterator[pa.Table]:
    """`simulate`, a table at a time, in memory that does not grow with the rows.

    Parameters
    ----------
    data, model, rows, seed
        As for `simulate`.
    **options

    Examples
    --------
    >>> [table.num_rows for table in ddm.simulate_batches(rows=300_000, seed=1)]
    [262144, 37856]
    """
    require_whole("rows", rows, 1, 10**12)
    require_whole("seed", seed, 0, MAX_SEED)
    seed, device = fresh_seed() if seed is None else seed, DeviceOptions(**options).open_device()
    source, routing = route(data, model or TRUTH, example_rows=_STAND_IN_ROWS)
    if data is None and routing.keys is None:
        rows = rows or ROWS
        tables = _made_up(routing.usual, rows, seed)
    else:
        read = routing.columns(source, "ignored")
        tables = _resampled(source.storing(read), routing.usual.model.count, rows)
    progress.stage("Simulating")
    done = 0
    for table in tables:
        yield _drawn(table, routing, seed, done, device)
        done += table.num_rows
        progress.tick(table.num_rows / (rows or source.rows))


def _made_up(specified: Specified, rows: int, seed: int) -> Iterator[pa.Table]:
    """The example's covariates, if the model reads any."""
    for low in range(0, rows, BATCH_ROWS):
        size = min(BATCH_ROWS, rows - low)
        blank = pa.table({specified.model.choice: pa.nulls(size)})
        yield example_covariates(size, seed, low) if specified.model.has_covariates else blank


@takes(DeviceOptions)
def simulate(
    data: Any = None,
    model: AnyModel | None = None,
    *,
    rows: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> pa.Table:
    """The rows of `data`, with a choice and a time drawn for each.

    Parameters
    ----------
    data
        A path or a table, with the model's covariates. Without it, those of the example campaign
        serve, if the model has any.
    model
        A fit, or a model with a value for every parameter. By default, the example campaign's.
    rows
        Spread this many rows evenly over those of `data`.
    seed
        By default a fresh one, which the table's metadata keeps.
    **options

    Examples
    --------
    >>> ddm.simulate(None, ddm.Model(mu1=1, bound=1, ndt=0.3), rows=500, seed=1).column_names
    ['click', 'response_time']
    """
    seed = fresh_seed() if seed is None else seed
    if not (tables := list(simulate_batches(data, model, rows=rows, seed=seed, **options))):
        raise DataError("There are no rows to take covariates from.")
    return pa.concat_tables(tables).replace_schema_metadata({"seed": str(seed)})


def example_campaign(rows: int = ROWS, seed: int = 0) -> pa.Table:
    """Impressions of a 30-second ad, simulated from the paper's Table 3 (2).

    Parameters
    ----------
    rows
        How many impressions. The default is the paper's number.
    seed
        Of the random numbers.

    Examples
    --------
    >>> ddm.example_campaign(rows=1000).column_names[-2:]
    ['click', 'response_time']
    """
    return simulate(rows=rows, seed=seed, device="cpu")


def or_example(data: Any) -> Any:
    return example_campaign() if data is None else data
