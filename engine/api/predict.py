"""`predict` and `log_likelihood`: one output row for each input row, in order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...data_schema.errors import DataError
from ...data_schema.names import matches
from ...data_schema.rows import UNOBSERVED, Rows
from ..data.block import Block
from ..estimation.simulated_mle import OWN_PATHS
from ..families.diffusion.family import Exact
from ..likelihood.simulated import OwnPaths, Smoothed
from ..likelihood.specified import Specified
from ..numerics.autodiff import Floats
from ..observation.mixture import Law
from ..prediction.expected import forecast, prediction_bins, smoothed
from ..runtime import progress
from ..runtime.device import Cpu
from ..runtime.options import Settings, computing
from .inputs import ModelLike, specify


class _Batch:
    """The kept rows of one batch, with equal users computed once."""

    def __init__(
        self, rows: Rows, first_row: int, specified: Specified, settings: Settings, device: Cpu
    ) -> None:
        self.specified, self.settings, self.device = specified, settings, device
        observed = rows.side != UNOBSERVED
        filled = replace(rows, time=np.where(observed, rows.time, 1.0))
        self.block = Block.of(filled, specified.model.step, first_row).with_distinct_users()
        self.users = specified.users(self.block, self.block.users)
        self.observed = np.flatnonzero(observed)
        self._smoothed: Smoothed | None = None

    @property
    def smoothed(self) -> Smoothed | None:
        if self._smoothed is None and self.settings.method == "simulated":
            mass = self.block.by_user(self.block.count)
            self._smoothed = smoothed(
                self.users, mass, self.specified.observation, self.settings, self.device
            )
        return self._smoothed

    def forecasts(self, after: float) -> dict[str, Floats]:
        observation = self.specified.observation
        columns = forecast(self.users, observation, self.device, self.smoothed, after)._asdict()
        if not observation.deadline:
            del columns["p_undecided"]
        return {name: x.value[self.block.user_of_row] for name, x in columns.items()}

    def log_likelihoods(self) -> Floats:
        settings, observation = self.settings, self.specified.observation
        out = np.full(len(self.block), np.nan)
        if not len(self.observed):
            return out
        if settings.users == "all":
            bins = prediction_bins(self.users, observation, settings.seed, self.device)
            law: Law = OwnPaths(bins, settings.paths or OWN_PATHS, settings.seed)
        else:
            law = self.smoothed or Exact(observation)
        rows = self.observed[self.block.with_rows(self.observed).order(observation.clock.step)]
        out[rows] = law.score(self.block.with_rows(rows), self.users, self.device).log.value
        return out


def _batches(
    data: Any, model: ModelLike, after: float | None, options: dict[str, Any]
) -> Iterator[pa.Table]:
    """With `after` None, only the log-likelihoods."""
    settings = Settings(**options)
    device = settings.open_device()
    source, specified = specify(data, model)
    encoder, names = specified.encoder, []
    if after is not None:
        names = [
            "p_upper",
            *["p_undecided"] * bool(specified.model.deadline),
            "mean_time_upper",
            "mean_time_lower",
        ]
    if after is None or all(
        matches(name, source.names) for name in (encoder.model.choice, encoder.model.time)
    ):
        names.append("log_likelihood")
    progress.stage("Predicting")
    done = 0
    for rows in encoder.read(source, "optional", encoder.batch_rows):
        columns = {name: np.full(len(rows.keep), np.nan) for name in names}
        if len(rows.side):
            with computing(), progress.part(0.0):
                batch = _Batch(rows, done, specified, settings, device)
                values = {} if after is None else batch.forecasts(after)
                values["log_likelihood"] = batch.log_likelihoods()
            for name, column in columns.items():
                column[rows.keep] = values[name]
        done += len(rows.keep)
        progress.tick(len(rows.keep) / source.rows)
        yield pa.table({name: pa.array(x, from_pandas=True) for name, x in columns.items()})
    if not done:
        raise DataError("There are no rows to predict: the data is empty.")


def predict_batches(
    data: Any, model: ModelLike, *, after: float = 0.0, **options: Any
) -> Iterator[pa.Table]:
    """`predict`, a table at a time, in memory that does not grow with the rows."""
    return _batches(data, model, after, options)


def predict(data: Any, model: ModelLike, *, after: float = 0.0, **options: Any) -> pa.Table:
    """Each row's chance of the upper choice, mean time of each choice, and log-likelihood.

    With `after`, the chances and times are those of a user who has not acted by then. A row that
    is left out gets nulls. The options are the fields of `Settings`.
    """
    return pa.concat_tables(_batches(data, model, after, options))


def log_likelihood(data: Any, model: ModelLike, **options: Any) -> Floats:
    """Each row's log-likelihood, or NaN where the row is left out."""
    return np.concatenate([table[0].to_numpy() for table in _batches(data, model, None, options)])
