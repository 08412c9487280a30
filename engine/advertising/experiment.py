"""Which two lengths an experiment should compare, and how large it must be to tell them apart.

With n impressions in each arm, and a variance v of what one impression yields, a difference has the
standard error sqrt((v0 + v1) / n). It is found with the chance Phi(|difference| / error - z).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

from ...data_schema.errors import ModelError
from ...data_schema.io.output import Record
from ..estimation.estimates import critical_value
from .answer import EVERYONE, PER_MILLE, Curve, gains, is_trivial
from .study import Study

POWER = 0.8
"""The usual chance that an experiment finds the difference that it is made for."""


class Arm(NamedTuple):
    exposure: float | None
    """None: the lengths as they are served today."""
    goal: float
    rate: float
    gross: float
    """The goal before any cost."""

    def variance(self, spread: float) -> float:
        """The variance of what one impression yields. `Study.click_spread` gives the spread."""
        return self.gross**2 * (spread / self.rate - 1) if self.rate else 0.0


class Comparison(NamedTuple):
    control: Arm
    challenger: Arm
    spread: float
    alpha: float

    @property
    def gain(self) -> float:
        return self.challenger.goal - self.control.goal

    @property
    def variance(self) -> float:
        """The variance of the gain, with one impression in each arm."""
        return self.control.variance(self.spread) + self.challenger.variance(self.spread)

    def size(self, power: float, variance: float | None = None) -> int:
        """The impressions in each arm."""
        reach = critical_value(self.alpha) + NormalDist().inv_cdf(power)
        return math.ceil(reach**2 * (variance or self.variance) / self.gain**2)

    def power(self, n: int) -> float:
        errors = abs(self.gain) * math.sqrt(n / self.variance)
        return NormalDist().cdf(errors - critical_value(self.alpha))

    def record(self, power: float = POWER, n: int | None = None) -> Record:
        """The plan that has this power or, if `n` is given, this size."""
        return {
            "arms": [self.challenger.exposure, self.control.exposure],
            "n_per_arm": n or self.size(power),
            "power": self.power(n) if n else power,
            "gain": self.gain,
        }


@dataclass(frozen=True)
class Designer:
    study: Study
    curves: dict[int, Curve]
    """By the number of each group."""
    projected: set[int]
    """The groups whose projections can be trusted enough to test."""

    def _arm(self, group: int, exposure: float | None) -> Arm:
        question, row = self.study.question, self.curves[group].row_at(exposure)
        seconds = self.study.mean_exposure(group) if exposure is None else exposure
        goal = row[question.goal]
        return Arm(exposure, goal, row["p_upper"], goal + PER_MILLE * question.cost * seconds)

    def _control(self, curve: Curve) -> float | None:
        return curve.advised["exposure"] if curve.evidence == "measured" else self.study.current

    @cached_property
    def _comparisons(self) -> int:
        """A measurement allows for each new arm, for everyone and in each segment."""
        segments = [curve for j, curve in self.curves.items() if j != EVERYONE]
        arms = {curve.best["exposure"] for curve in segments if curve.best and gains(curve.best)}
        return len(self.curves) * max(len(arms), 1)

    def _comparison(self, group: int, control: Arm, challenger: Arm) -> Comparison | None:
        alpha = self.study.question.alpha / self._comparisons
        test = Comparison(control, challenger, self.study.click_spread(group), alpha)
        return test if test.gain and test.variance else None

    def of_projection(self, group: int) -> Comparison | None:
        """The best length against the control or, if none gains, the shortest, whose loss is then
        what the projection claims. After a measurement, only a clear promise is worth a test."""
        curve, goal = self.curves[group], self.study.question.goal
        control = self._control(curve)
        rows = [row for row in curve.rows if row["exposure"] != control]
        if not (rows and group in self.projected):
            return None
        row, base = max(rows, key=lambda row: row[goal]), self._arm(group, control)
        if curve.evidence == "measured":
            if row["observed_n"] or (row[f"{goal}_low"] or -math.inf) <= base.goal:
                return None
        elif is_trivial(row[goal] - base.goal, row[goal]):
            row = min(rows, key=lambda row: row["exposure"])
        return self._comparison(group, base, self._arm(group, row["exposure"]))

    def of_lift(self, group: int, lift: float) -> Comparison | None:
        """A test for a named gain, at the length that promises most or else the shortest."""
        curve, test = self.curves[group], self.of_projection(group)
        control = self._control(curve) if self.study.current is None else self.study.current
        if self.curves[EVERYONE].today["p_upper"] is None:
            raise ModelError("lift needs today's figure, so give data that says who clicked.")
        others = [x for x in self.study.exposures if x != control]
        if not others or self.curves[group].row_at(control)["p_upper"] is None:
            return None
        base = self._arm(group, control)
        favourite = test.challenger.exposure if test else curve.best and curve.best["exposure"]
        exposure, more = favourite if favourite in others else min(others), lift * base.gross
        better = Arm(exposure, base.goal + more, min(base.rate * (1 + lift), 1), base.gross + more)
        return self._comparison(group, base, better)


def experiment_on_all(everyone: Curve, changing: list[Curve]) -> Record | None:
    """What tests the advice: everyone's experiment, or one on everyone in which each segment that
    the advice changes gets the rows that it needs."""
    if not (tested := [(curve.experiment, curve.share) for curve in changing if curve.experiment]):
        return everyone.experiment

    def size(name: str) -> int | None:
        known = all(each[name] for each, _ in tested)
        return math.ceil(max(each[name] / share for each, share in tested)) if known else None

    arms = {arm for each, _ in tested for arm in each["arms"]}
    return {
        "arms": sorted(arms, key=lambda arm: math.inf if arm is None else arm),
        **{name: size(name) for name in ("n_per_arm", "with_times") if name in tested[0][0]},
        "power": min(each["power"] for each, _ in tested),
        "gain": sum(each["gain"] * share for each, share in tested),
    }
