"""The exact law of response times: a family's decision time, and then the non-decision time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data_schema.rows import Ints
from ..model.family import Decisions
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.arithmetic import InfeasibleError
from ..numerics.autodiff import Dual
from ..numerics.quadrature import gauss
from .nondecision import delay_steps, nondecision_time, soften
from .outcomes import Chances, Outcomes
from .response_times import ResponseTimes, in_chunks, sum_by_row
from .totals import totals

_NODES, _NODES_OF_INTERVAL, _NODES_AT_ONSET = 8, 12, 24
"""Of the quadrature over `ndt_range`, and over a rounded time's interval. A density is smooth
across either, except where it sets in: less than the stretch's own length from time 0."""
_PEAK = 40
"""A density that sets in at some time has all but its tail behind it 40 times later."""
_SPIKE, _NODES_PER_FOLD = 3.0, 8
"""If the roots of a stretch's times reach 3 times that of the peak, the density is a spike within
it. Nodes are then spaced by the log of the root, with 8 more for each factor of e."""
_LARGE_SURVIVAL, _SMALL_SURVIVAL = 0.6, 0.1
"""Above 0.6, 1 - F has all its digits. Below about 0.1, a sum over later times replaces it."""


_Weight = Callable[[Dual], Dual]


class _Rule(NamedTuple):
    """Gauss nodes in a variable that is linear in the root of time below `knee`, and logarithmic
    above it. Without a knee, it is the root itself."""

    nodes: int
    knee: float | None = None

    def variable(self, root: Dual) -> Dual:
        if not self.knee:
            return root
        return root.chain(np.arcsinh(root.value / self.knee), 1 / np.hypot(root.value, self.knee))

    def root(self, x: Dual) -> tuple[Dual, Dual | float]:
        """The inverse of `variable`, and its derivative."""
        if not self.knee:
            return x, 1.0
        sinh, cosh = self.knee * np.sinh(x.value), self.knee * np.cosh(x.value)
        return x.chain(sinh, cosh), x.chain(cosh, sinh)


def _stretches(values: ParameterValues, rows: Outcomes) -> list[tuple[Dual, Dual, _Weight]]:
    """The ends of each stretch of decision times, and the weight of a time within it.

    That is the density of the delay that leads to the row's time, or the chance of one that leads
    into its interval. With a uniform delay, that chance rises, stays level and falls.
    """
    ndt, spread = (x.take(rows.pattern) for x in nondecision_time(values))
    last, since = rows.time - ndt + spread / 2, rows.since
    if since is None:
        return [(last - spread, last, lambda _: spread**-1)]
    first = since - ndt - spread / 2
    if not values.uses("ndt_range"):
        return [(first, last, lambda _: Dual(1.0))]
    ramp = ad.where(spread.value < rows.time - since, spread, Dual(rows.time - since))
    return [
        (first, first + ramp, lambda time: (time - first) / spread),
        (first + ramp, last - ramp, lambda _: ramp / spread),
        (last - ramp, last, lambda time: (last - time) / spread),
    ]


