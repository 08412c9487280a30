"""What came of each impression, also where the model leaves its row out.

A fit needs a choice and a time within its window. Money does not: a timeout was served and earned
nothing, and a late click is still a click.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..io.columns import Columns
from ..names import matches
from ..rows import UPPER, Floats, Mask, Sieve
from ..spec.model import Model
from .outcome import Coding, Outcome
from .screening import excluded_by
from .selection import Filter


class Responses(NamedTuple):
    click: Mask
    """The upper choice, at any time."""
    modelled: Mask
    """The rows that the model describes."""
    unmodelled_click: Mask
    """The clicks that the model does not count, as those past a window or a deadline."""
    time: Floats
    """In seconds, or NaN."""


def responses(model: Model, coding: Coding, table: pa.Table) -> Responses:
    """Without a column of times, every row is taken to be one that the model describes."""
    columns, n = Columns(table), table.num_rows
    click = columns[model.choice].is_in([coding.labels[UPPER]])
    if not matches(model.time, columns.names):
        return Responses(click, np.ones(n, bool), np.zeros(n, bool), np.full(n, np.nan))
    on_outcome, sieve = Filter.of(model).before_and_after()[1], Sieve(n)
    outcome = Outcome(model, columns, excluded_by(on_outcome, table, []), False)
    choice, _ = outcome.choices_and_times(coding, sieve)
    if model.deadline:  # There, the choice of a row with no time is only a timeout's filler.
        click = click & ~(outcome.listed | (outcome.is_code & (model.timeout != ())))
    at_once = (outcome.time == 0) & (model.decides_at_once and not model.recording.after)
    counted = at_once | (sieve.keep & (choice == UPPER))
    return Responses(click, sieve.keep | at_once, click & ~counted, outcome.time)
