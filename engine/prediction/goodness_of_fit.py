"""Observed outcomes beside what a model expects of the same rows, by the exact method."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data_schema.rows import LOWER, UNDECIDED, UPPER, Floats, Ints, Mask
from ..data.block import Block
from ..estimation.expected_shares import JUST_AFTER_ZERO
from ..likelihood.specified import Specified
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics.arrays import quantile_groups, quantiles, spread_evenly
from ..numerics.autodiff import Dual
from ..observation.nondecision import nondecision_time
from ..observation.outcomes import Outcomes
from ..runtime.device import Device
from .expected import COARSE, Forecast, forecast

_BINS, _SHOWN_TIMES = 60, 0.995
"""At most so many bins, up to this quantile of the times."""
_PARTS = 3
"""Of a bin, unless it has few enough steps to take each."""
_CURVE_ROWS = 400
"""Rows whose densities are averaged for a fitted curve."""
_GROUPS, _GROUP_ROWS = 10, 5
"""Of rows with a like drift, and how many of each choice a group needs to be shown."""


def expected(specified: Specified, block: Block, device: Device, after: float = 0.0) -> Forecast:
    """For each row. Immediate decisions are not counted, since data leaves them out."""
    block, model = block.with_distinct_patterns(), specified.model
    if model.decides_at_once:
        after = max(after, JUST_AFTER_ZERO)
    values = specified.values(block.design)
    result = forecast(values, specified.observation, device, after=after, tolerance=COARSE)
    return Forecast(*(Dual(x.value[block.pattern_of_row]) for x in result))


def group_means(y: Floats, weight: Floats, count: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Each group's weighted mean, and its standard error."""
    total = np.bincount(group, weight)
    mean = np.bincount(group, weight * y) / total
    return mean, np.sqrt(np.bincount(group, (weight * (y - mean[group])) ** 2 / count)) / total


def _binned(times: Floats, weight: Floats, edges: Floats) -> Floats:
    """A bin holds its upper edge."""
    span = (0, edges[-1])
    return np.asarray(np.histogram(times * (1 - 1e-9), len(edges) - 1, span, weights=weight)[0])


class Times(NamedTuple):
    """One choice's response times."""

    edges: Floats
    observed: Floats
    """The share of this choice's rows in each bin."""
    fitted: Floats
    effective_n: float
    shares: tuple[float, float]
    """Of all rows: observed, and fitted."""
    means: tuple[float, float]

    @property
    def misplaced(self) -> float:
        """The total variation distance: the share of rows that would have to change bins."""
        gaps = self.observed - self.fitted
        return float(abs(gaps).sum() + abs(gaps.sum())) / 2

    @property
    def noise(self) -> float:
        """What `misplaced` would be, on average, if the model were true."""
        return float(np.sqrt(self.fitted / (2 * np.pi * self.effective_n)).sum())


class SlowErrors(NamedTuple):
    """The upper choice's mean time less the lower's, in groups of users (Figure 4)."""

    parameter: str
    drift: Floats
    observed: Floats
    error: Floats
    fitted: Floats


