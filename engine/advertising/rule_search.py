"""Finding a small tree that earns the most, and valuing it on rows that it has not seen.

Each row has a score for each length, whose mean over any group of users is what that length would
yield there. The tree splits where giving each side its own best length gains the most (Athey and
Wager, 2021). Scores from outcomes are noisy, so a split must also gain more than chance would.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...data_schema.io.columns import Columns
from ...data_schema.rows import Floats, Ints
from ..estimation.estimates import critical_value
from ..prediction.holdout import Record
from .answer import PER_MILLE, with_limits
from .conditions import Traits, levels_of
from .measurement import Measurement
from .observed import simultaneous_reach
from .question import Question
from .rule import Known, Split, Tree, conditions_in, lengths_by
from .sampling_error import FOLDS

_DEPTH = 3
_LEAST_GAIN = 0.005
"""A split must gain this share of what all users yield, to be worth its line."""
_ALPHA = 0.1
"""The chance, at most, that a split is made where no length suits one side more than the other."""
_LEAST_ROWS = 30
_CHUNK = 65_536


@dataclass(frozen=True, eq=False)
class Scores:
    lengths: list[float]
    values: Floats
    """Of shape (lengths, rows)."""
    noise: Floats
    """The part of those that is independent between lengths. It is zero for a model's."""
    weight: Floats
    count: Floats

    @classmethod
    def measured(cls, measurement: Measurement, arms: list[int], question: Question) -> "Scores":
        """g + (y - g) / e for the length that a row got with the chance e, and g for the others."""
        impressions, name = measurement.impressions, question.goal
        y, weight = measurement.outcomes[name].y, impressions.block.row_weight
        g = measurement.expected[name] + np.average(y, weights=weight)
        inverse = measurement.assignment.weights(impressions, slice(None))[arms]
        noise = inverse / np.average(inverse, 1, weight)[:, None] * (y - g)
        lengths = [impressions.lengths[j] for j in arms]
        values = g + noise - question.cost * np.array(lengths)[:, None]
        return cls(lengths, values, noise, weight, impressions.block.count)

    def best(self, rows: Ints | slice) -> float:
        """The one length that these rows do best with."""
        return self.lengths[int((self.values[:, rows] @ self.weight[rows]).argmax())]

    def of(self, lengths: Floats, rows: Ints) -> Floats:
        """These rows' scores at these lengths, of which there may be one for all."""
        return self.values[np.searchsorted(self.lengths, lengths), rows]


