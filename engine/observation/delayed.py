"""The exact law of response times: a family's decision time, and then the non-decision time."""

from dataclasses import dataclass

import numpy as np

from ...data_schema.rows import Floats, Ints
from ..model.family import Decisions
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.arithmetic import InfeasibleError
from ..numerics.autodiff import Dual
from ..numerics.quadrature import gauss
from .nondecision import delay_steps, nondecision_time, soften
from .outcomes import Chances, Outcomes
from .response_times import ResponseTimes
from .totals import totals

_MAX_TERMS = 250_000
"""Rows times delays that are held at once."""
_NODES, _NODES_AT_ONSET = 8, 24
"""Of the quadrature over `ndt_range`. A density is smooth across it, except where it sets in."""
_NEAR_ONSET = 1.5
"""It sets in for the rows that are within this many times `ndt_range` of ndt."""
_LARGE_SURVIVAL, _SMALL_SURVIVAL = 0.6, 0.1
"""Above 0.6, 1 - F has all its digits. Below about 0.1, a sum over later times replaces it."""


@dataclass(frozen=True)
class Delayed(ResponseTimes):
    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        if not values.uses("ndt"):
            decisions = Decisions(rows.pattern, rows.choice, Dual(rows.time))
            return self.family.log_density(values, decisions, work)
        step, n = self.family.step, len(rows.time)
        ndt, spread = (Dual(x.value).take(rows.pattern).value for x in nondecision_time(values))
        if step or not values.uses("ndt_range"):
            groups = {int(spread.max() / step) + 3 if step else 1: np.arange(n)}
        else:
            near = rows.time - ndt < _NEAR_ONSET * spread
            groups = {_NODES_AT_ONSET: np.flatnonzero(near), _NODES: np.flatnonzero(~near)}
        parts = []
        for delays, group in groups.items():
            for low in range(0, len(group), size := _MAX_TERMS // delays + 1):
                at, own = group[low : low + size], work.for_moving_rows(delays)
                parts.append((at, self._log_convolved(values, rows.take(at), delays, own)))
        return parts[0][1] if len(parts) == 1 else ad.scatter(n, parts)

    def _log_convolved(
        self, values: ParameterValues, rows: Outcomes, delays: int, work: Workspace
    ) -> Dual:
        """Sums over the decision times that could lie behind each response time."""
        assert rows.pattern is not None
        times, weights = self._decision_times(values, rows.pattern, rows.time, delays)
        possible = times.value > self.family.step / 2
        if weights is not None:
            possible &= weights.value > 0
        if not len(at := np.flatnonzero(possible)):
            return Dual(np.full(len(rows.time), -np.inf))
        row, time = at % len(rows.time), times.linear(np.ravel)[at]
        decisions = Decisions(rows.pattern[row], rows.choice[row], time)
        log = self.family.log_density(values.without("delay"), decisions, work)
        log = log if len(at) == possible.size else ad.scatter(possible.size, [(at, log)])
        if weights is None:
            return log
        return ad.log_sum(log.linear(lambda x: x.reshape(possible.shape)) + ad.log(weights), 0)

    def _decision_times(
        self, values: ParameterValues, pattern: Ints, time: Floats, nodes: int
    ) -> tuple[Dual, Dual | None]:
        """The decision times behind each response time, and their weights: (delays, rows)."""
        (ndt, spread), onset = nondecision_time(values), self.onset
        if step := self.family.step:
            delays, chance = delay_steps(ndt, spread, step)
            pattern = pattern if delays.shape[1] > 1 else np.zeros_like(pattern)
            return Dual(time - delays[:, pattern] * step), chance[:, pattern]
        middle, spread = time - ndt.take(pattern), spread.take(pattern)
        if nodes == 1:
            return soften(middle[None], onset) if onset else (middle, None)
        # The variable is the root of time, in which even a sharp onset is smooth.
        places, weights = gauss(nodes)
        ends = (middle + half for half in (spread / 2, -spread / 2))
        high, low = ((soften(x, onset)[0] if onset else ad.clip(x, 1e-30)) ** 0.5 for x in ends)
        roots = low + (high - low) * places[:, None]
        return roots * roots, roots * ((high - low) / spread) * (2 * weights[:, None])

    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        return totals(self.family, values, after, until, work)

    def log_immediate(self, values: ParameterValues) -> Dual | None:
        return self.family.log_immediate(values)

    def log_within(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        return ad.log_sum(totals(self.family, values, 0.0, limit, work).log_mass, 1)

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        """A large chance is 1 less that of deciding. A small one would lose its digits that way,
        so it is summed over later times, and the two are blended smoothly."""
        rest = ad.clip(1 - ad.exp(self.log_within(values, limit, work)), 1e-12)
        log_rest = ad.log(rest)
        if rest.value.min() > _LARGE_SURVIVAL or not self.family.time_scales(values).certain:
            return log_rest
        try:
            summed = ad.log_sum(totals(self.family, values, limit, None, work).log_mass, 1)
        except InfeasibleError:
            return log_rest
        return log_rest + (summed - log_rest) * ad.exp(-((rest / _SMALL_SURVIVAL) ** 2))
