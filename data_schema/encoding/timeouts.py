"""What only many rows together can show about timeouts: that they are ambiguous, or hidden."""

from collections.abc import Iterable

import numpy as np

from ..errors import DataError
from ..names import counted, listed, shown
from ..rows import Floats, Mask
from ..spec.model import Model
from ..units import UNITS_PER_SECOND
from .outcome import Coding, Outcome, after, jitter

FEW_ROWS = 2
"""So many odd rows can be accidents, and change little however they are read."""
NEXT_TO_THE_REST = 3
"""A time within this factor of the latest other one is not set apart from them."""
_NEAR = 0.75
"""If a response comes after this share of the deadline, some rows must be expected to time out."""
_MANY = 0.05
"""A share of the rows that is too large to be accidents."""
STRAY_SHARE = 0.01
"""Beside a hundred times as many rows with no response, those of one choice are strays."""
_MILLISECOND = 0.001
_STRETCHES = 4
"""The count just before the deadline is set beside that of so many earlier stretches."""
_RISE = 1.5
"""The rate of responses may rise by this factor from those to the deadline."""
_ERRORS = 4
"""Standard deviations by which a pile exceeds even that."""
_LAST_PART = 0.1
_CROWDED_ROWS, _CROWDED_SHARE = 10, 0.01
"""If so many responses come in the last tenth before a deadline, others must have missed it."""
_NEIGHBOURS, _PILE = 10, 5
"""The latest time is a pile if it is five times as common as each of the ten times before it."""
_LEAST_PILE = 0.002
"""Of the rows."""
_MOST_IDLE = 0.1
"""A smaller pile that is set apart from all other times may be of idle people."""


class Labelled:
    """Some outcomes, once it is known which labels are choices."""

    def __init__(self, outcome: Outcome, coding: Coding, count: Floats) -> None:
        self.outcome, self.count = outcome, count
        self.lower, self.upper = outcome.holding(coding.lower), outcome.holding(coding.upper)
        self.labelled = self.lower | self.upper
        self.undecided = outcome.undecided(self.lower, self.upper)
        self.responses = outcome.chosen & self.labelled

    def total(self, rows: Mask) -> int:
        return int(self.count @ rows)

    def come_near(self, deadline: float) -> bool:
        return bool((self.outcome.latest[self.responses] > _NEAR * deadline).any())


def refuse_ambiguous(model: Model, rows: Labelled) -> None:
    """Stop where rows could be timeouts, but could as well be faults of the record."""
    if model.deadline and model.timeout != ():
        _refuse_choices_without_time(model.deadline, rows)
        _refuse_unknown_code(model.deadline, rows)


def _refuse_choices_without_time(deadline: float, rows: Labelled) -> None:
    """Those are taken for timeouts, unless something speaks against it."""
    outcome = rows.outcome
    empty_or_zero = ~(abs(outcome.written) > 0)
    doubtful = rows.undecided & rows.labelled & empty_or_zero & ~outcome.listed
    other_timeouts = rows.total(rows.undecided & ~doubtful)
    if (count := rows.total(doubtful)) <= FEW_ROWS + other_timeouts**0.5 / 2:
        return  # Next to the chance variation of the others, they do not matter.
    both_choices = (doubtful & rows.lower).any() and (doubtful & rows.upper).any()
    zero_is_a_time = outcome.recording.grid and (outcome.written[doubtful] == 0).any()
    if zero_is_a_time:
        raise DataError(
            f"{counted(count, 'row')} have a choice and a time of 0. If those are responses that "
            "were rounded to 0, set timeout = [] under [data]. If not, set timeout = 0."
        )
    if other_timeouts or (both_choices and not rows.come_near(deadline)):
        raise DataError(
            f"{counted(count, 'row')} have a choice, and a time that is empty or 0. They may be "
            'timeouts, or faults of the record. If they are timeouts, set timeout = ["", 0] under '
            "[data]. If they are not, set timeout = []."
        )


