"""What a filter does with the outcome.

A filter on covariates changes nothing about the rows that it keeps. One on the outcome does: a
model that is not told of it takes the missing responses for ones that never happen. So bounds on
the time become the model's window, and a fit refuses any other use of the outcome.
"""

import ast
import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import DataError, ModelError
from ..formulas.expression import evaluate
from ..formulas.syntax import columns_in, conditions, parse
from ..io.columns import Columns
from ..io.frames import as_table
from ..io.sources import Source
from ..limits import MAX_STEPS
from ..names import fold, label_key, matches, shown, words_of
from ..rows import Floats, Mask
from ..spec.model import Model
from ..spec.recording import ON_EDGE
from ..units import UNITS_PER_SECOND
from .outcome import Coding
from .timeouts import FEW_ROWS, NEXT_TO_THE_REST

_PROBES = np.geomspace(1e-7 * math.pi, 1e15, 4096)
"""Times, in any unit, at which a filter is tried. None is a round number that it could name."""
_ZOOMS, _ZOOM = 6, 257
"""So many rounds of so many probes find an edge to all of a float's digits."""
_DIGITS = 12


class Filter(NamedTuple):
    """The conditions of `where`, by what they read."""

    time: list[ast.expr]
    """Those that read nothing but the time, as a number."""
    choice: list[ast.expr]
    mixed: list[ast.expr]
    """Those that read an outcome in any other way."""
    others: list[ast.expr]

    @classmethod
    def of(cls, model: Model) -> "Filter":
        parts = cls([], [], [], [])
        for condition in conditions(parse(model.where).tree) if model.where else ():
            read = set(map(fold, columns_in(condition)))
            if read == {fold(model.time)}:
                (parts.others if _holds_text(condition) else parts.time).append(condition)
            elif read == {fold(model.choice)}:
                parts.choice.append(condition)
            elif read & set(map(fold, [model.time, model.choice, *model.after_response])):
                parts.mixed.append(condition)
            else:
                parts.others.append(condition)
        return parts

    def before_and_after(self) -> tuple[list[ast.expr], list[ast.expr]]:
        """The tests that say who was served, and those on what came of it, as `not timed_out`."""
        flags = [x for x in self.others if any(map(_names_timeouts, columns_in(x)))]
        served = [x for x in self.others if x not in flags]
        return served, [*self.time, *self.choice, *flags]


def _names_timeouts(column: str) -> bool:
    return bool(re.search(r"\b(timed? ?outs?|no response|responded)\b", words_of(column)))


def _holds_text(condition: ast.expr) -> bool:
    """As `rt != '?'` does, which leaves out stray text and no time."""
    return any(isinstance(getattr(node, "value", None), str) for node in ast.walk(condition))


class _Edge(NamedTuple):
    time: float
    included: bool


def _edge(keeps: Callable[[Floats], Mask], inside: float, outside: float) -> _Edge:
    for _ in range(_ZOOMS):
        probes = np.linspace(inside, outside, _ZOOM)
        first_out = int(keeps(probes).argmin())
        inside, outside = probes[first_out - 1], probes[first_out]
    time = _tidy(inside)
    return _Edge(time, bool(keeps(np.array([time]))[0]))


def _tidy(time: float) -> float:
    return float(f"{time:.{_DIGITS}g}")


@lru_cache(maxsize=16)
def _time_bounds(model: Model) -> tuple[_Edge, _Edge] | None:
    """The one stretch of time that the filter keeps, in its column's unit, if there is one.

    It is found by trying the filter, so that it does not matter how the bounds are spelt.
    """
    tests = Filter.of(model).time

    def keeps(times: Floats) -> Mask:
        columns = Columns(as_table({model.time: times}))
        truths = [abs(evaluate(test, columns)) > 0 for test in tests]
        return np.asarray(np.all([np.ones(len(times), bool), *truths], axis=0))

    kept = np.flatnonzero(keeps(_PROBES))
    if not len(kept) or kept[-1] - kept[0] >= len(kept):
        return None
    low, high = _Edge(0.0, True), _Edge(math.inf, True)
    if kept[0] > 0:
        low = _edge(keeps, _PROBES[kept[0]], _PROBES[kept[0] - 1])
    if kept[-1] < len(_PROBES) - 1:
        high = _edge(keeps, _PROBES[kept[-1]], _PROBES[kept[-1] + 1])
    return low, high


