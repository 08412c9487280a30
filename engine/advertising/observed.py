"""From measured means to figures with intervals, and to a choice among the lengths in the data."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data_schema.io.output import Record, json_number
from ...data_schema.rows import Floats
from ..estimation.estimates import critical_value
from .answer import PER_MILLE, with_limits
from .impressions import arm_of
from .measurement import AS_SERVED, Group, Means
from .question import Question

_MISS_ALPHA = 0.01
"""The chance that a true model is said to miss some measured figure."""


def simultaneous_reach(alpha: float, log_comparisons: float) -> float:
    """In standard errors, for limits that hold for so many comparisons at once (Bonferroni)."""
    from scipy.special import ndtri_exp

    return float(-ndtri_exp(math.log(alpha / 2) - log_comparisons))


@dataclass(frozen=True, eq=False)
class Observed:
    """Some users' measured figures. A place is that of an arm, or AS_SERVED."""

    group: Group
    question: Question

    @property
    def lengths(self) -> list[float]:
        return self.group.measurement.impressions.lengths

    def place_of(self, exposure: float | None) -> int | None:
        """None if these users never had that length. No exposure stands for today's."""
        exposure = self.question.today if exposure is None else exposure
        if exposure is None:
            return AS_SERVED
        place = int(arm_of(np.array([exposure]), self.lengths)[0])
        return place if place < len(self.lengths) and self.group.n[place] else None

    @cached_property
    def _means(self) -> dict[str, Means]:
        names, alpha = self.group.measurement.outcomes, self.question.alpha
        means = {name: self.group.means(name, alpha) for name in names}
        if "cpm" in means:
            value, covariance, event = means["cpm"]
            as_served = self.group.mean(self.group.measurement.impressions.exposure)
            net = value - self.question.cost * np.append(self.lengths, as_served)
            means["cpm"] = Means(PER_MILLE * net, PER_MILLE**2 * covariance, PER_MILLE * event)
        return means

    @property
    def goal(self) -> Means:
        return self._means[self.question.goal]

    def _level(self, name: str, place: int) -> tuple[float, float, float]:
        """As Wilson's interval does, this one leans away from where a count must end."""
        value, covariance, event = self._means[name]
        is_rate, z = name != "cpm", critical_value(self.question.alpha)
        lean = 1 - 2 * value[place] if is_rate else 1.0
        middle = value[place] + z**2 / 2 * event[place] * lean
        ends = middle + z * np.sqrt(covariance[place, place]) * np.array([-1, 1])
        low, high = ends.clip(0, 1) if is_rate else ends
        return value[place], min(low, value[place]), max(high, value[place])

    def _difference(self, means: Means, place: int, other: int) -> tuple[float, float]:
        """The mean at one place less that at the other, and its standard error."""
        (value, covariance, _), pair = means, [place, other]
        variance = np.array([1, -1]) @ covariance[np.ix_(pair, pair)] @ np.array([1, -1])
        # With one length, its rows are all the rows.
        same = (
            place == other or self.group.n[place] == self.group.n[other] == self.group.n[AS_SERVED]
        )
        return (0.0, 0.0) if same else (value[place] - value[other], math.sqrt(abs(variance)))

    def fields(self, exposure: float | None) -> Record:
        """The `observed_` fields of a row, if these users had its length."""
        if (place := self.place_of(exposure)) is None:
            return {}
        row: Record = {"observed_n": round(self.group.n[place])}
        for name in self._means:
            row |= with_limits(f"observed_{name}", *self._level(name, place))
        return row

    def figures(self, exposure: float | None) -> Record:
        """A row's own figures and changes, for where no model gives them."""
        if (place := self.place_of(exposure)) is None:
            return {}
        row, today, z = Record(), self.place_of(None), critical_value(self.question.alpha)
        for name, means in self._means.items():
            row |= with_limits(name, *self._level(name, place))
            if today is not None:
                change, error = self._difference(means, place, today)
                row |= with_limits(f"{name}_change", change, change - z * error, change + z * error)
        return row

    def candidates(self, exposures: list[float]) -> list[int]:
        """The places of those exposures that can be chosen by their own rows."""
        usable, today = self.group.comparable, self.place_of(None)
        if usable[:AS_SERVED].sum() < 2 or today is None or not usable[today]:
            return []
        return sorted(j for j in map(self.place_of, exposures) if j is not None and usable[j])

    def best(self, candidates: list[int], groups: int) -> Record:
        """The winner of several is lucky on average, and so is its gain.

        So the gain's limits hold for all candidates at once, in so many groups.
        """
        place, today = max(candidates, key=self.goal.value.__getitem__), self.place_of(None)
        assert today is not None
        # Of two arms, what one gains over their mixture the other loses.
        mirrored = today in candidates or len(candidates) == len(self.lengths) == 2
        comparisons = max(len(candidates) - 1 if mirrored else len(candidates), 1) * groups
        reach = simultaneous_reach(self.question.alpha, math.log(comparisons))
        gain, error = self._difference(self.goal, place, today)
        rivals = {j: self._difference(self.goal, place, j) for j in candidates if j != place}
        among = simultaneous_reach(self.question.alpha, math.log(max(len(rivals), 1)))
        random = self.group.measurement.assignment.is_random
        return {
            "exposure": self.lengths[place],
            "value": json_number(self.goal.value[place]),
            **with_limits("gain", gain, gain - reach * error, gain + reach * error),
            "as_good": [self.lengths[j] for j, (lead, se) in rivals.items() if lead <= among * se],
            "clear": bool(random and gain > reach * error),
        }

    def lead_over(self, candidates: list[int], exposure: float) -> tuple[float, float]:
        """The lead of the best candidate over another length, with its standard error."""
        if (other := self.place_of(exposure)) not in candidates or other is None:
            return 0.0, 0.0
        return self._difference(self.goal, max(candidates, key=self.goal.value.__getitem__), other)

    def is_missed_by(self, rows: list[Record], groups: int, large: float) -> bool:
        """Whether a model's rows miss a measured figure by more than chance, and by this share."""
        names = {"p_upper", self.question.goal}
        reach = critical_value(_MISS_ALPHA / (max(len(self.lengths), 1) * groups * len(names)))
        for row in rows:
            place = self.place_of(row["exposure"])
            if place is None or not self.group.comparable[place]:
                continue
            for name in names:
                value, covariance, _ = self._means[name]
                least = max(reach * covariance[place, place] ** 0.5, large * abs(value[place]))
                if row[name] is not None and abs(row[name] - value[place]) > least:
                    return True
        return False


def gain_by_segment(
    segments: list[Observed], shares: Floats, exposures: list[float], common: float
) -> Record:
    """The gain if each segment has its best length, and not the common one.

    Its limits hold for every way to give the segments lengths.
    """
    candidates = [each.candidates(exposures) for each in segments]
    pairs = zip(segments, candidates, strict=True)
    leads, errors = np.array([each.lead_over(own, common) for each, own in pairs]).T
    plans = sum(math.log(len(own)) for own in candidates if own)
    gain, error = shares @ leads, np.linalg.norm(shares * errors)
    reach = simultaneous_reach(segments[0].question.alpha, plans) * error
    return with_limits("gain", gain, gain - reach, gain + reach)
