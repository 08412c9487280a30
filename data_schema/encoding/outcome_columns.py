"""Which columns follow from the response. They may not explain it, select rows, or check it."""

import ast
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import DataError, ModelError
from ..formulas.syntax import columns_in
from ..io.columns import Column, Columns, is_number
from ..io.sources import Source
from ..names import matches, shown, words_of
from ..rows import Floats, Ints
from ..spec.model import Model
from .outcome import in_seconds
from .screening import excluded_by
from .selection import Filter

_OUTCOME = re.compile(
    r"\b(acc|accuracy|(in)?corr(ect)?|err(ors?)?|hit|miss|resp(onse|onded)?|choice|chosen|key|rt"
    r"|confidence|rating|feedback|score|outcome|censor(ed)?|outlier|timed? ?out"
    r"|click(s|ed)?|install(s|ed)?|conver(sions?|ted)|purchased?|revenue|payout|skip(ped)?"
    r"|finish(ed)?|completed?|watch(ed)?|view(ed)?)\b"
)
_CONDITION = re.compile(
    r"\b((stim|target|cond|cue)(?!.* (acc|resp|rt)$)|cresp|corr(ect)? ?(resp|key|ans|side|choice))"
)
"""E-Prime names the outcomes after the stimulus, as Stim.ACC."""
_LENGTH = re.compile(r"\b(exposure|(ad|skip) (length|len|duration|seconds|secs))\b")
_SAMPLED_ROWS = 16_384
_ENOUGH_TIMES = 30
"""With fewer distinct times, a column can be in their order by chance."""
_ENOUGH_ROWS = 10
"""So can one whose commonest value is in all but fewer rows than this."""
_NO_GAP = 1.1
"""Where a column changes between times further apart than this factor, it may be a real cause."""


def named_as_condition(name: str) -> bool:
    """As `stimulus` and `correct_response` are."""
    return bool(_CONDITION.search(words_of(name)))


def named_as_stimulus(name: str) -> bool:
    """As a condition, but not by that word or as a cue."""
    return named_as_condition(name) and not re.search(r"\b(cond|cue)", words_of(name))


def named_as_accuracy(name: str) -> bool:
    """As `correct` and `Stim.ACC` are."""
    return bool(re.search(r"\b(corr(ect)?|acc(uracy)?|richtig)$", words_of(name)))


def named_as_length(name: str) -> bool:
    """As `ad_length` is."""
    return bool(_LENGTH.search(words_of(name)))


def named_as_outcome(name: str) -> bool:
    """As `correct` and `installed` are."""
    return bool(_OUTCOME.search(words_of(name))) and not named_as_condition(name)


def follows_time(values: NDArray[Any], times: Floats) -> bool:
    """Whether the values only rise or fall with these ascending times, or mark a stretch."""
    changes = np.sign(np.diff(values))
    at = np.flatnonzero(changes)
    if not len(at) or np.count_nonzero(np.diff(times)) < _ENOUGH_TIMES:
        return False
    if abs(changes.sum()) < len(at) > 2:  # A stretch has two ends.
        return False
    others = len(values) - np.unique(values, return_counts=True)[1].max()
    return bool(others >= _ENOUGH_ROWS and np.median(times[at + 1] / times[at]) < _NO_GAP)


def refuse_outcomes(model: Model, columns: Iterable[str | None], role: str) -> None:
    """Stop where the choice, the time or a listed outcome is given this role."""
    for name in filter(None, columns):
        if matches(name, [model.choice, model.time, *model.after_response]):
            raise ModelError(
                f"{shown(name)} is an outcome, so it cannot be {role}: the fit would explain each "
                "response by itself. Use only what is known before the response."
            )


def refuse_filter_by_time(source: Source, model: Model) -> None:
    """Stop where a filter on another column, such as `not outlier`, is one on the time."""
    if not (tests := Filter.of(model).others) or not is_number(source.type(model.time)):
        return
    names = dict.fromkeys(map(source.column, [model.time, *chain(*map(columns_in, tests))]))
    table, _ = source.sample(list(names), _SAMPLED_ROWS)
    times = in_seconds(model, Columns(table)[model.time])
    excluded = np.array([excluded_by([test], table, []) for test in tests])
    low, high = model.window_ends[0], min(model.window_ends[1], model.deadline or np.inf)
    for test, own in zip(tests, excluded, strict=True):
        rows = np.flatnonzero((times > low) & (times < high) & (excluded.sum(0) == own))
        rows = rows[np.argsort(times[rows], kind="stable")]
        if follows_time(own[rows].astype(np.int8), times[rows]):
            kept = times[rows][~own[rows]]
            raise DataError(
                f"where selects rows by their time, in {shown(ast.unparse(test))}, which would "
                f"bias the fit. Write bounds on {shown(model.time)} itself, or set "
                f"window = [{kept.min():g}, {kept.max():g}]."
            )


def refuse_copied_time(columns: Iterable[Column], times: Floats, rows: Ints) -> None:
    """Stop where a covariate is made from the time. `rows` are in order of time."""
    for column in columns:
        values = (column.numbers if is_number(column.type) else column.codes)[rows]
        known = np.isfinite(values)
        if follows_time(values[known], times[rows][known]):
            raise DataError(
                f"The covariate {shown(column.name)} follows the response time in every row, so "
                "it is an outcome. Use only what is known before the response."
            )
