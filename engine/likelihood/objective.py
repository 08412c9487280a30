"""A log-likelihood and its derivatives, as a sum over independent units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from ...data_schema.rows import Floats, Keys, Mask
from ..data.block import Block
from ..data.storage import Storage
from ..model.parameters import ParameterValues
from ..model.predictors import Predictor, Slopes, by_linear
from ..model.workspace import Accuracy, Workspace
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import every_nth
from ..numerics.autodiff import Dual
from ..observation.outcomes import OutcomeModel

_CHUNK, _LEAST_ROWS = 65_536, 2048
"""Scores that are held at once, so that they stay in the cache, and the fewest rows for that."""
_FAR_TAIL = 25
"""A row whose log-likelihood is this far under the median's has its score tempered."""
_DIFFERENCE, _MAX_DIFFERENCE = 5e-4, 0.01
"""The step of the Hessian's differences changes the log-likelihood of a typical row by 5e-4, and
that of no row by more than 0.01."""
_NONE = np.zeros(0)


class Order(IntEnum):
    """How much is summed. Each level includes those before it."""

    VALUE = 0
    GRADIENT = 1
    OUTER = 2
    HESSIAN = 3


class Sums(NamedTuple):
    """Sums over units, each weighted by count x weight. Parts that were not asked for are empty."""

    value: float
    in_window: float
    """The weight that is expected to decide within the window."""
    gradient: Floats
    tempered_outer: Floats = _NONE
    """The scores' outer products, with outliers tempered: a guide to the curvature."""
    information: Floats = _NONE
    """Minus the Hessian."""
    meat: Floats = _NONE
    """The outer products as they are, weighted by count x weight^2."""
    clusters: tuple[Keys, Floats] | None = None
    """Each cluster, and its summed score."""

    def with_curvature_times(self, factor: float | Mask) -> "Sums":
        outer, information = self.tempered_outer * factor, self.information * factor
        return self._replace(tempered_outer=outer, information=information)

    def plus(self, other: "Sums") -> "Sums":
        added = Sums(*(a + b for a, b in zip(self[:-1], other[:-1], strict=True)))  # type: ignore
        if self.clusters is None or other.clusters is None:
            return added
        keys, scores = (np.concatenate(x) for x in zip(self.clusters, other.clusters, strict=True))
        return added._replace(clusters=by_cluster(keys, scores))


def by_cluster(keys: Keys, scores: Floats) -> tuple[Keys, Floats]:
    unique, place = np.unique(keys, return_inverse=True)
    return unique, np.stack([np.bincount(place, column) for column in scores.T], axis=1)


class UnitLikelihood(Protocol):
    """Sums over the independent units of one block. No unit may span two blocks."""

    @property
    def predictor(self) -> Predictor: ...

    def __call__(self, theta: Floats, order: Order, block: Block, work: Workspace) -> Sums: ...


