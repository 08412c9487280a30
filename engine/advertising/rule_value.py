"""What a rule yields, and what it gains over today and over one length for all."""

import numpy as np

from ...data_schema.io.output import Record
from ...data_schema.rows import Floats, Ints
from ..estimation.estimates import critical_value
from .answer import PER_MILLE, with_limits
from .measurement import Measurement
from .question import Question
from .rule import Tree
from .rule_search import Search
from .sampling_error import FOLDS

_FIGURES = ("value", "gain", "gain_over_one")


def _figures(search: Search, scores: Floats, places: Ints, as_served: Floats | float) -> Floats:
    """Each row's part in the three figures. `places` are those of the rule's and the one length."""
    tailored, common = np.take_along_axis(scores, places, 0)
    today = as_served if search.today is None else scores[search.scores.lengths.index(search.today)]
    return np.array([tailored, tailored - today, tailored - common])


def _record(means: Floats, reach: Floats, question: Question) -> Record:
    record, scale = Record(), PER_MILLE if question.goal == "cpm" else 1.0
    for name, mean, half in zip(_FIGURES, scale * means, scale * reach, strict=True):
        record |= with_limits(name, mean, mean - half, mean + half)
    return record


def projected_value(search: Search, tree: Tree, question: Question) -> Record:
    """What the model expects of a tree. It has no limits, and no gain over a mix of lengths."""
    scores, rows = search.scores, np.arange(len(search.scores.weight))
    places = np.array([search.places(each, rows) for each in (tree, search.one_length(rows))])
    means = np.average(_figures(search, scores.values, places, np.nan), 1, scores.weight)
    return _record(means, np.full(len(means), np.nan), question)


def held_out_value(search: Search, measurement: Measurement, question: Question) -> Record:
    """Each fold's rows are valued under the tree and the one length that the other folds give."""
    impressions, scores = measurement.impressions, search.scores
    places = np.empty((2, len(scores.weight)), np.int64)
    for k in range(FOLDS):
        held, others = np.flatnonzero(impressions.fold == k), np.flatnonzero(impressions.fold != k)
        trees = search.tree(others), search.one_length(others)
        places[:, held] = [search.places(tree, held) for tree in trees]
    y, spread = measurement.outcomes[question.goal]
    figures = _figures(search, scores.values, places, y - question.cost * impressions.exposure)
    means, units = np.average(figures, 1, scores.weight), impressions.units
    shares = scores.weight / scores.weight.sum() / scores.count
    variances = np.diag(units.covariance((figures - means[:, None]) * shares))
    among_copies = (_figures(search, scores.slopes, places, 1.0) * shares) ** 2 @ (
        spread * scores.count
    )
    used = np.isin(np.arange(len(scores.lengths)), places)
    variances = variances + ((scores.event[used] / scores.weight.sum()) ** 2).sum() * figures.any(1)
    allowance = units.allowance(scores.slopes * shares, question.alpha).max()
    reach = critical_value(question.alpha) * allowance * np.sqrt(variances + among_copies)
    return _record(means, reach, question)
