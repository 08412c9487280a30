"""A weak prior on the times and choices of contaminants.

A handful of guesses says little about their law, and none says nothing. If all idle people close
the ad, their share of clicks has its maximum at the end of its link. And a component that is free
to move into the bulk of the times stands in for whatever the model lacks. The prior keeps these
estimates finite and in their place. It touches neither the shares nor the decisions' parameters.
"""

from typing import NamedTuple, Self

import numpy as np

from ...data_schema.formulas.formula import INTERCEPT
from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import CONTAMINANT_DEFAULTS, GUESS, IDLE, PARAMETERS
from ..model.parameters import LINK, Point
from ..model.predictors import LinearPredictor

_GUESS_TIME, _IDLE_TIME = 0.25, 10.0
LATEST_GUESS, _EARLIEST_IDLE = 0.5, 3.0
"""In multiples of the data's median time: where each median is expected, and how near it can be."""
_NARROWEST_GUESS = 20.0
"""Guesses that share one time would take `guess_shape` to infinity."""
_NARROWEST_IDLE = 2.0
"""A larger `idle_shape` would claim to know that no idle response lies among the decisions."""
_SPREADS = {
    **{GUESS.time: 1.0, GUESS.upper: 2.5, GUESS.shape: 0.8},
    **{IDLE.time: 1.5, IDLE.upper: 2.5, IDLE.shape: 1.0},
}
"""The standard deviation of each Gaussian, on the link's scale."""
_STEEPNESS = 10.0
"""The cost for each row, over the cubed distance past a wall. No gain in fit can outweigh it."""


def expected_contaminants(model: Model, median: float) -> Point:
    """The prior's centre, for data with this median time."""
    guess_time = max(_GUESS_TIME * median, model.recording.after)
    return CONTAMINANT_DEFAULTS | {GUESS.time: guess_time, IDLE.time: _IDLE_TIME * median}


class ContaminantPrior(NamedTuple):
    """Each array has an entry for every coefficient. Only intercepts have a prior."""

    centre: Floats
    precision: Floats
    wall: Floats
    side: Floats
    """1 where values above the wall are barred, -1 where those below are, and otherwise 0."""

    @classmethod
    def of(cls, predictor: LinearPredictor, median: float) -> Self | None:
        prior = cls(*np.zeros((4, len(predictor.owners))))
        centres = expected_contaminants(predictor.model, median)
        walls = {
            GUESS.time: (LATEST_GUESS * median, 1),
            IDLE.time: (_EARLIEST_IDLE * median, -1),
            GUESS.shape: (_NARROWEST_GUESS, 1),
            IDLE.shape: (_NARROWEST_IDLE, 1),
        }
        for name in centres.keys() & predictor.slices.keys():
            if INTERCEPT in (terms := predictor.terms[name]):
                j = predictor.slices[name].start + terms.index(INTERCEPT)
                prior.centre[j] = LINK[PARAMETERS[name].link](centres[name])
                prior.precision[j] = _SPREADS[name] ** -2
                wall, prior.side[j] = walls.get(name, (1.0, 0))
                prior.wall[j] = np.log(wall)
        return prior if prior.precision.any() else None

    def cost(self, theta: Floats, rows: float) -> tuple[float, Floats, Floats]:
        """Minus the log prior, with its first and second derivative by each coefficient."""
        away, steep = theta - self.centre, _STEEPNESS * rows
        past = np.maximum(self.side * (theta - self.wall), 0.0)
        return (
            float(self.precision @ away**2 / 2 + steep * (past**3).sum()),
            self.precision * away + 3 * steep * self.side * past**2,
            self.precision + 6 * steep * past,
        )
