"""How much response times would add to an experiment, if the model holds.

A user who nearly clicked takes longer to close the ad, so every row says something of the click
rate. By the delta method, the model's estimate of a gain has the variance g' I^-1 g. Here g is the
gain's slope by the level of each parameter, and I is the Fisher information of one row in each arm,
found by simulating rows. The assumptions under test, `start` and `sigma0`, count as unknown too.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data_schema.rows import UNDECIDED, Floats
from ..data.block import Block
from ..likelihood.specified import Specified
from ..model.parameters import ParameterValues
from ..model.workspace import Accuracy, Workspace
from ..numerics import autodiff as ad
from ..numerics.arrays import spread_evenly
from ..numerics.linalg import whitener
from ..observation.outcomes import Draws
from ..prediction.expected import COARSE, forecast
from ..runtime.device import Device

_ROWS, _USERS = 60_000, 64
"""Simulated in each arm, and the users among whom they are shared."""
_TESTED = ("start", "sigma0")
_OF_DECISIONS = ("mu1", "gamma1", "bound", "mu0", "gamma0")
"""What is estimated if the model's values were given."""


@dataclass(frozen=True)
class Information:
    specified: Specified
    users: Block
    device: Device

    @property
    def _values(self) -> ParameterValues:
        block, model = self.users, self.specified.model
        values = self.specified.values(block.design.take(spread_evenly(block.row_weight, _USERS)))
        free = model.free or tuple(filter(model.uses, _OF_DECISIONS))
        predictors = {"start": np.zeros(1)} | values.predictors
        return ParameterValues(predictors, values.n, tuple(dict.fromkeys([*free, *_TESTED])))

    def _of_one_row(self, values: ParameterValues) -> Floats:
        observation, model = self.specified.observation, self.specified.model
        pattern, rows = np.arange(_ROWS) % values.n, np.arange(_ROWS)
        drawing = replace(values, free=()).take(pattern)
        choice, time = observation.exact.sample(drawing, Draws(0, rows, self.device))
        time = np.where(choice == UNDECIDED, model.limit or np.nan, time)
        block = Block(self.users.design, pattern, choice, time, np.ones(_ROWS), None, None, rows)
        block = block.with_rows(np.flatnonzero(time > 0))
        outcomes = block.with_rows(block.order(model.step)).outcomes
        logs = observation.exact.loglik(values, outcomes, Workspace(self.device, Accuracy.ROUGH))
        scores = np.nan_to_num(ad.channels(logs.rows, values.free)[1:])
        return np.asarray(scores @ scores.T / _ROWS)

    def share_of_variance(self, arms: list[float]) -> float:
        """Of the model's estimate of a difference in click rates, to that of counting clicks."""
        values, slopes, counting = self._values, [], 0.0
        information = np.zeros((len(values.free),) * 2)
        for exposure in arms:
            own = values.at_exposure(exposure)
            p = forecast(own, self.specified.observation, self.device, tolerance=COARSE).p_upper
            rate, *slope = ad.channels(p, values.free).mean(1)
            information += self._of_one_row(own)
            counting += rate * (1 - rate)
            slopes.append(slope)
        variance = ((np.subtract(*slopes) @ whitener(information)) ** 2).sum()
        return min(float(variance / counting), 1.0)