@dataclass(frozen=True)
class Search:
    traits: Traits
    scores: Scores

    def tree(self, rows: Ints) -> Tree:
        scores = self.scores
        total = abs(scores.values[:, rows] @ scores.weight[rows]).max()
        return self._grown(rows, _DEPTH, _LEAST_GAIN * total)

    def _grown(self, rows: Ints, depth: int, least: float) -> Tree:
        place = self._best_split(rows, least) if depth and self.traits.conditions else None
        if place is None:
            return self.scores.best(rows)
        answer = self.traits.answers[place, rows]
        yes, no = (self._grown(rows[side], depth - 1, least) for side in (answer, ~answer))
        return Split(self.traits.conditions[place], yes, no)

    def _sums(self, rows: Ints) -> Floats:
        """Of scores, their variances and counts: (yes or no, conditions, 2 lengths + 1)."""
        scores, answers = self.scores, self.traits.answers
        values, noise, weight, count = scores.values, scores.noise, scores.weight, scores.count
        yes, whole = 0.0, 0.0
        for part in np.array_split(rows, len(rows) // _CHUNK + 1):
            variances = (noise[:, part] * weight[part]) ** 2 / count[part]
            terms = np.vstack([values[:, part] * weight[part], variances, count[part]])
            yes, whole = yes + answers[:, part].astype(float) @ terms.T, whole + terms.sum(1)
        return np.array([yes, whole - yes])

    def _best_split(self, rows: Ints, least: float) -> int | None:
        sums, arms = self._sums(rows), len(self.scores.lengths)
        totals, variances = sums[..., :arms], sums[..., arms:-1]
        common, own = totals.sum(0)[0].argmax(), totals.argmax(2)
        gain = (totals.max(2) - totals[..., common]).sum(0)
        of_own = np.take_along_axis(variances, own[..., None], 2)[..., 0]
        error = np.sqrt(abs((of_own + variances[..., common]) * (own != common)).sum(0))
        reach = simultaneous_reach(_ALPHA, math.log(len(gain) * max(arms - 1, 1)))
        worthy = (gain > np.maximum(reach * error, least)) & (sums[..., -1].min(0) >= _LEAST_ROWS)
        # Of conditions that part the rows alike, `ios is 1` reads better than `version <= 0`.
        best = np.flatnonzero(worthy & np.isclose(gain, gain[worthy].max(initial=0), atol=0))
        return min(
            map(int, best), key=lambda j: self.traits.conditions[j].test != "is", default=None
        )

    def scores_by(self, tree: Tree, rows: Ints) -> Floats:
        answers = dict(zip(self.traits.conditions, self.traits.answers, strict=True))
        return self.scores.of(lengths_by(tree, lambda each: answers[each][rows]), rows)

    def held_out(self, measurement: Measurement, question: Question) -> Record:
        """Each fold is valued under the tree and the one best length of the other folds."""
        impressions, scores = measurement.impressions, self.scores
        tailored, common = np.empty((2, len(scores.weight)))
        for k in range(FOLDS):
            held, others = (
                np.flatnonzero(x) for x in (measurement.fold == k, measurement.fold != k)
            )
            tailored[held] = self.scores_by(self.tree(others), held)
            common[held] = self.scores_by(scores.best(others), held)
        today = measurement.outcomes[question.goal].y - question.cost * impressions.exposure
        if question.today is not None:
            arm = [impressions.lengths.index(question.today)]
            today = Scores.measured(measurement, arm, question).values[0]
        figures = _figures(question, tailored, common, today)
        means, shares = _means(figures, scores.weight), scores.weight / scores.weight.sum()
        record = Record()
        for name, x in figures.items():
            influence = (x - means[name]) * shares / scores.count
            error = measurement.units.covariance(influence[None])[0, 0] ** 0.5
            reach = critical_value(question.alpha) * error
            record |= with_limits(name, means[name], means[name] - reach, means[name] + reach)
        return record

    def projected(self, tree: Tree, today: Floats | None, question: Question) -> Record:
        """What the model expects of the tree, with no limits."""
        rows = np.arange(len(self.scores.weight))
        tailored, common = (self.scores_by(x, rows) for x in (tree, self.scores.best(rows)))
        figures = _figures(
            question, tailored, common, tailored * np.nan if today is None else today
        )
        means = _means(figures, self.scores.weight).items()
        return {
            k: x for name, mean in means for k, x in with_limits(name, mean, np.nan, np.nan).items()
        }


def _figures(
    question: Question, tailored: Floats, common: Floats, today: Floats
) -> dict[str, Floats]:
    figures = {"value": tailored, "gain": tailored - today, "gain_over_one": tailored - common}
    return {name: x * (PER_MILLE if question.goal == "cpm" else 1) for name, x in figures.items()}


def _means(figures: dict[str, Floats], weight: Floats) -> dict[str, float]:
    return {name: float(np.average(x, weights=weight)) for name, x in figures.items()}


def known_values(tree: Tree, columns: Columns) -> dict[str, Known]:
    """Those of each column that the tree asks about."""
    by_level = {each.column for each in conditions_in(tree) if each.test == "is"}
    return {
        name: Known(
            list(levels_of(columns[name])) if name in by_level else None,
            bool(columns[name].missing.any()),
        )
        for name in dict.fromkeys(each.column for each in conditions_in(tree))
    }
