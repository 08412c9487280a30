"""What every estimator starts from, and what it ends in. Coefficients here are scaled ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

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

Penalty = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True)
class Fenced(Objective):
    """The likelihood as a search sees it: with a wall before models in which nobody decides."""

    penalty: Penalty | None = None
    """Taken off the mean log-likelihood, with its gradient."""

    def __call__(self, theta: Floats, order: Order) -> Sums:
        sums, weight = super().__call__(theta, order), self.total_weight
        if sums.in_window < FEW_DECIDE / 2 * weight:
            raise InfeasibleError("almost nobody would decide within the window")
        if self.penalty is None:
            return sums
        cost, slope = self.penalty(theta)
        value, gradient = sums.value - cost * weight, sums.gradient - slope * weight
        return sums._replace(value=value, gradient=gradient)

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
        return Fenced(self.storage, units, summary.total_weight, summary.effective_n)

    def pilot(self, law: OutcomeModel | None = None) -> Fenced:
        """The pilot sample's likelihood, with a workspace of its own."""
        full, block = self.full(law), self.data.pilot
        weight, storage = float(block.row_weight.sum()), InMemory.of([block], self.device)
        return Fenced(storage, full.units, weight, weight * full.per_weight)

    @property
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
