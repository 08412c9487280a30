"""Rows of which a share follows another law, as lapses do."""

from dataclasses import dataclass

import numpy as np

from ...data_schema.rows import UNDECIDED, Choices, Floats
from ...data_schema.spec.parameters import PARAMETERS
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from .outcomes import Chances, Draws, OutcomeModel, Outcomes, RowLoglik

LAPSE_COUNTER = 0xFFFFFFF0
"""The place in each row's random stream that lapses draw from. Its first number says whether the
row lapses, and the next two how."""


@dataclass(frozen=True)
class Mixture:
    """A row's likelihood is (1 - share) that of `inner` + share that of `other`."""

    inner: OutcomeModel
    other: OutcomeModel
    share: str
    """The name of the parameter."""
    counter: int
    """Where in each row's random stream it draws. Each mixture needs a place of its own."""

    def _rest(self, values: ParameterValues) -> ParameterValues:
        return values.without(PARAMETERS[self.share].owner)

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        share = values.natural(self.share).take(rows.pattern)
        inner = self.inner.loglik(self._rest(values), rows, work)
        other = self.other.loglik(values, rows, work)
        loglik = ad.log_add(inner.rows + ad.log(1 - share), other.rows + ad.log(share))
        return inner._replace(rows=loglik)

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        def weighted(part: OutcomeModel, own: ParameterValues, weight: Dual) -> Chances:
            later = part.chances(own, after, work)
            whole = part.chances(own, 0.0, work) if after else later
            return later.scaled(ad.log(weight) - whole.log_total)

        share = values.natural(self.share)
        inner = weighted(self.inner, self._rest(values), 1 - share)
        return inner.plus(weighted(self.other, values, share))

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        choice, time = self.inner.sample(self._rest(values), draws)
        chosen = draws.uniforms(self.counter)[0] < values.natural(self.share).value
        others = values.take(chosen), draws._replace(rows=draws.rows[chosen])
        choice[chosen], time[chosen] = self.other.sample(*others)
        return choice, time


@dataclass(frozen=True)
class Uniform:
    """Any choice, at any time up to the span, all equally likely."""

    choices: int
    span: float
    step: float
    counter: int
    """That of its mixture."""

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        """A new row may come later than the span of the rows that were fitted."""
        possible = (rows.time <= self.span * (1 + 1e-6)) & (rows.choice != UNDECIDED)
        log_mass = np.log((self.step or 1.0) / (self.choices * self.span))
        return RowLoglik(Dual(np.where(possible, log_mass, -np.inf)))

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        begin = np.floor(after / self.step + 1e-6) * self.step if self.step else after
        seconds = Dual(np.full((1, self.choices), self.span - begin))
        return Chances(ad.log(seconds), Dual((begin + self.span + self.step) / 2))

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        _, coin, place, _ = draws.uniforms(self.counter)
        choice, time = ((1 - coin) * self.choices).astype(np.int8), place * self.span
        return choice, np.ceil(time / self.step) * self.step if self.step else time
