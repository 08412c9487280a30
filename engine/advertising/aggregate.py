"""Sums of forecasts over a batch's users, for each exposure and segment, with their slopes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.block import Block, each_design
from ..likelihood.simulated import Smoothed
from ..likelihood.specified import Specified
from ..model.parameters import Users
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats, Ints
from ..prediction.expected import Forecast, forecast, smoothed
from ..runtime import progress
from ..runtime.device import Cpu
from ..runtime.options import Settings
from .sensitivity import with_noise_scaled

QUANTITIES = ("upper", "lower", "upper_time", "lower_time", "revenue")
TOLERANCE = 1e-4
"""The relative error allowed in one user's forecast. Means over users are far closer."""
_MIDDLE = 0.02
"""The share of users, around the median, whose mean slope is taken as the median's."""


class Scenario(NamedTuple):
    exposure: float | None
    """None: each row's own."""
    scale: float = 1.0
    """Of sigma0."""


@dataclass(frozen=True)
class Forecaster:
    """Forecasts in any scenario. A scenario is simulated once, at the users of the sample."""

    specified: Specified
    settings: Settings
    device: Cpu
    sample: Block
    longest: float
    """The longest exposure in the data."""
    laws: dict[Scenario, Smoothed] = field(default_factory=dict)

    def users(self, block: Block) -> Users:
        return self.specified.users(block, block.users, self.specified.covariance is not None)

    def __call__(self, users: Users, scenario: Scenario) -> Forecast:
        observation = self.specified.observation
        if self.settings.method == "simulated" and scenario not in self.laws:
            sample = self._within(self.users(self.sample), scenario)
            self.laws[scenario] = smoothed(
                sample, self.sample.mass, observation, self.settings, self.device
            )
        law = self.laws.get(scenario)
        users = self._within(users, scenario)
        return forecast(users, observation, self.device, law, tolerance=TOLERANCE)

    def _within(self, users: Users, scenario: Scenario) -> Users:
        if scenario.scale != 1:
            users = with_noise_scaled(users, scenario.scale, self.longest)
        if scenario.exposure is None:
            return users
        return users.changed({"exposure": np.array([scenario.exposure])})


@dataclass(frozen=True, eq=False)
class _Group:
    """Some of a block's users, each with the mass that it has in a segment."""

    specified: Specified
    block: Block
    user: Any
    mass: Floats
    exposure = None

    @cached_property
    def design(self) -> dict[str, Floats]:
        return each_design(self.block.design, lambda x: x[:, self.user])

    def sum(self, x: Floats) -> float:
        return float(self.mass @ x[self.user])

    def total(self, x: Dual) -> Floats:
        """The sum, and then its slope by each coefficient."""
        slopes = {name: self.mass * slope[self.user] for name, slope in x.slopes.items()}
        gradient = self.specified.layout.gradient(self, slopes)
        return np.concatenate([[self.sum(x.value)], gradient])

    def median(self, x: Dual) -> Floats:
        if not len(self.mass):
            return np.full(1 + len(self.specified.beta), np.nan)
        values = x.value[self.user]
        order = np.argsort(values)
        ranks = np.cumsum(self.mass[order])
        ranks /= ranks[-1]
        band = 0.5 - _MIDDLE / 2, 0.5 + _MIDDLE / 2
        low, middle, high = np.searchsorted(ranks, [band[0], 0.5, band[1]])
        shares = np.diff([band[0], *ranks[low:high], band[1]]) / _MIDDLE
        user = np.arange(self.block.users)[self.user][order[low : high + 1]]
        near = _Group(self.specified, self.block, user, shares).total(x)
        return np.concatenate([[values[order[middle]]], near[1:]])


class Sums(NamedTuple):
    """Channels are a value and its slope by each coefficient. Segment 0 is everyone."""

    mass: Floats  # (segments,)
    seconds: Floats  # Of today's exposure: (segments,)
    levels: Floats  # (channels, QUANTITIES, scenarios, segments)
    tailored: Floats  # Revenue and seconds at each user's own best exposure: (channels, 2)
    shifted: Floats  # Clicks and revenue under another sigma0: (scenarios, 2, segments)

    def plus(self, other: Sums) -> Sums:
        return Sums(*(a + b for a, b in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Tally:
    forecaster: Forecaster
    scenarios: list[Scenario]
    """The first `choices` are the exposures to choose among."""
    choices: int
    shifted: list[Scenario]
    cost: float
    segments: int

    def __call__(
        self, block: Block, segment: Ints, worth: Floats, medians: bool
    ) -> tuple[Sums, Floats]:
        """The sums, and medians of shape (channels, scenarios, segments) if they are asked for.

        `worth` is the revenue of a click, for each row or for all.
        """
        block = block.with_distinct_users() if len(worth) == 1 else block
        users, groups = self.forecaster.users(block), self._groups(block, segment)
        levels, middles = [], []
        best, seconds = Dual(np.full(users.n, -np.inf)), np.zeros(users.n)
        for place, scenario in enumerate(self.scenarios):
            p, undecided, upper_time, lower_time = self._forecast(users, scenario)
            lower, revenue = 1 - p - undecided, p * worth
            parts = p, lower, p * upper_time, lower * lower_time, revenue
            levels.append([[group.total(x) for group in groups] for x in parts])
            middles.append([group.median(p) for group in groups if medians])
            if scenario.exposure is not None and place < self.choices:
                better = revenue.value - best.value > self.cost * (scenario.exposure - seconds)
                best = dual.where(better, revenue, best)
                seconds = np.where(better, scenario.exposure, seconds)
        everyone = groups[0]
        rates = (self._forecast(users, scenario).p_upper.value for scenario in self.shifted)
        today = np.broadcast_to(users.predictors["exposure"], users.n)
        sums = Sums(
            np.array([group.mass.sum() for group in groups]),
            np.array([group.sum(today) for group in groups]),
            np.transpose(levels, (3, 1, 0, 2)),
            np.stack([everyone.total(best), everyone.total(Dual(seconds))], 1),
            np.array([[[g.sum(x) for g in groups] for x in (p, p * worth)] for p in rates]),
        )
        return sums, np.moveaxis(np.array(middles), -1, 0)

    def _forecast(self, users: Users, scenario: Scenario) -> Forecast:
        with progress.part(0.0):
            result = self.forecaster(users, scenario)
        progress.tick(1 / (len(self.scenarios) + len(self.shifted)))
        return result

    def _groups(self, block: Block, segment: Ints) -> list[_Group]:
        specified = self.forecaster.specified
        groups = [_Group(specified, block, slice(None), block.by_user(block.mass))]
        for place in range(self.segments):
            mass = block.by_user(block.mass * (segment == place))
            user = np.flatnonzero(mass)
            groups.append(_Group(specified, block, user, mass[user]))
        return groups
