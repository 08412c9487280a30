"""Sums of forecasts over the users of a batch, by exposure and segment, with their slopes."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...data_schema.rows import Covariates, Floats, Ints
from ...data_schema.spec.parameters import GUESS
from ..data.block import Block
from ..likelihood.options import MethodOptions
from ..likelihood.simulated import Smoothed
from ..likelihood.specified import Specified
from ..model.parameters import ParameterValues
from ..model.predictors import LinearPredictor, Slopes, by_linear
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..prediction.expected import COARSE, Forecast, forecast, simulated_times
from ..runtime import progress
from ..runtime.device import Device
from .click_values import ByLength
from .sensitivity import with_noise_scaled
from .serving import Serving

QUANTITIES = ("upper", "revenue", "lower", "upper_time", "lower_time", "accidental")
"""The first two are those that depend on the assumptions which are varied."""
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
    options: MethodOptions
    device: Device
    sample: Block
    longest: float
    """The longest exposure in the data."""
    laws: dict[Scenario, Smoothed] = field(default_factory=dict)

    def values(self, block: Block) -> ParameterValues:
        return self.specified.values(block.design, slopes=self.specified.covariance is not None)

    def __call__(self, values: ParameterValues, scenario: Scenario) -> Forecast:
        observation, device = self.specified.observation, self.device
        if self.options.method == "simulated" and scenario not in self.laws:
            sample = self._within(self.values(self.sample), scenario)
            weight = self.sample.row_weight
            self.laws[scenario] = simulated_times(sample, weight, observation, self.options, device)
        values = self._within(values, scenario)
        return forecast(values, observation, device, self.laws.get(scenario), tolerance=COARSE)

    def _within(self, values: ParameterValues, scenario: Scenario) -> ParameterValues:
        if scenario.scale != 1:
            values = with_noise_scaled(values, scenario.scale, self.longest)
        return values if scenario.exposure is None else values.at_exposure(scenario.exposure)


@dataclass(frozen=True, eq=False)
class _Group:
    """Some of a block's patterns, each with the weight that it has in a segment."""

    predictor: LinearPredictor
    stretches: Slopes
    everyone: Covariates
    patterns: Ints | slice
    weight: Floats

    @cached_property
    def design(self) -> Covariates:
        patterns = self.patterns
        return self.everyone if isinstance(patterns, slice) else self.everyone.take(patterns)

    def sum(self, x: Floats) -> float:
        return float(self.weight @ x[self.patterns])

    def total(self, x: Dual) -> Floats:
        """The sum, and then its slope by each coefficient."""
        own = by_linear(x.slopes, self.stretches)
        slopes = {name: self.weight * slope[self.patterns] for name, slope in own.items()}
        return np.append(self.sum(x.value), self.predictor.gradient(self.design, slopes))

    def median(self, x: Dual) -> Floats:
        if not len(self.weight):
            return np.full(1 + len(self.predictor.names), np.nan)
        values = x.value[self.patterns]
        order = np.argsort(values)
        ranks = np.cumsum(self.weight[order])
        ranks /= ranks[-1]
        band = 0.5 - _MIDDLE / 2, 0.5 + _MIDDLE / 2
        low, middle, high = np.searchsorted(ranks, [band[0], 0.5, band[1]])
        shares = np.diff([band[0], *ranks[low:high], band[1]]) / _MIDDLE
        near = np.arange(self.everyone.n)[self.patterns][order[low : high + 1]]
        slopes = replace(self, patterns=near, weight=shares).total(x)[1:]
        return np.append(values[order[middle]], slopes)


class ScenarioSums(NamedTuple):
    """Channels are a value and its slope by each coefficient. Segment 0 is everyone."""

    weight: Floats  # (segments,)
    seconds: Floats  # Of today's exposure: (segments,)
    levels: Floats  # (channels, QUANTITIES, scenarios, segments)
    tailored: Floats  # Revenue and seconds at each user's own best exposure: (channels, 2)
    shifted: Floats  # Clicks and revenue under another sigma0: (scenarios, 2, segments)

    def plus(self, other: "ScenarioSums") -> "ScenarioSums":
        return ScenarioSums(*(a + b for a, b in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Tally:
    forecaster: Forecaster
    scenarios: list[Scenario]
    """The first `choices` are the exposures to choose among."""
    choices: int
    shifted: list[Scenario]
    cost: float
    segments: int
    serving: Serving
    by_length: ByLength

    def __call__(
        self, block: Block, segment: Ints, worth: Floats, medians: bool
    ) -> tuple[ScenarioSums, Floats]:
        """The sums, and medians of shape (channels, scenarios, segments) if they are asked for.

        `worth` is the revenue of a click, for each row or for all.
        """
        block = block.with_distinct_patterns() if len(worth) == 1 else block
        groups = self._groups(block, values := self.forecaster.values(block), segment)
        levels, middles = [], []
        best, seconds = Dual(np.full(values.n, -np.inf)), np.zeros(values.n)
        taps = (values.natural(GUESS.share) * values.natural(GUESS.upper)).broadcast(values.n)
        for place, scenario in enumerate(self.scenarios):
            p, undecided, upper_time, lower_time = self._forecast(values, scenario)
            lower, revenue = 1 - p - undecided, p * self._worth(worth, values, scenario)
            parts = p, revenue, lower, p * upper_time, lower * lower_time, taps
            levels.append([[group.total(x) for group in groups] for x in parts])
            middles.append([group.median(p) for group in groups if medians])
            if scenario.exposure is not None and place < self.choices:
                earned = revenue * self.serving.at(scenario.exposure)[0, 0]
                better = earned.value - best.value > self.cost * (scenario.exposure - seconds)
                best = ad.where(better, earned, best)
                seconds = np.where(better, scenario.exposure, seconds)
        everyone = groups[0]
        shifted = []
        for scenario in self.shifted:
            rate = self._forecast(replace(values, free=()), scenario).p_upper.value
            paid = rate * self._worth(worth, values, scenario)
            shifted.append([[group.sum(x) for group in groups] for x in (rate, paid)])
        today = np.broadcast_to(values.exposure, values.n)
        sums = ScenarioSums(
            np.array([group.weight.sum() for group in groups]),
            np.array([group.sum(today) for group in groups]),
            np.transpose(levels, (3, 1, 0, 2)),
            np.stack([everyone.total(best), everyone.total(Dual(seconds))], 1),
            np.array(shifted),
        )
        return sums, np.moveaxis(np.array(middles), -1, 0)

    def _worth(self, usual: Floats, values: ParameterValues, scenario: Scenario) -> Floats:
        own = values if scenario.exposure is None else values.at_exposure(scenario.exposure)
        return usual * self.by_length.at(own.exposure)

    def _forecast(self, values: ParameterValues, scenario: Scenario) -> Forecast:
        with progress.part(0.0):
            result = self.forecaster(values, scenario)
        progress.tick(1 / (len(self.scenarios) + len(self.shifted)))
        return result

    def _groups(self, block: Block, values: ParameterValues, segment: Ints) -> list[_Group]:
        predictor = self.forecaster.specified.predictor
        group = partial(_Group, predictor, predictor.stretches(values), block.design)
        groups = [group(slice(None), block.by_pattern(block.row_weight))]
        for place in range(self.segments):
            weight = block.by_pattern(block.row_weight * (segment == place))
            groups.append(group(np.flatnonzero(weight), weight[weight != 0]))
        return groups