@dataclass(frozen=True)
class Delayed(ResponseTimes):
    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        if not values.uses("ndt"):
            decisions = Decisions(rows.pattern, rows.choice, Dual(rows.time))
            return self.family.log_density(values, decisions, work)
        step, n = self.family.step, len(rows.time)
        if not step and values.uses("ndt_range"):
            return self._log_integral(values, rows, work)
        delays = int(nondecision_time(values)[1].value.max() / step) + 3 if step else 1

        def convolved(at: Ints) -> Dual:
            own = rows.take(at)
            times, weights = self._delayed_times(values, own)
            return self._log_sum(values, own, times, weights, work.for_moving_rows(delays))

        return in_chunks(n, [(np.arange(n), delays, convolved)])

    def log_interval(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        if self.family.step:
            return super().log_interval(values, rows, work)
        return self._log_integral(values, rows, work)

    def _log_sum(
        self,
        values: ParameterValues,
        rows: Outcomes,
        times: Dual,
        weights: Dual | None,
        work: Workspace,
    ) -> Dual:
        """Sums over the decision times that could lie behind each response: (terms, rows)."""
        assert rows.pattern is not None
        possible = times.value > self.family.step / 2
        if weights is not None:
            possible &= weights.value > 0
        if not len(at := np.flatnonzero(possible)):
            return Dual(np.full(len(rows.time), -np.inf))
        row, time = at % len(rows.time), times.linear(np.ravel)[at]
        decisions = Decisions(rows.pattern[row], rows.choice[row], time)
        log = self.family.log_density(values.without("delay"), decisions, work)
        if weights is not None:
            return sum_by_row(log, at, weights)
        return log if len(at) == possible.size else ad.scatter(possible.size, [(at, log)])

    def _delayed_times(self, values: ParameterValues, rows: Outcomes) -> tuple[Dual, Dual | None]:
        """The decision times and their weights, where the delay takes only a few values."""
        assert rows.pattern is not None
        ndt, spread = nondecision_time(values)
        if step := self.family.step:
            delays, chance = delay_steps(ndt, spread, step)
            pattern = rows.pattern if delays.shape[1] > 1 else np.zeros_like(rows.pattern)
            return Dual(rows.time - delays[:, pattern] * step), chance[:, pattern]
        elapsed = rows.time - ndt.take(rows.pattern)
        return soften(elapsed[None], self.onset) if self.onset else (elapsed, None)

    def _log_integral(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        """On the continuous clock, where a stretch of decision times lies behind each row."""
        ndt, spread = (Dual(x.value).take(rows.pattern).value for x in nondecision_time(values))
        latest, since = rows.time - ndt + spread / 2, rows.since
        length = spread if since is None else spread + rows.time - since
        near = latest < 2 * length

        def integral(rule: _Rule, at: Ints) -> Dual:
            own = rows.take(at)
            parts = [self._nodes(rule, *stretch) for stretch in _stretches(values, own)]
            times, weights = (ad.concatenate(each) for each in zip(*parts, strict=True))
            return self._log_sum(values, own, times, weights, work.for_moving_rows(rule.nodes))

        rules = [(~near, _Rule(_NODES if since is None else _NODES_OF_INTERVAL))]
        if near.any():
            rules.insert(0, (near, self._rule_at_onset(values, float(latest[near].max()))))
        groups = [(np.flatnonzero(own), x.nodes, partial(integral, x)) for own, x in rules]
        return in_chunks(len(rows.time), groups)

    def _rule_at_onset(self, values: ParameterValues, latest: float) -> "_Rule":
        """A start near a barrier decides almost at once, which a plain rule would step over."""
        peak = np.sqrt(_PEAK * self.family.time_scales(replace(values, free=())).onset)
        if (reach := np.sqrt(max(latest, 0.0)) / peak) < _SPIKE:
            return _Rule(_NODES_AT_ONSET)
        return _Rule(_NODES_AT_ONSET + _NODES_PER_FOLD * int(np.log(reach)), peak / 2)

    def _nodes(self, rule: "_Rule", begin: Dual, end: Dual, weight: _Weight) -> tuple[Dual, Dual]:
        """The variable is the root of time, in which even a sharp onset is smooth."""
        places, sizes = (x[:, None] for x in gauss(rule.nodes))
        ends = (soften(x, self.onset)[0] if self.onset else ad.clip(x, 1e-30) for x in (begin, end))
        low, high = (rule.variable(x**0.5) for x in ends)
        roots, slope = rule.root(low + (high - low) * places)
        times = roots * roots
        return times, roots * ((high - low) * weight(times) * slope) * (2 * sizes)

    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        return totals(self.family, values, after, until, work)

    def log_immediate(self, values: ParameterValues) -> Dual | None:
        return self.family.log_immediate(values)

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        """A large chance is 1 less that of deciding. A small one would lose its digits that way,
        so it is summed over later times, and the two are blended smoothly."""
        rest = ad.clip(1 - ad.exp(self.between(values, 0.0, limit, work).log_total), 1e-12)
        log_rest = ad.log(rest)
        if rest.value.min() > _LARGE_SURVIVAL or not self.family.time_scales(values).certain:
            return log_rest
        try:
            summed = ad.log_sum(totals(self.family, values, limit, None, work).log_mass, 1)
        except InfeasibleError:
            return log_rest
        return log_rest + (summed - log_rest) * ad.exp(-((rest / _SMALL_SURVIVAL) ** 2))
