"""Observed outcomes beside what a model expects of the same rows, by the exact method."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data_schema.rows import LOWER, UNDECIDED, UPPER, Mask
from ..advertising.aggregate import TOLERANCE
from ..data.block import Block
from ..data.population import quantile_groups, quantiles, spread_evenly
from ..families.diffusion.family import Exact
from ..likelihood.specified import Specified
from ..model.parameters import Users
from ..numerics.autodiff import Dual, Floats, Ints
from ..runtime.device import Cpu
from .expected import Forecast, forecast

_BINS = 60
_PARTS = 3  # Of a bin, unless it has few enough steps to take each.
_CURVE_USERS = 400
_GROUPS = 10
_INSTANT = 1e-12
POOR = 0.04
"""The share of times, beyond sampling noise, that a model may misplace before it fits poorly."""


def expected(specified: Specified, block: Block, device: Cpu, after: float = 0.0) -> Forecast:
    """For each row. Immediate decisions are not counted, since data leaves them out."""
    block, observation = block.with_distinct_users(), specified.observation
    if not (observation.clock.step or specified.model.uses("ndt")):
        after = max(after, _INSTANT)
    users = specified.users(block, block.users)
    result = forecast(users, observation, device, after=after, tolerance=TOLERANCE)
    return Forecast(*(Dual(x.value[block.user_of_row]) for x in result))


def group_means(y: Floats, mass: Floats, count: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Each group's weighted mean, and its standard error."""
    total = np.bincount(group, mass)
    mean = np.bincount(group, mass * y) / total
    return mean, np.sqrt(np.bincount(group, (mass * (y - mean[group])) ** 2 / count)) / total


def _binned(times: Floats, mass: Floats, edges: Floats) -> Floats:
    """A bin holds its upper edge."""
    span = (0, edges[-1])
    return np.asarray(np.histogram(times * (1 - 1e-9), len(edges) - 1, span, weights=mass)[0])


class Times(NamedTuple):
    """One choice's response times."""

    edges: Floats
    observed: Floats
    """The share of this choice's rows in each bin."""
    fitted: Floats
    size: float
    """The effective number of rows."""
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
        return float(np.sqrt(self.fitted / (2 * np.pi * self.size)).sum())

    @property
    def poor(self) -> bool:
        gap = abs(self.shares[0] - self.shares[1]) / self.shares[0]
        return bool(self.misplaced > POOR + 1.5 * self.noise or gap > POOR + 3 / self.size**0.5)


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
    device: Cpu

    @cached_property
    def _expected(self) -> dict[int, tuple[Floats, Floats]]:
        """Each row's chance and mean time, by choice."""
        p, undecided, upper, lower = (
            x.value for x in expected(self.specified, self.block, self.device)
        )
        return {UPPER: (p, upper), LOWER: (1 - p - undecided, lower)}

    def times(self) -> dict[int, Times]:
        """Figure 2, for each choice that the rows hold."""
        block = self.block
        decided: Mask = block.side != UNDECIDED
        if not decided.any():
            return {}
        edges = self._edges(float(quantiles(block.time[decided], block.mass[decided], [0.995])[0]))
        fitted, out = self._fitted_shares(edges), {}
        for side, (chance, mean_time) in self._expected.items():
            if not (rows := block.side == side).any():
                continue
            mass, time, likely = block.mass[rows], block.time[rows], block.mass * chance
            out[side] = Times(
                edges,
                _binned(time, mass, edges) / mass.sum(),
                fitted[side],
                float(mass.sum() ** 2 / (mass**2 / block.count[rows]).sum()),
                (mass.sum() / block.mass.sum(), likely.sum() / block.mass.sum()),
                (np.average(time, weights=mass), np.average(mean_time, weights=likely)),
            )
        return out

    def _edges(self, top: float) -> Floats:
        """Of equal bins up to about `top`. On the discrete clock, each holds whole steps."""
        step, limit = self.specified.model.step, self.specified.model.limit
        count = int(np.clip(np.sqrt(self.block.count.sum()), 10, _BINS))
        if step:
            width = np.ceil(top / step / count - 1e-9) * step
            count = int(min(np.ceil(top / width - 1e-9), (limit or np.inf) / width + 1e-9))
            top = count * width
        return np.linspace(0, top, count + 1)

    def _pieces(self, edges: Floats, users: Users) -> tuple[Floats, Floats]:
        """Times and weights that integrate over the bins: every step, or else midpoints, which
        crowd after the shortest delay, where starts near a barrier make the density steep."""
        step, (ndt, spread) = self.specified.model.step, users.delay()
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
        """Each choice's share of its rows in each bin, from made-up rows of a few users."""
        order = np.argsort(self._expected[UPPER][0])
        rows = order[spread_evenly(self.block.mass[order], _CURVE_USERS)]
        few = self.block.take(rows).with_distinct_users()
        users = self.specified.users(few, few.users)
        times, weights = self._pieces(edges, users)
        side, piece, user = np.indices((2, len(times), few.users)).reshape(3, -1)
        made_up = replace(few, user=user, side=side.astype(np.int8), time=times[piece], memory={})
        log = Exact(self.specified.observation).score(made_up, users, self.device).log.value
        masses = np.exp(log).reshape(2, len(times), -1) @ few.by_user(np.ones(len(rows)))
        return {
            side: _binned(times, masses[side] * weights, edges) / chance[rows].sum()
            for side, (chance, _) in self._expected.items()
        }

    def slow_errors(self) -> SlowErrors | None:
        """Against mu0, or else mu1. None where users share both, or a choice is too rare."""
        block = self.block
        predictors = self.specified.users(block, block.users).predictors
        name = next((name for name in ("mu0", "mu1") if np.ptp(predictors[name]) > 0), None)
        if name is None:
            return None
        group = quantile_groups(predictors[name], block.mass, _GROUPS)

        def means(y: Floats, share: np.ndarray) -> tuple[Floats, Floats]:
            return group_means(y, block.mass * share, block.count, group)

        sides = (UPPER, LOWER)
        (upper, upper_se), (lower, lower_se) = (means(block.time, block.side == s) for s in sides)
        fitted = [means(self._expected[s][1], self._expected[s][0])[0] for s in sides]
        enough = np.all(
            [np.bincount(group, block.count * (block.side == s)) >= 5 for s in sides], 0
        )
        drift = means(predictors[name], np.ones(1))[0]
        parts = drift, upper - lower, np.hypot(upper_se, lower_se), fitted[0] - fitted[1]
        return SlowErrors(name, *(x[enough] for x in parts)) if enough.sum() > 1 else None
