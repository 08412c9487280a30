"""From sums over users to curves with intervals, the best exposure, and gains from targeting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...data_schema.io.output import json_number
from ...data_schema.rows import Floats
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..prediction.delta_method import NOISE, Scale, Uncertainty
from ..prediction.holdout import Record
from .aggregate import QUANTITIES, Scenario, ScenarioSums, Tally
from .answer import Curve
from .revenue import Revenue

PER_MILLE = 1000.0
_SCALES: dict[str, Scale] = {"mean_time_upper": "log", "mean_time_lower": "log", "cpm": "identity"}
"""Of a figure's interval. The others are rates, whose scale is the logit."""


@dataclass(frozen=True)
class Curves:
    tally: Tally
    sums: ScenarioSums
    medians: Floats
    uncertainty: Uncertainty
    revenue: Revenue | None

    @cached_property
    def exposures(self) -> list[Any]:
        return [scenario.exposure for scenario in self.tally.scenarios[: self.tally.choices]]

    @cached_property
    def _today(self) -> int:
        """The place of today's exposure among the scenarios."""
        today = self.tally.forecaster.specified.model.exposure
        return self.exposures.index(today) if today in self.exposures else self.tally.choices

    def _dual(self, channels: Floats) -> Dual:
        return ad.from_channels(channels, self.uncertainty.names)

    def _net(self, gross: Dual, seconds: Any, click_share: Any = 1.0) -> Dual:
        """What is maximised: revenue less cost per thousand impressions, or else the click rate."""
        if self.revenue is None:
            return gross
        noise = gross.value * self.revenue.relative_error / np.sqrt(click_share)
        return (gross + Dual(-self.tally.cost * seconds, {NOISE: noise})) * PER_MILLE

    @cached_property
    def _levels(self) -> dict[str, Dual]:
        """Each figure, of shape (scenarios, segments)."""
        weight, levels = self.sums.weight, self.sums.levels
        means = {name: self._dual(levels[:, j] / weight) for j, name in enumerate(QUANTITIES)}
        upper, lower = means["upper"], means["lower"]
        figures = {"p_upper": upper, "median_p_upper": self._dual(self.medians)}
        if self.tally.forecaster.specified.model.deadline:
            figures["p_undecided"] = ad.clip(1 - upper - lower, 1e-15)
        figures["mean_time_upper"] = means["upper_time"] / upper
        figures["mean_time_lower"] = means["lower_time"] / lower
        if self.revenue:
            seconds = [
                self.sums.seconds / weight if exposure is None else np.full(len(weight), exposure)
                for exposure, _ in self.tally.scenarios
            ]
            clicks = levels[0, QUANTITIES.index("upper"), self._today]
            figures["cpm"] = self._net(means["revenue"], np.array(seconds), clicks / clicks[0])
        return figures

    @property
    def _goal(self) -> Dual:
        return self._levels["cpm" if self.revenue else "p_upper"]

    def _with_interval(self, name: str, x: Dual, scale: Scale = "identity") -> dict[str, Floats]:
        low, high = self.uncertainty.interval(x, scale)
        return {name: x.value, f"{name}_low": low, f"{name}_high": high}

    def _record(self, name: str, x: Dual) -> Record:
        return {key: json_number(value) for key, value in self._with_interval(name, x).items()}

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        for name, x in self._levels.items():
            columns |= self._with_interval(name, x, _SCALES.get(name, "logit"))
            columns |= self._with_interval(f"{name}_change", x - x[self._today])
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
            **self._record("gain", top - goal[self._today]),
            "as_good": [x for j, x in enumerate(self.exposures) if j != place and close[j]],
        }
        rows = [self._row(scenario, segment) for scenario in range(self.tally.choices)]
        share = float(self.sums.weight[segment] / self.sums.weight[0])
        return Curve(name, share, rows, self._row(self._today, segment), best)

    def targeting(self) -> dict[str, Record]:
        """Gains over the one best exposure, from a length for each user and for each segment."""
        weight, common = self.sums.weight, self._best(0)[1]
        gross, seconds = (self.sums.tailored / weight[0]).T
        gains = {"user": self._net(self._dual(gross), seconds[0]) - common}
        if self.tally.segments:
            gains["segment"] = Dual(np.float64(0.0))
            for j in np.flatnonzero(weight)[1:]:
                gain = self._best(j)[1] - self._goal[self._best(0)[0], j]
                gains["segment"] += gain * (weight[j] / weight[0])
        return {name: self._record("gain", x) for name, x in gains.items()}

    def under_sigma0(self, scale: float, sigma0: float) -> Record:
        """Everyone's curve, and each segment's best exposure, at a multiple of sigma0."""
        shifted = dict(zip(self.tally.shifted, self.sums.shifted, strict=True))
        own = self.sums.levels[0, [QUANTITIES.index("upper"), QUANTITIES.index("revenue")]]
        sums = [shifted.get(Scenario(x, scale), own[:, j]) for j, x in enumerate(self.exposures)]
        rate, gross = np.swapaxes(sums, 0, 1) / self.sums.weight
        goal = self._net(Dual(gross), np.array(self.exposures)[:, None]).value
        figures = {"p_upper": rate} | ({"cpm": goal} if self.revenue else {})
        place, *places = (self._best_place(goal[:, j]) for j in np.flatnonzero(self.sums.weight))
        gain = goal[place, 0] - self._goal.value[self._today, 0]
        rows = [{k: json_number(y[j, 0]) for k, y in figures.items()} for j in range(len(goal))]
        return {
            "sigma0": sigma0 * scale,
            "assumed": scale == 1,
            "best": {"exposure": self.exposures[place], "gain": json_number(gain)},
            "best_by_segment": [self.exposures[j] for j in places],
            "rows": [{"exposure": x} | row for x, row in zip(self.exposures, rows, strict=True)],
        }
