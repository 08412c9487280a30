"""What only many rows together can show about timeouts: that they are ambiguous, or hidden."""

import numpy as np

from ..errors import DataError
from ..names import counted, listed, shown
from ..rows import Floats
from ..spec.model import Model
from ..units import UNITS_PER_SECOND
from .outcome import Coding, Outcome, after, jitter

_NEAR = 0.75
"""If a response comes after this share of the deadline, some rows must be expected to time out."""
_FEW = 2
"""So many odd rows can be accidents, and change little however they are read."""
_MILLISECOND, _BEFORE = 0.001, 4
"""The least that a deadline is brought forward, and how many stretches before it are counted."""
_RISE, _ERRORS = 1.5, 4
"""A count is a pile if it exceeds 1.5 times the expected one by four standard deviations."""
_PILE, _PILE_SHARE, _NEIGHBOURS = 5, 0.002, 10
"""The latest time is a pile if it is 5 times as common as each of the 10 times before it."""
_NEXT_TO_THE_REST, _MANY = 3, 0.1
"""A small pile, over three times as late as any other time, may be of idle people."""


def refuse_ambiguous(model: Model, outcome: Outcome, coding: Coding, count: Floats) -> None:
    """Stop where rows could be timeouts, but could as well be faults of the record."""
    if not model.deadline or model.timeout == ():
        return
    lower, upper = outcome.holding(coding.lower), outcome.holding(coding.upper)
    undecided, labelled = outcome.undecided(lower, upper), lower | upper
    doubtful = undecided & labelled & ~outcome.listed & ~(abs(outcome.written) > 0)
    strays = (~labelled | outcome.timeless) & ~(undecided | outcome.excluded)
    doubts, plain, stray = (int(count @ x) for x in (doubtful, undecided & ~doubtful, strays))
    expected = (outcome.time[outcome.chosen & labelled] > _NEAR * model.deadline).any()
    varied = (doubtful & lower).any() and (doubtful & upper).any()
    zero_is_a_time = model.recording.grid and (outcome.written[doubtful] == 0).any()
    if doubts > _FEW + plain**0.5 / 2 and (plain or zero_is_a_time or (varied and not expected)):
        raise DataError(
            f"{counted(doubts, 'row')} have a choice, and a time that is empty or 0. They may be "
            'timeouts, or faults of the record. If they are timeouts, set timeout = ["", 0] under '
            "[data]. If they are not, set timeout = []."
        )
    if stray > _FEW and expected and not undecided.any():
        codes = [0] if (strays & labelled).any() else outcome.choice.tally(strays) or [""]
        raise DataError(
            f"No row is a timeout, though responses come close to the deadline, and "
            f"{counted(stray, 'row')} hold no usable response. If those are the timeouts, "
            f"set timeout = [{listed(codes, 3)}] under [data]. To leave them out, set timeout = []."
        )


def before_pile(model: Model, times: Floats) -> Model:
    """The model with its deadline brought forward, if responses pile up at it.

    Those are timeouts that were given a choice, such as an accuracy of 0. An earlier deadline
    makes them undecided, and is as valid for the real responses that are among them.
    """
    if not (deadline := model.deadline) or model.timeout == ():
        return model
    if grid := model.recording.grid:
        widths = [deadline - grid.interval(grid.multiple(deadline))[0]]
    else:
        widths = [model.step] if model.step else [_MILLISECOND, jitter(deadline)]
    span = _BEFORE * (grid.width if grid else widths[-1])
    if span + widths[-1] >= deadline:
        return model

    def within(nearest: float, farthest: float) -> int:
        return int((after(times, deadline - farthest) & ~after(times, deadline - nearest)).sum())

    rate, cut = within(widths[-1], widths[-1] + span) / span, 0.0
    for width in widths:
        expected = _RISE * rate * (width - cut)
        if within(cut, width) > expected + _ERRORS * expected**0.5 + _FEW:
            cut = width
    return model.replace(deadline=round(deadline - cut, 12)) if cut else model


def refuse_pile(model: Model, written: Floats) -> None:
    """Without a deadline, stop where many rows share the latest time: it is a cap or a code."""
    values, counts = np.unique(written, return_counts=True)
    if model.deadline or len(values) <= _NEIGHBOURS:
        return
    latest, share = values[-1], counts[-1] / len(written)
    if counts[-1] < _PILE * counts[-1 - _NEIGHBOURS : -1].max() or share < _PILE_SHARE:
        return
    nines = set(f"{latest * UNITS_PER_SECOND[model.time_unit or 's']:.12g}") == {"9"}
    if nines or share > _MANY or latest < _NEXT_TO_THE_REST * values[-2]:
        raise DataError(
            f"{share:.1%} of the times in column {shown(model.time)} are exactly {latest:g} s, and "
            "none is later. That looks like a code for a timeout, or a cap. Set deadline to the "
            "seconds for which a response was awaited, so that those rows count as undecided."
        )
