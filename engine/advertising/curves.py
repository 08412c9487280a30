"""From sums over users to curves with intervals, the best exposure, and gains from targeting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...data_schema.io.output import Record, json_number
from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import GUESS
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..prediction.delta_method import NOISE, Scale, Uncertainty
from .aggregate import QUANTITIES, Scenario, ScenarioSums, Tally
from .answer import PER_MILLE, Curve, is_trivial, with_limits
from .revenue import Revenue

_SCALES: dict[str, Scale] = {"mean_time_upper": "log", "mean_time_lower": "log", "cpm": "identity"}
"""Of a figure's interval. The others are rates, whose scale is the logit."""
_LEAST_RATE = 1e-100


def figure_names(model: Model, money: bool, taps: bool) -> list[str]:
    """Those of each row."""
    return [
        "p_upper",
        *(["p_accidental", "p_deliberate"] if taps else []),
        "median_p_upper",
        *(["p_undecided"] if model.deadline else []),
        *("mean_time_upper", "mean_time_lower"),
        *(["cpm"] if money else []),
    ]


@dataclass(frozen=True)
class Curves:
    tally: Tally
    sums: ScenarioSums
    medians: Floats
    uncertainty: Uncertainty
    revenue: Revenue | None
    today: int
    """The place of today's exposure among the scenarios."""

    @cached_property
    def exposures(self) -> list[Any]:
        return [scenario.exposure for scenario in self.tally.scenarios[: self.tally.choices]]

    def _dual(self, channels: Floats) -> Dual:
        return ad.from_channels(channels, self.uncertainty.names)

    @cached_property
    def _means(self) -> dict[str, Dual]:
        """Over the rows that the model describes, each of shape (scenarios, segments)."""
        weight, levels = self.sums.weight, self.sums.levels
        return {name: self._dual(levels[:, j] / weight) for j, name in enumerate(QUANTITIES)}

    @cached_property
    def _served(self) -> tuple[Floats, Dual]:
        """The share of impressions that the model describes, and the other clicks of each."""
        serving = self.tally.serving
        shares = [serving.at(scenario.exposure) for scenario in self.tally.scenarios]
        described, clicks = np.swapaxes(shares, 0, 1)
        error = np.sqrt(clicks / np.maximum(serving.n, 1))
        return described, Dual(clicks, {f"{NOISE} of other clicks": error})

    @cached_property
    def _seconds(self) -> Floats:
        own = self.sums.seconds / self.sums.weight
        exposures = (scenario.exposure for scenario in self.tally.scenarios)
        return np.array([own if x is None else np.full(len(own), x) for x in exposures])

    def _net(self, gross: Dual, seconds: Floats) -> Dual:
        """What is maximised: revenue less cost per thousand impressions, or else the click rate."""
        return (gross - self.tally.cost * seconds) * PER_MILLE if self.revenue else gross

    def _error_of_worth(self) -> Dual:
        """A factor of 1, whose slopes are the errors with which a click's worth was learned."""
        if self.revenue is None:
            return Dual(1.0)
        clicks = self.sums.levels[0, QUANTITIES.index("upper"), self.today]
        fewer = np.sqrt(clicks[0] / clicks)  # A segment has only some of the clicks.
        if not self.revenue.by_length.lengths:
            return Dual(1.0, {NOISE: self.revenue.relative_error * fewer})
        exposures = (scenario.exposure for scenario in self.tally.scenarios)
        errors = np.transpose([*map(self.revenue.by_length.relative_errors, exposures)])[..., None]
        return Dual(1.0, {f"{NOISE} of worth {j}": x * fewer for j, x in enumerate(errors)})

    def _per_impression(self, upper: Dual, revenue: Dual) -> tuple[Dual, Dual]:
        """The click rate and the goal. Clicks that the model does not count are worth the usual."""
        described, other_clicks = self._served
        rate = upper * described + other_clicks
        if self.revenue is None:
            return rate, rate
        gross = revenue * (described + other_clicks / ad.clip(upper, _LEAST_RATE))
        return rate, self._net(gross * self._error_of_worth(), self._seconds)

    @cached_property
    def _levels(self) -> dict[str, Dual]:
        """Each figure, of shape (scenarios, segments)."""
        means, (described, other_clicks) = self._means, self._served
        upper, lower, taps = means["upper"], means["lower"], means["accidental"] * described
        rate, goal = self._per_impression(upper, means["revenue"])
        figures = {
            "p_upper": rate,
            "p_accidental": taps,
            "p_deliberate": rate - taps,
            "median_p_upper": self._dual(self.medians) * described + other_clicks,
            "p_undecided": ad.clip(1 - upper - lower, 1e-15) * described,
            "mean_time_upper": means["upper_time"] / upper,
            "mean_time_lower": means["lower_time"] / lower,
            "cpm": goal,
        }
        model = self.tally.forecaster.specified.model
        names = figure_names(model, self.revenue is not None, model.uses(GUESS.share))
        return {name: figures[name] for name in names}

    @property
    def _goal(self) -> Dual:
        return self._levels["cpm" if self.revenue else "p_upper"]

    def _with_interval(self, name: str, x: Dual, scale: Scale = "identity") -> dict[str, Floats]:
        low, high = self.uncertainty.interval(x, scale)
        return {name: x.value, f"{name}_low": low, f"{name}_high": high}

    def _record(self, name: str, x: Dual) -> Record:
        return with_limits(name, x.value, *self.uncertainty.interval(x))

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        for name, x in self._levels.items():
            columns |= self._with_interval(name, x, _SCALES.get(name, "logit"))
            columns |= self._with_interval(f"{name}_change", x - x[self.today])
        return columns

    def _row(self, scenario: int, segment: int) -> Record:
        figures = {name: json_number(x[scenario, segment]) for name, x in self._columns.items()}
        return {"exposure": self.tally.scenarios[scenario].exposure, **figures}

    def _best_place(self, values: Floats) -> int:
        """Of exposures that tie to within rounding, the shortest."""
        top = values.max()
        ties = np.flatnonzero(values >= top - 1e-9 * abs(top))
        return int(min(ties, key=self.exposures.__getitem__, default=0))

    def _best(self, segment: int) -> tuple[int, Dual]:
        goal = self._goal[:, segment]
        place = self._best_place(goal.value[: self.tally.choices])
        return place, goal[place]

    def curve(self, segment: int, name: str) -> Curve:
        goal, (place, top) = self._goal[:, segment], self._best(segment)
        close = self.uncertainty.interval(top - goal)[0] <= 0
        best = {
            "exposure": self.exposures[place],
            "value": json_number(top.value),
            **self._record("gain", top - goal[self.today]),
            "as_good": [x for j, x in enumerate(self.exposures) if j != place and close[j]],
            "clear": False,
        }
        rows = [self._row(scenario, segment) for scenario in range(self.tally.choices)]
        share = float(self.sums.weight[segment] / self.sums.weight[0])
        return Curve(name, share, rows, self._row(self.today, segment), best)

    def targeting(self, segments: list[int]) -> dict[str, Record]:
        """Gains over the one best exposure, from a length for each user and for these segments."""
        weight, place = self.sums.weight, self._best(0)[0]
        gross, seconds = (self.sums.tailored / weight[0]).T
        more = self._dual(gross) - (self._means["revenue"] * self._served[0])[place, 0]
        gains = {"user": self._net(more, seconds[0] - self.exposures[place])}
        if self.tally.segments:
            gains["segment"] = Dual(np.float64(0.0))
            for j in segments:
                gain = self._best(j)[1] - self._goal[place, j]
                gains["segment"] += gain * (weight[j] / weight[0])
        return {name: self._record("gain", x) for name, x in gains.items()}

    def goal_times(self, factors: Floats) -> Floats:
        """If clicks and revenue were multiplied by `factors`, of shape (2, scenarios, segments)."""
        return self._changed(factors)[1]

    def _changed(self, factors: Floats) -> tuple[Floats, Floats]:
        upper, revenue = self.sums.levels[0, :2] / self.sums.weight * factors
        rate, goal = self._per_impression(Dual(upper), Dual(revenue))
        return rate.value, goal.value

    def under_sigma0(self, scale: float, sigma0: float) -> Record:
        shifted, own = (
            dict(zip(self.tally.shifted, self.sums.shifted, strict=True)),
            self.sums.levels[0, :2],
        )
        scenarios = (Scenario(exposure, scale) for exposure, _ in self.tally.scenarios)
        sums = np.stack([shifted.get(x, own[:, j]) for j, x in enumerate(scenarios)], axis=1)
        factors = np.where(own > 0, sums / own, 1.0)
        return {"sigma0": sigma0 * scale, "assumed": scale == 1, **self.variant(factors)}

    def variant(self, factors: Floats) -> Record:
        """Everyone's curve, and each segment's best exposure, under another assumption."""
        (rate, goal), choices = self._changed(factors), self.tally.choices
        figures = {"p_upper": rate} | ({"cpm": goal} if self.revenue else {})
        groups = list(map(int, np.flatnonzero(self.sums.weight)))
        place, *places = (self._best_place(goal[:choices, j]) for j in groups)
        gain, tops = goal[place, 0] - goal[self.today, 0], goal[:choices].max(0)
        losses = [not is_trivial(tops[j] - goal[self._best(j)[0], j], tops[j]) for j in groups]
        rows = [{k: json_number(y[j, 0]) for k, y in figures.items()} for j in range(choices)]
        return {
            "best": {"exposure": self.exposures[place], "gain": json_number(gain)},
            "best_by_segment": [self.exposures[j] for j in places],
            "segments_changed": int(sum(losses[1:])),
            "rows": [{"exposure": x} | row for x, row in zip(self.exposures, rows, strict=True)],
        }