@dataclass(frozen=True)
class Checks:
    specified: Specified
    block: Block
    device: Device

    @cached_property
    def _expected(self) -> dict[int, tuple[Floats, Floats]]:
        """Each row's chance and mean time, by choice."""
        figures = expected(self.specified, self.block, self.device)
        p, undecided, upper, lower = (x.value for x in figures)
        return {UPPER: (p, upper), LOWER: (1 - p - undecided, lower)}

    def times(self) -> dict[int, Times]:
        """Figure 2, for each choice that the rows hold."""
        block = self.block
        decided: Mask = block.choice != UNDECIDED
        if not decided.any():
            return {}
        top = quantiles(block.time[decided], block.row_weight[decided], [_SHOWN_TIMES])[0]
        edges = self._edges(float(top))
        fitted, out = self._fitted_shares(edges), {}
        for choice, (chance, mean_time) in self._expected.items():
            if not (rows := block.choice == choice).any():
                continue
            weight, time = block.row_weight[rows], block.time[rows]
            likely = block.row_weight * chance
            out[choice] = Times(
                edges,
                _binned(time, weight, edges) / weight.sum(),
                fitted[choice],
                float(weight.sum() ** 2 / (weight**2 / block.count[rows]).sum()),
                (weight.sum() / block.row_weight.sum(), likely.sum() / block.row_weight.sum()),
                (np.average(time, weights=weight), np.average(mean_time, weights=likely)),
            )
        return out

    @property
    def _tick(self) -> float | None:
        """The length of a step, or of a rounded time's interval."""
        grid = self.specified.model.recording.grid
        return grid.width if grid else self.specified.model.step

    def _edges(self, top: float) -> Floats:
        """Of equal bins up to about `top`. On the discrete clock, each holds whole steps."""
        step, limit = self._tick, self.specified.model.limit
        count = int(np.clip(np.sqrt(self.block.count.sum()), 10, _BINS))
        if step:
            width = np.ceil(top / step / count - 1e-9) * step
            count = int(min(np.ceil(top / width - 1e-9), (limit or np.inf) / width + 1e-9))
            top = count * width
        return np.linspace(0, top, count + 1)

    def _pieces(self, edges: Floats, values: ParameterValues) -> tuple[Floats, Floats]:
        """Times and weights that integrate over the bins: every step, or else midpoints, which
        crowd after the shortest delay, where starts near a barrier make the density steep."""
        if grid := self.specified.model.recording.grid:
            start, end = grid.interval(np.arange(edges[-1] / grid.width + 1))
            end = np.minimum(end, self.specified.model.limit or np.inf)
            return ((start + end) / 2)[end > start], np.ones(np.count_nonzero(end > start))
        step, (ndt, spread) = self.specified.model.step, nondecision_time(values)
        parts = round(edges[1] / step) if step and edges[1] < 2.5 * _PARTS * step else _PARTS
        crowded = np.min(ndt.value - spread.value / 2) + 2 * edges[1] * np.linspace(0, 1, 25) ** 3
        cuts = np.append(np.linspace(0, edges[-1], parts * (len(edges) - 1) + 1), crowded)
        cuts = cuts[cuts <= edges[-1]]
        if not step:
            cuts = np.unique(cuts)
            return (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
        cuts = np.unique(np.rint(cuts / step))
        return np.ceil((cuts[1:] + cuts[:-1]) / 2) * step, np.diff(cuts)

    def _fitted_shares(self, edges: Floats) -> dict[int, Floats]:
        """Each choice's share of its rows in each bin, from the densities of a few of the rows."""
        order = np.argsort(self._expected[UPPER][0])
        rows = order[spread_evenly(self.block.row_weight[order], _CURVE_ROWS)]
        few = self.block.take(rows).with_distinct_patterns()
        values, law = self.specified.values(few.design), self.specified.observation.exact
        times, weights = self._pieces(edges, values)
        choice, piece, pattern = np.indices((2, len(times), values.n)).reshape(3, -1)
        made_up = Outcomes(pattern, choice.astype(np.int8), times[piece])
        log = law.loglik(values, made_up, Workspace(self.device)).rows.value
        log[~self.specified.model.recording.shows(made_up.choice, made_up.time)] = -np.inf
        masses = np.exp(log).reshape(2, len(times), -1) @ few.by_pattern(np.ones(len(rows)))
        totals = {choice: chance[rows].sum() for choice, (chance, _) in self._expected.items()}
        return {k: _binned(times, masses[k] * weights, edges) / totals[k] for k in totals}

    def slow_errors(self) -> SlowErrors | None:
        """Against mu0, or else mu1. None where users share both, or a choice is too rare."""
        block = self.block
        predictors = self.specified.values(block.design).predictors
        name = next((name for name in ("mu0", "mu1") if np.ptp(predictors.get(name, 0)) > 0), None)
        if name is None:
            return None
        group = quantile_groups(predictors[name], block.row_weight, _GROUPS)

        def means(y: Floats, share: np.ndarray) -> tuple[Floats, Floats]:
            return group_means(y, block.row_weight * share, block.count, group)

        choices = (UPPER, LOWER)
        upper, upper_se = means(block.time, block.choice == UPPER)
        lower, lower_se = means(block.time, block.choice == LOWER)
        fitted = [means(self._expected[s][1], self._expected[s][0])[0] for s in choices]
        rows = [np.bincount(group, block.count * (block.choice == s)) for s in choices]
        enough = np.min(rows, axis=0) >= _GROUP_ROWS
        drift = means(predictors[name], np.ones(1))[0]
        parts = drift, upper - lower, np.hypot(upper_se, lower_se), fitted[0] - fitted[1]
        return SlowErrors(name, *(x[enough] for x in parts)) if enough.sum() > 1 else None