@dataclass(frozen=True)
class RowSum:
    """The likelihood in which each row is a unit."""

    predictor: Predictor
    law: OutcomeModel

    def __call__(self, theta: Floats, order: Order, block: Block, work: Workspace) -> Sums:
        values = self.predictor.values(block.design, theta, slopes=order > Order.VALUE)
        loglik, in_window = self.law.loglik(values, block.outcomes, work)
        weight, slopes = block.row_weight, self._slopes(loglik, values, block)
        summed = {name: block.by_pattern(x * weight) for name, x in slopes.items()}
        sums = Sums(
            float((loglik.value * weight).sum()),
            float((weight if in_window is None else weight * in_window).sum()),
            self.predictor.gradient(block.design, summed),
        )
        if not np.isfinite(sums.value + sums.gradient.sum()):
            raise InfeasibleError("some rows have no chance under these parameters")
        if order >= Order.OUTER:
            sums = self._with_outer_products(sums, block, Dual(loglik.value, dict(slopes)), order)
            if not np.isfinite(sums.tempered_outer).all():
                raise InfeasibleError("some rows have next to no chance under these parameters")
        if order == Order.HESSIAN:
            second = self._second_derivatives(
                block, values, loglik.broadcast(len(block)).slopes, work
            )
            sums = sums._replace(information=-self.predictor.hessian(block.design, second))
            if not np.isfinite(sums.information).all():
                raise InfeasibleError("some rows have no chance under parameters next to these")
        return sums

    def _slopes(self, loglik: Dual, values: ParameterValues, block: Block) -> Slopes:
        """Of each row, by the linear predictors."""
        stretches = self.predictor.stretches(values)
        return by_linear(loglik.broadcast(len(block)).slopes, stretches, block.pattern)

    def _with_outer_products(self, sums: Sums, block: Block, loglik: Dual, order: Order) -> Sums:
        outer, meat = np.zeros((2, len(sums.gradient), len(sums.gradient)))
        tempering, clustered = _tempering(loglik.value), []
        same = block.weight is None and tempering is None  # Then one product serves for both.
        for low in range(0, len(block), size := max(_CHUNK // len(outer), _LEAST_ROWS)):
            rows = slice(low, low + size)
            patterns = rows if block.pattern is None else block.pattern[rows]
            scores = self.predictor.scores(block.design, patterns, loglik[rows].slopes)
            weighted = scores * block.row_weight[rows]
            outer += weighted @ (scores if tempering is None else scores * tempering[rows]).T
            if order == Order.HESSIAN and not same:
                own = scores if block.weight is None else scores * block.weight[rows]
                meat += weighted @ own.T
            if order == Order.HESSIAN and block.cluster is not None:
                clustered.append(weighted.T)
        if block.cluster is not None and clustered:
            sums = sums._replace(clusters=by_cluster(block.cluster, np.vstack(clustered)))
        return sums._replace(tempered_outer=outer, meat=outer if same else meat)

    def _second_derivatives(
        self, block: Block, values: ParameterValues, slopes: Slopes, work: Workspace
    ) -> Iterator[tuple[str, Slopes]]:
        """By each pair of predictors, summed by pattern: differences of the exact slopes."""
        weight, stretches = block.row_weight, self.predictor.stretches(values)

        def slopes_at(at: ParameterValues) -> Slopes:
            # Both sides start from the same lattice, or its error would not cancel.
            return self._slopes(
                self.law.loglik(at, block.outcomes, work.detached()).rows, at, block
            )

        for name, slope in slopes.items():
            typical = np.sqrt(max(float(slope**2 @ weight / weight.sum()), 1e-3))
            delta = min(_DIFFERENCE / typical, _MAX_DIFFERENCE / max(abs(slope).max(), 1.0))
            shifted = (values.changed({name: values.predictors[name] + d}) for d in (delta, -delta))
            up, down = map(slopes_at, shifted)
            width = 2 * delta / stretches.get(name, 1.0)
            yield name, {k: block.by_pattern((up[k] - down[k]) * weight) / width for k in up}


def _tempering(logs: Floats) -> Floats | None:
    """A row far out in a tail has a score, and a curvature, in proportion to its log-likelihood.

    Its score's square would overstate that curvature, and cramp every step of a search. So it is
    multiplied by one of these factors. They are None where no row is so far out.
    """
    typical = float(np.median(logs[every_nth(len(logs), 256)]))
    if not len(far := np.flatnonzero(logs < typical - _FAR_TAIL)):
        return None
    factors = np.ones(len(logs))
    factors[far] = ((typical - logs[far]) / _FAR_TAIL) ** -1.5
    return factors


@dataclass(frozen=True)
class _Task:
    """One evaluation, as it is sent to wherever a block lives."""

    units: UnitLikelihood
    theta: Floats
    order: Order
    accuracy: Accuracy

    def __call__(self, block: Block, work: Workspace) -> Sums:
        return self.units(self.theta, self.order, block, replace(work, accuracy=self.accuracy))


@dataclass(frozen=True)
class Objective:
    """The sums over all the rows, as a function of the coefficients."""

    storage: Storage
    units: UnitLikelihood
    total_weight: float
    effective_n: float
    accuracy: Accuracy = Accuracy.USUAL

    def __call__(self, theta: Floats, order: Order) -> Sums:
        return reduce(Sums.plus, self.storage.map(_Task(self.units, theta, order, self.accuracy)))

    @property
    def per_weight(self) -> float:
        """Turns weighted sums into those of a log-likelihood, and so into standard errors."""
        return self.effective_n / self.total_weight

    @property
    def has_link(self) -> Mask:
        return self.units.predictor.has_link
