"""What every estimator starts from, and what it ends in. Coefficients here are scaled ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data_schema.rows import Floats
from ..data.scan import Scanned
from ..data.storage import InMemory, Storage
from ..families.registry import observation_of
from ..likelihood.histograms import Bins
from ..likelihood.objective import Objective, Order, RowSum, Sums
from ..model.predictors import LinearPredictor
from ..model.workspace import Accuracy
from ..numerics.arithmetic import InfeasibleError
from ..observation.outcomes import OutcomeModel
from ..observation.scheme import Observation
from ..runtime.device import Device
from .contaminant_prior import ContaminantPrior
from .information import misfit
from .optimize import Optimum, maximize, refine
from .starting import starts

FEW_DECIDE = 0.01
"""Under a window, a model in which a smaller share decides in time is never the optimum: the
likelihood can rise for ever along ever slower models, of which the data is only the early tail."""
FINAL = 1e-7
"""Standard errors within which an exact search ends, so that its route leaves no trace."""
_FINAL_OF_MANY_BLOCKS = 3e-7
_NEAR = 0.03
"""Standard errors from the optimum, within which one Hessian serves to the end."""

_MEDIANS_PER_DOUBLING = 4

Penalty = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True)
class Fenced(Objective):
    """The likelihood as a search sees it: with a wall before models in which nobody decides."""

    penalty: Penalty | None = None
    """Taken off the mean log-likelihood, with its gradient."""
    prior: ContaminantPrior | None = None

    def __call__(self, theta: Floats, order: Order) -> Sums:
        sums, weight = super().__call__(theta, order), self.total_weight
        if sums.in_window < FEW_DECIDE / 2 * weight:
            raise InfeasibleError("almost nobody would decide within the window")
        if self.prior:
            sums = self._with_prior(sums, theta)
        if self.penalty is None:
            return sums
        cost, slope = self.penalty(theta)
        value, gradient = sums.value - cost * weight, sums.gradient - slope * weight
        return sums._replace(value=value, gradient=gradient)

    def _with_prior(self, sums: Sums, theta: Floats) -> Sums:
        assert self.prior is not None
        (cost, slope, bend), scale = self.prior.cost(theta, self.effective_n), 1 / self.per_weight

        def bent(curvature: Floats) -> Floats:
            return curvature + np.diag(scale * bend) if len(curvature) else curvature

        return sums._replace(
            value=sums.value - scale * cost,
            gradient=sums.gradient - scale * slope,
            tempered_outer=bent(sums.tempered_outer),
            information=bent(sums.information),
        )

    def without_prior(self, value: float, theta: Floats) -> float:
        """The log-likelihood, given this objective's value."""
        cost = self.prior.cost(theta, self.effective_n)[0] if self.prior else 0.0
        return value + cost / self.per_weight

    def few_decide(self, sums: Sums) -> bool:
        return sums.in_window < FEW_DECIDE * self.total_weight

    def refined(self, theta: Floats, tolerance: float = FINAL) -> Optimum:
        return refine(self, replace(self, accuracy=Accuracy.PRECISE), theta, tolerance)


@dataclass(frozen=True)
class Problem:
    data: Scanned
    storage: Storage
    device: Device
    optimizer: str

    @property
    def predictor(self) -> LinearPredictor:
        return self.data.scaling.predictor

    @cached_property
    def observation(self) -> Observation:
        return observation_of(self.predictor.model, self.data.summary.latest)

    def full(self, law: OutcomeModel | None = None) -> Fenced:
        """The likelihood of all the rows, by default the exact one."""
        units, summary = RowSum(self.predictor, law or self.observation.exact), self.data.summary
        # Rounded, the median is the same whichever rows the pilot holds.
        median = 2 ** (
            np.rint(_MEDIANS_PER_DOUBLING * np.log2(self.typical_time)) / _MEDIANS_PER_DOUBLING
        )
        prior = ContaminantPrior.of(self.predictor, median)
        return Fenced(self.storage, units, summary.total_weight, summary.effective_n, prior=prior)

    def pilot(self, law: OutcomeModel | None = None) -> Fenced:
        """The pilot sample's likelihood, with a workspace of its own."""
        full, block = self.full(law), self.data.pilot
        weight, storage = float(block.row_weight.sum()), InMemory.of([block], self.device)
        return replace(
            full, storage=storage, total_weight=weight, effective_n=weight * full.per_weight
        )

    def with_predictor(self, predictor: LinearPredictor) -> "Problem":
        """The same rows, for a model that differs only in parameters that have no covariates."""
        scaling = replace(self.data.scaling, predictor=predictor)
        return replace(self, data=replace(self.data, scaling=scaling))

    @cached_property
    def typical_time(self) -> float:
        return float(self.data.pilot.time_quantiles([0.5])[0])

    @property
    def bins(self) -> Bins:
        return Bins.covering(self.observation, self.typical_time, self.data.summary.latest)

    def starts(self) -> Iterator[Floats]:
        data = self.data
        return starts(self.observation.family, data.scaling, data.pilot, data.summary.earliest)

    def extend(self, start: Optimum, law: OutcomeModel | None, tolerance: float) -> Optimum:
        """From the pilot's optimum to that of all the rows.

        A pass with the Hessian costs ten without, so cheap ones come first. Where the model fits,
        the scores' outer product over all rows is a better guide than the pilot's Hessian.
        """
        full, pilot, known = self.full(law), self.pilot(law), None
        if misfit(start.sums, pilot.effective_n):
            known = start.sums.with_curvature_times(full.total_weight / pilot.total_weight)
        near = maximize(full, start.theta, _NEAR, known=known)
        return full.refined(near.theta, max(tolerance, _FINAL_OF_MANY_BLOCKS))
