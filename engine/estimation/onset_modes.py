"""The modes of a mixture's likelihood along ndt.

A row that comes before ndt has to be a lapse or a guess, and one soon after it may be either. So
the likelihood dips each time that ndt passes an early row, and a search stays between the two rows
where it began. This walks ndt from row to row, and refits the other parameters on the way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...data_schema.rows import UNDECIDED, Floats, Ints, Mask
from ...data_schema.spec.parameters import GUESS
from ..likelihood.objective import Order, Sums
from ..model.parameters import LINK
from ..model.workspace import Accuracy
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import fingerprints
from ..observation.nondecision import nondecision_time
from .optimize import Optimum, attempt, maximize
from .problem import Fenced, Problem
from .starting import direction

_EARLY_SHARE = 0.4
"""ndt is tried before each row among this share of the earliest."""
_LEAD = 5.0
"""The first decision of a sample comes about this many times the family's onset after ndt."""
_SPACING, _MAX_STOPS = 0.4, 16
"""Stops of the walk are at least this share of that lead apart, and so many at most each way."""
_HOPELESS, _PROMISING, _MAX_STARTS = 12.0, 3.0, 4
"""A walk ends this far under the best log-likelihood. Stops within 3 of it are searched from."""
_TOLERANCE = 0.7
"""Standard errors within which the other parameters are refitted at a stop."""
_MAX_GROUPS = 8
"""Up to so many conditions with an ndt of their own are walked one by one."""


@dataclass(frozen=True)
class _Held:
    """A `Target` that is flat in some coefficients, so that a search leaves them where they are."""

    objective: Fenced
    free: Mask

    @property
    def total_weight(self) -> float:
        return self.objective.total_weight

    @property
    def per_weight(self) -> float:
        return self.objective.per_weight

    @property
    def has_link(self) -> Mask:
        return self.objective.has_link

    def __call__(self, theta: Floats, order: Order) -> Sums:
        sums = self.objective(theta, max(order, Order.OUTER))
        outer = sums.tempered_outer * np.outer(self.free, self.free)
        return sums._replace(gradient=sums.gradient * self.free, tempered_outer=outer)


@dataclass(frozen=True)
class _Walk:
    """Along one direction of the coefficients of ndt, from an optimum."""

    problem: Problem
    objective: Fenced
    optimum: Optimum
    along: Floats
    rows: Ints
    """Those whose ndt it moves."""

    def stops(self) -> tuple[Floats, Floats]:
        """The factors of ndt at which each early row is the first decision, ascending.

        With them comes the share of all rows that are then too early to be decisions.
        """
        block, family = self.problem.data.pilot, self.problem.observation.family
        values = self.problem.predictor.values(block.design, self.optimum.theta)
        lead = max(_LEAD * family.time_scales(values).onset, family.step)
        pattern, weight = block.pattern_of_row[self.rows], block.row_weight[self.rows]
        ndt, spread = (x.take(pattern).value for x in nondecision_time(values))
        factors = (block.time[self.rows] - lead + spread / 2) / ndt
        order = np.argsort(factors)
        before = np.cumsum(weight[order]) - weight[order]
        early = (before < _EARLY_SHARE * weight.sum()) & (factors[order] > 0)
        factors, before = factors[order][early], before[early] / block.row_weight.sum()
        apart = np.unique(np.floor(factors * ndt.mean() / (_SPACING * lead)), return_index=True)[1]
        return factors[apart], before[apart]

    def heights(self) -> Iterator[tuple[float, Floats]]:
        """The log-likelihood at each stop, less the optimum's, and the coefficients there."""
        factors, before = self.stops()
        objective = replace(self.objective, accuracy=Accuracy.ROUGH)
        if (top := attempt(objective, self.optimum.theta, Order.VALUE)) is None:
            return
        predictor, block = self.problem.predictor, self.problem.data.pilot
        held = _Held(objective, np.array(predictor.owners) != "ndt")
        own = predictor.values(block.design, self.optimum.theta).natural("ndt")
        link = LINK[predictor.model.link("ndt")]
        ndt = own.take(block.pattern_of_row[self.rows]).value.mean()
        for way in (np.flatnonzero(factors < 1)[::-1], np.flatnonzero(factors >= 1)):
            theta, reached = self.optimum.theta, 1.0
            for stop in way[:_MAX_STOPS]:
                theta = theta + self.along * (link(factors[stop] * ndt) - link(reached * ndt))
                theta, reached = self._with_share(theta, before[stop]), factors[stop]
                try:
                    theta, sums, distance = maximize(held, theta, _TOLERANCE)
                except InfeasibleError:
                    break
                height = (sums.value - top.value) * objective.per_weight
                yield height + min(distance, _TOLERANCE) ** 2 / 2, theta
                if height < -_HOPELESS:
                    break

    def _with_share(self, theta: Floats, least: float) -> Floats:
        """A share that has run off to zero has no slope, and would never come back."""
        predictor, block = self.problem.predictor, self.problem.data.pilot
        name = next((x for x in (GUESS.share, "lapse") if x in predictor.slices), None)
        if name is None:
            return theta
        now = predictor.values(block.design, theta).predictors[name].mean()
        wanted = LINK["logit"](min(least + 1 / self.objective.effective_n, _EARLY_SHARE))
        return theta + direction(name, predictor, block, max(wanted - now, 0.0))


def _directions(problem: Problem) -> list[tuple[Floats, Ints]]:
    """For each condition that has an ndt of its own, or else for all: its direction and rows."""
    predictor, block = problem.predictor, problem.data.pilot
    decided, terms = block.choice != UNDECIDED, len(predictor.terms["ndt"])
    if 1 < terms <= _MAX_GROUPS:
        keys = fingerprints(block.design["ndt"], block.design.n)
        if len(groups := [keys == key for key in np.unique(keys)[: terms + 1]]) == terms:
            rows = (np.flatnonzero(decided & own[block.pattern_of_row]) for own in groups)
            moves = (direction("ndt", predictor, block, own) for own in groups)
            return [(move, at) for move, at in zip(moves, rows, strict=True) if len(at)]
    return [(direction("ndt", predictor, block), np.flatnonzero(decided))]


def starts_along_ndt(problem: Problem, objective: Fenced, optimum: Optimum) -> list[Floats]:
    """The points from which a search might reach a higher mode than this one, the best first."""
    model = problem.predictor.model
    if "ndt" not in model.free or not (model.uses("lapse") or model.uses(GUESS.share)):
        return []
    walks = (_Walk(problem, objective, optimum, *each) for each in _directions(problem))
    stops = sorted((stop for walk in walks for stop in walk.heights()), key=lambda x: -x[0])
    best = max([0.0, *(height for height, _ in stops)])
    return [theta for height, theta in stops if height > best - _PROMISING][:_MAX_STARTS]
