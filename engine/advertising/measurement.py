"""Each length's figures from its own rows, with no diffusion model.

Let g(x) be what a linear regression expects of a user's outcome y from their traits. The mean of y
at a length is estimated as the mean of g over all users, plus the mean of y - g over those who got
that length, each weighted by one over their chance of getting it. This is augmented inverse
probability weighting (Robins, Rotnitzky and Zhao, 1994). With random lengths it is right whatever
g is, and g only removes noise. No row is given a g that was fitted to it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data_schema.rows import Floats, Ints, Mask
from .assignment import MOST_UNREACHED, Assignment
from .impressions import LEAST_IN_ARM, Impressions
from .sampling_error import FOLDS, LEAST_CLUSTERS, Units

_RIDGE = 30.0
"""In rows. It keeps the effect of a rare trait near zero."""
_CHUNK = 65_536
AS_SERVED = -1
"""Means come one for each arm, and then this one of all rows at the lengths that they had."""


class Outcome(NamedTuple):
    """Something that each impression yields, such as a click or its revenue."""

    y: Floats
    spread: Floats | float = 0.0
    """The variance among the copies of a row, where it holds their mean."""


class Means(NamedTuple):
    """The means of one outcome among some users: in each arm, and lastly as served."""

    value: Floats
    covariance: Floats
    event: Floats
    """How far one more click would move each."""


@dataclass(frozen=True, eq=False)
class Group:
    """Some users' rows."""

    measurement: "Measurement"
    rows: Ints | slice

    @cached_property
    def _units(self) -> Units:
        return self.measurement.impressions.units.take(self.rows)

    @cached_property
    def _reached(self) -> Mask:
        """Which means are of every kind of user. The others cannot be adjusted, and stay plain."""
        weight = self.measurement.impressions.block.row_weight[self.rows]
        unreached = self.measurement.assignment.hardly_ever[:, self.rows] @ weight / weight.sum()
        return np.append(unreached <= MOST_UNREACHED, True)

    @cached_property
    def _shares(self) -> Floats:
        """The weight that one copy of each row has in each of the means: (arms + 1, rows)."""
        impressions = self.measurement.impressions
        weight = (impressions.block.row_weight / impressions.block.count)[self.rows]
        by_arm = self.measurement.assignment.weights(impressions, self.rows)
        by_arm = np.where(self._reached[:AS_SERVED, None], by_arm, by_arm > 0)
        shares = np.vstack([by_arm * weight, weight])
        return np.asarray(shares / (shares @ self._units.count)[:, None])

    def mean(self, x: Floats | Mask) -> Floats:
        """The mean over all of these rows, along the last axis."""
        return np.asarray(x[..., self.rows] @ (self._shares[AS_SERVED] * self._units.count))

    @property
    def share(self) -> float:
        """The share of everyone that these users are."""
        weight = self.measurement.impressions.block.row_weight
        return float(weight[self.rows].sum() / weight.sum())

    @cached_property
    def n(self) -> Floats:
        impressions = self.measurement.impressions
        counts, arms = impressions.stands_for[self.rows], len(impressions.lengths)
        return np.append(np.bincount(impressions.arm[self.rows], counts, arms)[:arms], counts.sum())

    @cached_property
    def comparable(self) -> Mask:
        """Which means rest on enough rows and clusters, and on every kind of user."""
        enough = (self.n >= LEAST_IN_ARM) & (self._units.effective(self._shares) >= LEAST_CLUSTERS)
        return np.asarray(self._reached & enough)

    def means(self, name: str, alpha: float) -> Means:
        outcome, shares, count = self.measurement.outcomes[name], self._shares, self._units.count
        y = outcome.y[self.rows]
        g = self._reached[:, None] * self.measurement.expected[name][self.rows]
        g_mean, residuals = g @ (shares[AS_SERVED] * count), (shares * (y - g)) @ count
        influence = shares * (y - g - residuals[:, None]) + shares[AS_SERVED] * (
            g - g_mean[:, None]
        )
        spread = np.broadcast_to(outcome.spread, len(outcome.y))[self.rows]
        covariance = self._units.covariance(influence) + (shares * spread * count) @ shares.T
        factor = self._units.allowance(shares, alpha)
        event = self.measurement.size_of_event[name] / self.n
        # One more event's variance keeps an arm with few clicks or none from looking certain.
        covariance = covariance * np.outer(factor, factor) + np.diag(event**2)
        return Means(np.maximum(g_mean + residuals, 0.0), covariance, event)


@dataclass(frozen=True, eq=False)
class Measurement:
    impressions: Impressions
    assignment: Assignment
    outcomes: dict[str, Outcome]

    @cached_property
    def size_of_event(self) -> dict[str, float]:
        """What an outcome comes to where it is not zero."""
        weight, sizes = self.impressions.block.row_weight, {}
        for name, (y, spread) in self.outcomes.items():
            sizes[name] = float(weight @ (y**2 + spread) / (weight @ y)) if y.any() else 1.0
        return sizes

    @cached_property
    def expected(self) -> dict[str, Floats]:
        """g for each outcome and row. The lengths are in the regression, and not in g."""
        answers, impressions = self.assignment.traits.answers, self.impressions
        if not len(answers):
            return dict.fromkeys(self.outcomes, np.zeros(len(impressions.block)))
        block, y = impressions.block, np.array([each.y for each in self.outcomes.values()])
        weight = block.row_weight * (block.count.sum() / block.row_weight.sum())
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(block), _CHUNK)]
        terms = 1 + len(answers) + len(impressions.lengths)
        moments = np.zeros((FOLDS, terms, terms + len(y)))
        for rows in chunks:
            parts = answers[:, rows], impressions.in_arm[:, rows], y[:, rows]
            xy = np.vstack([np.ones(len(weight[rows])), *parts])
            for k, moment in enumerate(moments):
                own = xy[:, (chosen := impressions.fold[rows] == k)]
                moment += (own[:terms] * weight[rows][chosen]) @ own.T
        others = moments.sum(0) - moments
        ridge = np.diag([1e-9, *[_RIDGE] * (terms - 1)])
        slopes = np.linalg.solve(others[..., :terms] + ridge, others[..., terms:])
        slopes = slopes[:, 1 : 1 + len(answers)].swapaxes(1, 2)
        usual, g = np.array([np.average(x, weights=weight) for x in answers]), np.empty(y.shape)
        for rows in chunks:
            by_fold = slopes @ (answers[:, rows] - usual[:, None])
            g[:, rows] = np.take_along_axis(by_fold, impressions.fold[None, None, rows], 0)[0]
        return dict(zip(self.outcomes, g, strict=True))