def _refuse_unknown_code(deadline: float, rows: Labelled) -> None:
    """Timeouts are to be expected and there are none, but other rows would be left out."""
    outcome = rows.outcome
    strays = (~rows.labelled | outcome.timeless) & ~outcome.excluded
    if rows.undecided.any() or rows.total(strays) <= FEW_ROWS or not rows.come_near(deadline):
        return
    codes: Iterable[object] = outcome.choice.tally(strays & ~rows.labelled)
    if (timeless := strays & rows.labelled).any():
        per_second = UNITS_PER_SECOND[outcome.model.time_unit or "s"]
        codes = np.unique(np.round(outcome.written[timeless] * per_second, 9)).tolist()
    raise DataError(
        "No row is a timeout, though responses come close to the deadline, and "
        f"{counted(rows.total(strays), 'row')} hold no usable response. If those are the timeouts, "
        f"set timeout = [{listed(codes or [''], 3)}] under [data]. To leave them out, set "
        "timeout = []."
    )


def refuse_withheld(model: Model, rows: Labelled) -> None:
    """Where only the upper choice is seen, many rows without a time are the lower one."""
    count = rows.total(rows.outcome.timeless)
    rarer = min(rows.total(rows.responses & own) for own in (rows.lower, rows.upper))
    many = count > max(FEW_ROWS, _MANY * rows.count.sum()) and rarer <= STRAY_SHARE * count
    # Clicks are rare by nature, so a lack of them says nothing.
    if many and not model.deadline and rows.total(rows.responses & rows.upper) > rarer:
        raise DataError(
            f"Only one choice is seen, and {counted(count, 'row')} have no time. That looks like "
            "go/no-go data. Set deadline to the seconds for which a response was awaited."
        )


def with_hidden_timeouts(model: Model, times: Floats, any_undecided: bool) -> Model:
    """The model with its deadline brought forward, if timeouts hide among the last responses.

    They do where they were given a choice, such as an accuracy of 0. An earlier deadline makes them
    undecided, and is as valid for the real responses that are among them.
    """
    if not (deadline := model.deadline) or model.timeout == ():
        return model
    grid, crowd = model.recording.grid, max(_CROWDED_ROWS, _CROWDED_SHARE * len(times))
    if grid:
        widths = [deadline - grid.interval(grid.multiple(deadline))[0]]
    else:
        widths = [model.step] if model.step else [_MILLISECOND, jitter(deadline)]
    cut = _piled(times, deadline, widths)
    last = widths[0] if grid else _LAST_PART * deadline
    if (
        not (cut or any_undecided or model.uses("lapse"))
        and after(times, deadline - last).sum() >= crowd
    ):
        if not grid or last >= deadline:
            raise DataError(
                "No row is a timeout, though many responses come just before the deadline. If the "
                f"timeouts were removed from the data, set window = {deadline:g} in place of "
                "deadline. If there really were none, set timeout = []."
            )
        cut = last  # In so wide an interval, no pile need show.
    return model.replace(deadline=round(deadline - cut, 12)) if cut else model


def _piled(times: Floats, deadline: float, widths: list[float]) -> float:
    """The widest of these last stretches that adds a pile to the narrower ones, or else 0."""
    if (span := min(_STRETCHES * widths[-1], deadline - widths[-1])) < widths[-1]:
        return 0.0

    def count(nearest: float, farthest: float) -> int:
        return int((after(times, deadline - farthest) & ~after(times, deadline - nearest)).sum())

    rate, cut = count(widths[-1], widths[-1] + span) / span, 0.0
    for width in widths:
        expected = _RISE * rate * (width - cut)
        if count(cut, width) > expected + _ERRORS * expected**0.5 + FEW_ROWS:
            cut = width
    return cut


def refuse_pile(model: Model, written: Floats) -> None:
    """Without a deadline, stop where many rows share the latest time: it is a cap or a code."""
    values, counts = np.unique(written, return_counts=True)
    if model.deadline or len(values) <= _NEIGHBOURS:
        return
    latest, share = values[-1], counts[-1] / len(written)
    if counts[-1] < _PILE * counts[-1 - _NEIGHBOURS : -1].max() or share < _LEAST_PILE:
        return
    nines = set(f"{latest * UNITS_PER_SECOND[model.time_unit or 's']:.12g}") == {"9"}
    if nines or share > _MOST_IDLE or latest < NEXT_TO_THE_REST * values[-2]:
        raise DataError(
            f"{share:.1%} of the times in column {shown(model.time)} are exactly {latest:g} s, and "
            "none is later. That looks like a code for a timeout, or a cap. Set deadline to the "
            "seconds for which a response was awaited, so that those rows count as undecided."
        )