def _inward(edge: _Edge, width: float, direction: int) -> float:
    """The nearest multiple of the width that the filter keeps. `direction` points inside."""
    margin = -ON_EDGE if edge.included else ON_EDGE
    return _tidy(direction * np.ceil(direction * edge.time / width + margin) * width)


def filter_ends(source: Source, model: Model) -> tuple[float, float]:
    """The window that `where` implies. A step that it cuts through is left out whole."""
    if not Filter.of(model).time or (bounds := _time_bounds(model)) is None:
        return 0.0, math.inf
    duration = matches(model.time, source.names) and pa.types.is_duration(source.type(model.time))
    per_second = 1.0 if duration else UNITS_PER_SECOND[model.time_unit or "s"]
    first, last = (edge._replace(time=_tidy(edge.time / per_second)) for edge in bounds)
    low, high = first.time, last.time
    if grid := model.recording.grid:
        zero_kept = first._replace(included=False) if not low and _drops_zero(model) else first
        low, high = _inward(zero_kept, grid.width, 1), _inward(last, grid.width, -1)
    elif step := model.step:  # A step holds its upper edge, and never its lower one.
        low, high = _inward(first._replace(included=True), step, 1), _inward(last, step, -1)
        high = high if high <= MAX_STEPS * step else math.inf
    return low + 0.0, high


def with_filter_as_window(source: Source, model: Model) -> Model:
    """The model with its window narrowed to the times that `where` keeps."""
    low, high = filter_ends(source, model)
    low, high = max(low, model.window_ends[0]), min(high, model.window_ends[1])
    if (low, high) == model.window_ends:
        return model
    if low >= high:
        raise ModelError(f"where keeps no stretch of {shown(model.time)} that the model can use.")
    return model.replace(window=(low, high) if low or model.deadline else high)


def _drops_zero(model: Model) -> bool:
    columns = Columns(as_table({model.time: np.zeros(1)}))
    return not all(abs(evaluate(test, columns)[0]) > 0 for test in Filter.of(model).time)


def refuse_selection(model: Model) -> None:
    """Stop a fit whose filter uses the outcome in a way that its likelihood cannot follow."""
    parts = Filter.of(model)
    if parts.mixed or (parts.time and _time_bounds(model) is None):
        condition = " and ".join(map(ast.unparse, parts.mixed or parts.time))
        raise ModelError(
            f"where selects rows by their outcome, in {shown(condition)}, which would bias the "
            "fit. It may set one lower and one upper bound on the time, the same for all rows, "
            "since those become the model's window."
        )


def refuse_holes(model: Model, written: Floats, dropped: Floats) -> None:
    """Stop where the filter takes single times out from among the others, as `rt != 2` can.

    A code far beyond all responses, such as 999, is as good as past a window.
    """
    if (
        len(dropped) > FEW_ROWS
        and len(written)
        and dropped.min() < NEXT_TO_THE_REST * written.max()
    ):
        raise DataError(
            f"where leaves out the rows whose time is exactly {dropped.min():g} s, which would "
            "bias the fit. If those are timeouts, set deadline. Otherwise bound the time."
        )


def refuse_lost_choice(model: Model, coding: Coding, dropped: Iterable[str]) -> None:
    """Stop where a filter on the choice has left only one, and `dropped` these labels."""
    labels = set(map(label_key, dropped))
    if labels & set(map(label_key, coding.labels)) or (labels and not coding.complete):
        raise DataError(
            "where leaves only one choice, and selecting rows by their choice would bias the fit. "
            f"Take {shown(model.choice)} out of where."
        )
