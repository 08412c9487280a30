"""Finding a small tree that earns the most.

Each row has a score for each length, whose mean over any group of users is what that length would
yield there. The tree splits where giving each side its own best length gains the most (Athey and
Wager, 2021). Scores from outcomes are noisy, so a split must also gain more than chance would, and
so must a length that is to replace today's.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...data_schema.io.columns import Columns
from ...data_schema.rows import Floats, Ints
from .answer import is_trivial
from .conditions import Traits, levels_of
from .measurement import Measurement
from .observed import simultaneous_reach
from .question import Question
from .rule import Known, Split, Tree, conditions_in, lengths_by

_DEPTH = 3
_LEAST_GAIN = 0.005
"""A split must gain this share of what all users yield, to be worth its line."""
_SPLIT_ALPHA, _CHANGE_ALPHA = 0.1, 0.05
"""The levels of the tests for a split, and for a change from today's length."""
_LEAST_ROWS = 30
_CHUNK = 65_536


@dataclass(frozen=True, eq=False)
class Scores:
    """Each of the first three arrays has the shape (lengths, rows)."""

    lengths: list[float]
    values: Floats
    noise: Floats
    """The part of the values that is independent between lengths. It is zero for a model's."""
    slopes: Floats
    """How a value moves with its row's outcome."""
    event: Floats
    """How far one more click would move each length's total. No total is more certain than that."""
    weight: Floats
    count: Floats

    @classmethod
    def measured(cls, measurement: Measurement, arms: list[int], question: Question) -> "Scores":
        """g + (y - g) / e for the length that a row got with the chance e, and g for the others."""
        impressions, name = measurement.impressions, question.goal
        y, weight = measurement.outcomes[name].y, impressions.block.row_weight
        g = measurement.expected[name] + np.average(y, weights=weight)
        inverse = measurement.assignment.weights(impressions, slice(None))[arms]
        slopes = inverse / np.average(inverse, 1, weight)[:, None]
        lengths, noise = [impressions.lengths[j] for j in arms], slopes * (y - g)
        values = g + noise - question.cost * np.array(lengths)[:, None]
        sizes = impressions.in_arm[arms] @ impressions.stands_for
        event = measurement.size_of_event[name] * weight.sum() / sizes
        return cls(lengths, values, noise, slopes, event, weight, impressions.block.count)

    def terms(self, rows: Ints) -> Floats:
        """What these rows add to each length's total, and to its variance: (2, lengths, rows)."""
        weight = self.weight[rows]
        variances = (self.noise[:, rows] * weight) ** 2 / self.count[rows]
        return np.array([self.values[:, rows] * weight, variances])


@dataclass(frozen=True)
class Search:
    traits: Traits
    scores: Scores
    today: float | None
    """One of the lengths, if all users have it today."""

    def one_length(self, rows: Ints) -> float:
        """The best for these rows, or today's unless that is clearly and not trivially worse."""
        lengths, (totals, variances) = self.scores.lengths, self.scores.terms(rows).sum(2)
        best, variances = int(totals.argmax()), variances + self.scores.event**2
        if self.today is None:
            return lengths[best]
        now = lengths.index(self.today)
        reach = simultaneous_reach(_CHANGE_ALPHA, math.log(max(len(lengths) - 1, 1)))
        gain, error = totals[best] - totals[now], math.sqrt(variances[best] + variances[now])
        return (
            self.today if gain <= reach * error or is_trivial(gain, totals[best]) else lengths[best]
        )

    def tree(self, rows: Ints) -> Tree:
        total = abs(self.scores.values[:, rows] @ self.scores.weight[rows]).max()
        return self._grown(rows, _DEPTH, _LEAST_GAIN * total)

    def _grown(self, rows: Ints, depth: int, least: float) -> Tree:
        place = self._best_split(rows, least) if depth and self.traits.conditions else None
        if place is None:
            return self.one_length(rows)
        answer = self.traits.answers[place, rows]
        yes, no = (self._grown(rows[side], depth - 1, least) for side in (answer, ~answer))
        return yes if yes == no else Split(self.traits.conditions[place], yes, no)

    def _sums(self, rows: Ints) -> Floats:
        """The totals, their variances and the count: (yes or no, conditions, 2 lengths + 1)."""
        yes, whole = 0.0, 0.0
        for part in np.array_split(rows, len(rows) // _CHUNK + 1):
            terms = np.vstack([*self.scores.terms(part), self.scores.count[part]])
            yes += self.traits.answers[:, part].astype(float) @ terms.T
            whole += terms.sum(1)
        return np.array([yes, whole - yes])

    def _best_split(self, rows: Ints, least: float) -> int | None:
        sums, arms, conditions = self._sums(rows), len(self.scores.lengths), self.traits.conditions
        totals, variances, counts = sums[..., :arms], sums[..., arms:-1], sums[..., -1]
        variances = variances + self.scores.event**2
        common, own = totals.sum(0)[0].argmax(), totals.argmax(2)
        gain = (totals.max(2) - totals[..., common]).sum(0)
        of_own = np.take_along_axis(variances, own[..., None], 2)[..., 0]
        error = np.sqrt(abs(np.where(own == common, 0, of_own + variances[..., common])).sum(0))
        reach = simultaneous_reach(_SPLIT_ALPHA, math.log(len(gain) * max(arms - 1, 1)))
        worthy = (gain > np.maximum(reach * error, least)) & (counts.min(0) >= _LEAST_ROWS)
        # Of conditions that part the rows alike, `ios is 1` reads better than `version <= 0`.
        best = np.flatnonzero(worthy & np.isclose(gain, gain[worthy].max(initial=0), atol=0))
        return min(map(int, best), key=lambda j: conditions[j].test != "is", default=None)

    def places(self, tree: Tree, rows: Ints) -> Ints:
        """The place, among the lengths, of what the tree gives each of these rows."""
        answers = dict(zip(self.traits.conditions, self.traits.answers, strict=True))
        lengths = lengths_by(tree, lambda condition: answers[condition][rows])
        return np.broadcast_to(np.searchsorted(self.scores.lengths, lengths), len(rows))


def known_values(tree: Tree, columns: Columns) -> dict[str, Known]:
    """The values that the data has, of each column that the tree asks about."""
    by_level = {each.column for each in conditions_in(tree) if each.test == "is"}
    return {
        name: Known(
            list(levels_of(columns[name])) if name in by_level else None,
            bool(columns[name].missing.any()),
        )
        for name in dict.fromkeys(each.column for each in conditions_in(tree))
    }
