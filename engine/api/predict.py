"""`predict` and `log_likelihood`: one output row for each input row, in order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_schema.checks import require_number
from ...data_schema.encoding.screening import OutcomeMode, has_outcomes
from ...data_schema.errors import DataError, ModelError
from ...data_schema.io.sources import Source
from ...data_schema.names import by_reason
from ...data_schema.notices import notice
from ...data_schema.rows import UNOBSERVED, Floats, Rows
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..likelihood.histograms import Bins, Simulation
from ..likelihood.options import OWN_PATHS, MethodOptions
from ..likelihood.own_paths import own_paths_loglik
from ..likelihood.routing import NO_FIT, Routed, Routing
from ..likelihood.simulated import Smoothed
from ..likelihood.specified import Specified, without_exposure_column
from ..model.workspace import Workspace
from ..numerics.arithmetic import computing
from ..prediction.expected import Forecast, forecast, simulated_times
from ..runtime import progress
from ..runtime.device import Device
from .inputs import AnyModel, as_model, fits_in, open_any, route
from .signatures import takes


def _at_exposure(data: Any, model: AnyModel, exposure: float) -> tuple[Source, Routing]:
    require_number("exposure", exposure, 0)
    if not as_model(opened := open_any(model)).two_stage:
        raise ModelError("exposure changes the first stage, and this model is single-stage.")
    if any(fit.record.adequacy.verdict == "poor" for fit in fits_in(opened)):
        notice("This fit is poor, so do not rely on what it says of another exposure.")
    source, routing = route(
        data, without_exposure_column(opened) if isinstance(opened, Model) else opened
    )
    return source, routing.changed(lambda each: each.at_exposure(float(exposure)))


def _batches(
    source: Source, routing: Routing, after: float | None, options: MethodOptions
) -> Iterator[pa.Table]:
    """With `after` None, only the log-likelihoods. Outcomes are not those of another exposure."""
    device, usual = options.open_device(), routing.usual
    mode: OutcomeMode = "optional" if usual.exposure is None else "served"
    names = [] if after is None else list(Forecast._fields)
    if names and not usual.model.deadline:
        names.remove("p_undecided")
    if after is None or (mode == "optional" and has_outcomes(usual.model, source.names)):
        names.append("log_likelihood")

    def encoded(table: pa.Table) -> tuple[int, list[tuple[Routed, Rows]]]:
        parts = routing.parts(table)
        return table.num_rows, [(x, x.specified.encoder.encode(x.table, mode)) for x in parts]

    progress.stage("Predicting")
    done, left_out = 0, Counter[str]()
    for size, parts in source.map(encoded, routing.columns(source, mode), usual.encoder.batch_rows):
        columns = {name: np.full(size, np.nan) for name in names}
        left_out += {NO_FIT: size - sum(len(rows.keep) for _, rows in parts)}
        for (specified, _, places, _), rows in parts:
            left_out.update(rows.left_out)
            if len(rows.choice):
                with computing(), progress.part(0.0):
                    batch = _Batch(rows, done, specified, options, device)
                    values = {} if after is None else batch.forecasts(after)
                    values["log_likelihood"] = batch.log_likelihoods()
                for name, column in columns.items():
                    column[places[rows.keep]] = values[name]
        done += size
        progress.tick(size / source.rows)
        yield pa.table({name: pa.array(x, from_pandas=True) for name, x in columns.items()})
    if not done:
        raise DataError("There are no rows to predict: the data is empty.")
    if left_out and usual.encoder.skips_unseen:
        notice(f"Rows that have no prediction: {by_reason(left_out)}.")


class _Batch:
    """The kept rows of one batch, with equal patterns computed once."""

    def __init__(
        self, rows: Rows, first: int, specified: Specified, options: MethodOptions, device: Device
    ) -> None:
        self.observation, self.options, self.device = specified.observation, options, device
        observed = rows.choice != UNOBSERVED
        filled = replace(rows, time=np.where(observed, rows.time, 1.0))
        self.block = Block.of(filled, specified.model.step, first).with_distinct_patterns()
        self.values, self.observed = specified.values(self.block.design), np.flatnonzero(observed)

    @cached_property
    def simulated(self) -> Smoothed | None:
        if self.options.method != "simulated":
            return None
        weight = self.block.by_pattern(self.block.count)
        return simulated_times(self.values, weight, self.observation, self.options, self.device)

    def forecasts(self, after: float) -> dict[str, Floats]:
        found = forecast(self.values, self.observation, self.device, self.simulated, after)
        return {name: x.value[self.block.pattern_of_row] for name, x in found._asdict().items()}

    def log_likelihoods(self) -> Floats:
        options, values, device = self.options, self.values, self.device
        out = np.full(len(self.block), np.nan)
        if not len(self.observed):
            return out
        rows = self.observed[self.block.with_rows(self.observed).order(self.observation.model.step)]
        block = self.block.with_rows(rows)
        if options.users == "all":
            bins = Bins.by_trial(self.observation, values, options.seed, device)
            simulation = Simulation(bins, options.paths or OWN_PATHS, options.seed, device)
            out[rows] = own_paths_loglik(block, values, simulation)
        else:
            law = self.simulated.law if self.simulated else self.observation.exact
            out[rows] = law.loglik(values, block.outcomes, Workspace(device)).rows.value
        return out


@takes(MethodOptions)
def predict_batches(
    data: Any,
    model: AnyModel,
    *,
    after: float = 0.0,
    exposure: float | None = None,
    **options: Any,
) -> Iterator[pa.Table]:
    """`predict`, a table at a time, in memory that does not grow with the rows.

    Parameters
    ----------
    data, model, after, exposure
        As for `predict`.
    **options

    Examples
    --------
    >>> sum(table.num_rows for table in ddm.predict_batches(data, fit))
    5000
    """
    require_number("after", after, 0)
    chosen = MethodOptions(**options)
    source, routing = (
        route(data, model, observed=True)
        if exposure is None
        else _at_exposure(data, model, exposure)
    )
    return _batches(source, routing.changed(Specified.for_new_rows), after, chosen)


@takes(MethodOptions)
def predict(
    data: Any,
    model: AnyModel,
    *,
    after: float = 0.0,
    exposure: float | None = None,
    **options: Any,
) -> pa.Table:
    """Each row's chance of the upper choice, mean time of each choice, and log-likelihood.

    Rows keep their order. One that is left out, as for a missing value or a new level, gets nulls.

    Parameters
    ----------
    data
        A path or a table, with the model's covariates. Choices and times are optional.
    model
        A fit, or a model with a value for every parameter.
    after
        Predict for rows with no response after this many seconds.
    exposure
        Predict as if every row had this one, in seconds.
    **options

    Examples
    --------
    >>> table = ddm.predict({"row": [1]}, ddm.Model(mu1=1, bound=1))
    >>> round(table["p_upper"][0].as_py(), 4)
    0.8808
    """
    return pa.concat_tables(predict_batches(data, model, after=after, exposure=exposure, **options))


@takes(MethodOptions)
def log_likelihood(data: Any, model: AnyModel, **options: Any) -> Floats:
    """Each row's log-likelihood, or NaN where the row is left out.

    To vary the coefficients, or for a gradient, use `likelihood`.

    Parameters
    ----------
    data
        A path or a table, with choices and times.
    model
        A fit, or a model with a value for every parameter.
    **options

    Examples
    --------
    >>> rows = {"click": [1, 0], "response_time": [0.8, 0.8]}
    >>> ddm.log_likelihood(rows, ddm.Model(mu1=1, bound=1)).round(3)
    array([-0.63, -2.63])
    """
    chosen = MethodOptions(**options)
    tables = _batches(*route(data, model, observed=True), None, chosen)
    return np.concatenate([table[0].to_numpy() for table in tables])
