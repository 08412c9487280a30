"""Up to which time an observed click is taken for an accidental tap."""

import numpy as np

from ...data_schema.spec.parameters import GUESS
from ..model.parameters import ParameterValues
from ..numerics.arrays import quantiles
from .impressions import Impressions

_GUESS_MEDIANS = 2.0
_SHARE_OF_MEDIAN, _MANY_TAPS = 0.25, 0.05
_STRETCHES = (0.0, 1.0, 1.5, 2.5, 5.0)
"""In multiples of that time: the taps, the lull, a margin, and the bulk of the decisions."""


def tap_time_by_model(values: ParameterValues) -> float:
    """Twice the median time of a guess, which nearly all guesses come within."""
    return _GUESS_MEDIANS * float(np.median(values.natural(GUESS.time).value))


def tap_time_by_data(impressions: Impressions) -> float | None:
    """A quarter of the median time, if over 5% of the clicks come so early, and then a lull."""
    (click, modelled, _, time), weight = impressions.outcome, impressions.block.row_weight
    if not (timed := modelled & (time > 0)).any():
        return None
    limit = _SHARE_OF_MEDIAN * float(quantiles(time[timed], weight[timed], [0.5])[0])
    ends = limit * np.array(_STRETCHES)
    counts = np.histogram(time[click & timed], ends, weights=weight[click & timed])[0]
    early, lull, _, later = counts / np.diff(ends)
    return (
        limit
        if counts[0] > _MANY_TAPS * (weight @ click) and 2 * lull < min(early, later)
        else None
    )
