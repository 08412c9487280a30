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
from ..estimation.estimates import critical_value
from .assignment import Assignment
from .impressions import LEAST_IN_ARM, Impressions
from .sampling_error import FOLDS, Units, folds_of

_RIDGE = 30.0
"""In rows. It keeps the effect of a rare trait near zero."""
_CHUNK = 65_536
_MOST_UNREACHED = 0.05
"""A length is not comparable if more than this share of the users hardly ever get it."""
_LEAST_CLUSTERS = 2.0


class Outcome(NamedTuple):
    """Something that each impression yields, such as a click or its revenue."""

    y: Floats
    spread: Floats | float = 0.0
    """The variance among the copies of a row, where it holds their mean."""


class Means(NamedTuple):
    """Of one outcome among some users: at each length, and lastly at the lengths as served."""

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
        return self.measurement.units.take(self.rows)

    @cached_property
    def _shares(self) -> Floats:
        """That of one copy of each row in each of the means: (arms + 1, rows)."""
        impressions = self.measurement.impressions
        weight = (impressions.block.row_weight / impressions.block.count)[self.rows]
        by_arm = self.measurement.assignment.weights(impressions, self.rows)
        shares = np.vstack([by_arm * weight, weight])
        return np.asarray(shares / (shares @ self._units.count)[:, None])

    def mean(self, x: Floats | Mask) -> Floats:
        """Over all of these rows, along the last axis."""
        return np.asarray(x[..., self.rows] @ (self._shares[-1] * self._units.count))

    @property
    def share(self) -> float:
        """Of everyone."""
        weight = self.measurement.impressions.block.row_weight
        return float(weight[self.rows].sum() / weight.sum())

    @cached_property
    def n(self) -> Floats:
        impressions = self.measurement.impressions
        counts, arms = impressions.stands_for[self.rows], len(impressions.lengths)
        return np.append(np.bincount(impressions.arm[self.rows], counts, arms)[:arms], counts.sum())

    @cached_property
    def _clusters(self) -> Floats:
        clustered = self._units.cluster is not None
        return self._units.effective(self._shares) if clustered else np.full(len(self.n), np.inf)

    @cached_property
    def comparable(self) -> Mask:
        """Which arms have enough rows and clusters, and of every kind of user."""
        reached = self.mean(self.measurement.assignment.hardly_ever) <= _MOST_UNREACHED
        return reached & ((self.n >= LEAST_IN_ARM) & (self._clusters >= _LEAST_CLUSTERS))[:-1]

    def _for_few_clusters(self, alpha: float) -> Floats:
        """The factor of a standard error that makes a normal interval one of Student's t."""
        from scipy.special import stdtrit

        freedom = np.where(self._clusters >= _LEAST_CLUSTERS, self._clusters - 1, np.nan)
        reach = stdtrit(np.minimum(freedom, 1e9), 1 - alpha / 2)
        return np.asarray(np.sqrt(1 + 1 / freedom) * reach / critical_value(alpha))

    def means(self, name: str, alpha: float) -> Means:
        outcome, shares, count = self.measurement.outcomes[name], self._shares, self._units.count
        expected = self.measurement.expected[name]
        y, g, g_mean = outcome.y[self.rows], expected[self.rows], self.mean(expected)
        residuals = shares @ (count * (y - g))
        influence = shares * (y - g - residuals[:, None]) + shares[-1] * (g - g_mean)
        spread = np.broadcast_to(outcome.spread, len(outcome.y))[self.rows]
        covariance = self._units.covariance(influence) + (shares * spread * count) @ shares.T
        factor = self._for_few_clusters(alpha)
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
    def units(self) -> Units:
        return Units.of(self.impressions.block)

    @cached_property
    def fold(self) -> Ints:
        return folds_of(self.impressions.block)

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
                own = xy[:, (chosen := self.fold[rows] == k)]
                moment += (own[:terms] * weight[rows][chosen]) @ own.T
        others = moments.sum(0) - moments
        ridge = np.diag([1e-9, *[_RIDGE] * (terms - 1)])
        slopes = np.linalg.solve(others[..., :terms] + ridge, others[..., terms:])
        slopes = slopes[:, 1 : 1 + len(answers)].swapaxes(1, 2)
        usual, g = np.array([np.average(x, weights=weight) for x in answers]), np.empty(y.shape)
        for rows in chunks:
            by_fold = slopes @ (answers[:, rows] - usual[:, None])
            g[:, rows] = np.take_along_axis(by_fold, self.fold[None, None, rows], 0)[0]
        return dict(zip(self.outcomes, g, strict=True))
