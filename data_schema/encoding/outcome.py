"""Each row's choice and time, as the model's window or deadline observes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.columns import Column, Columns, as_number, is_number, is_text
from ..names import Label, counted, label_key, listed, shown
from ..rows import EDGE_TOLERANCE, LOWER, UNDECIDED, UNOBSERVED, UPPER, Choices, Floats, Mask, Sieve
from ..spec.model import Model
from ..units import UNITS_PER_SECOND

EXCLUDED = "excluded by where"
WITHOUT_RESPONSE = (
    *("time is missing", "time is not positive", "before the window", "after the window"),
    *("time is not finite", "choice is missing", "choice is neither upper nor lower"),
)
"""The reasons for which a row's outcome leaves it out."""
_JITTER, _JITTER_SHARE = 0.05, 0.02
"""Three frames of a screen, in seconds, and the most that this may be of the deadline."""
_LEAST_CODE = -0.5
"""Nobody responds this many seconds before the stimulus, so such a time is a code."""
_SMALL_CODES = (-1, -9, -99)
"""So are these, in the column's own unit."""
_LATE_CODE = 0.9
"""A time from this share of the deadline on can be a code, and not only a response."""


@dataclass(frozen=True)
class Coding:
    """The values that stand for the two choices. None is not known yet."""

    lower: Label | None
    upper: Label | None

    @property
    def complete(self) -> bool:
        return self.lower is not None and self.upper is not None

    @property
    def labels(self) -> tuple[Label, Label]:
        """(lower, upper), both of one type, with a stand-in for what is not known."""
        lower = _opposite(self.upper, 0) if self.lower is None else self.lower
        upper = _opposite(lower, 1) if self.upper is None else self.upper
        if type(lower) is type(upper):
            return lower, upper
        if isinstance(lower, str) or isinstance(upper, str):
            return str(lower), str(upper)
        return float(lower), float(upper)

    def seeing(self, model: Model, column: Column, rows: Mask) -> "Coding":
        """This coding, completed from the choices in these rows and spelt as they spell it."""
        lower, upper = self.lower, self.upper
        if model.lower is None and model.upper is None:
            lower = _first_held(column, rows, (0, -1) if lower is None else (lower,))
            upper = _first_held(column, rows, (1,))
        elif not self.complete:
            named = upper if lower is None else lower
            other = _commonest(column, rows & ~column.is_in([named]))
            lower, upper = (other, upper) if lower is None else (lower, other)
        return Coding(
            _spelt(column, rows, self.lower if lower is None else lower),
            _spelt(column, rows, self.upper if upper is None else upper),
        )


class Outcome:
    """A batch's choices and times. docs/data.md lists the ways in which a timeout is coded."""

    def __init__(self, model: Model, columns: Columns, excluded: Mask, optional: bool) -> None:
        """`excluded` rows fail a filter on the outcome, which does not apply to the undecided."""
        self.model, self.excluded, self.recording = model, excluded, model.recording
        self.choice = columns[model.choice]
        self.written, self.listed = _times_and_timeouts(model, self.choice, columns[model.time])
        """The times in seconds as the data has them, and the rows that `timeout` names."""
        self.time = _true_times(model, self.written)
        self.timeless: Mask = ~(self.time > 0)
        self.unobserved = self.choice.missing & np.isnan(self.time)
        self.unobserved &= optional and not model.deadline
        self.outside = self._outside_window()
        self.in_window: Mask = ~(
            self.timeless | np.isinf(self.time) | np.any([*self.outside.values()], 0)
        )
        self.chosen: Mask = self.in_window & ~(excluded | self.choice.missing)
        """The rows that hold a response, if their label is that of a choice."""

    def _outside_window(self) -> dict[str, Mask]:
        time, low, high = self.time, self.recording.after, self.recording.until
        early = ~after(time, low) if self.model.step else time < low * (1 - EDGE_TOLERANCE)
        late = after(time, high or np.inf) | self.listed
        return {"before the window": early & (time > 0), "after the window": late}

    @property
    def on_window_edge(self) -> Mask:
        ends = np.array(self.model.window_ends)[:, None]
        return np.asarray(np.isclose(self.written, ends, rtol=EDGE_TOLERANCE, atol=0).any(0))

    @cached_property
    def latest(self) -> Floats:
        """The latest that each row's true time can be."""
        return self.time + grid.width / 2 if (grid := self.recording.grid) else self.time

    @cached_property
    def at_deadline(self) -> Mask:
        """Lab software notes a timeout on the next frame, or on the one before."""
        deadline = self.model.deadline or np.inf
        return self.latest >= deadline - jitter(deadline)

    @cached_property
    def is_code(self) -> Mask:
        """Whether the time is empty, 0 or a code. A little below 0, it is an anticipation."""
        in_unit = self.written * UNITS_PER_SECOND[self.model.time_unit or "s"]
        negative = (self.time <= _LEAST_CODE) | np.isin(np.round(in_unit, 9), _SMALL_CODES)
        zero = (self.time == 0) & (not self.model.decides_at_once)
        return np.asarray(np.isnan(self.time) | zero | negative)

    def learn(self, coding: Coding) -> Coding:
        """The coding, completed from these rows. One at the deadline may hold a timeout's code."""
        coding = coding.seeing(self.model, self.choice, self.chosen & ~self.at_deadline)
        if coding.upper is None or not (self.chosen & ~self.at_deadline).any():
            coding = coding.seeing(self.model, self.choice, self.chosen)
        return coding

    def holding(self, label: Label | None) -> Mask:
        return self.choice.is_in([] if label is None else [label])

    def undecided(self, lower: Mask, upper: Mask) -> Mask:
        """The rows with no response by the deadline, given those with each choice's label."""
        if not self.model.deadline:
            return np.zeros(len(self.time), np.bool_)
        no_choice = ~(lower | upper)
        undecided = after(self.time, self.model.deadline) | self.listed
        undecided |= no_choice & (self.timeless | self.at_deadline)
        if self.model.timeout != ():
            undecided |= self.is_code
        if self.recording.unseen is not None:
            undecided |= {LOWER: lower, UPPER: upper}[self.recording.unseen]
        return undecided

    def choices_and_times(self, coding: Coding, sieve: Sieve) -> tuple[Choices, Floats]:
        """Rows without a usable outcome are dropped from the sieve."""
        model, time = self.model, self.time
        coding = coding if coding.complete else self.learn(coding)
        lower, upper = self.holding(coding.lower), self.holding(coding.upper)
        undecided = self.undecided(lower, upper)
        other = self.chosen & ~(lower | upper | undecided)
        if other.any() and (model.upper is None or model.lower is None):
            raise _unclear(model, coding, self.choice, self.chosen & ~undecided, other)
        sieve.drop(self.excluded & ~undecided, EXCLUDED)
        unusable = (
            *(np.isnan(time) & ~self.listed, (time <= 0) & ~self.listed, *self.outside.values()),
            *(np.isinf(time), self.choice.missing, other),
        )
        decided = ~(undecided | self.unobserved)
        for reason, rows in zip(WITHOUT_RESPONSE, unusable, strict=True):
            sieve.drop(rows & decided, reason)
        choice = upper.view(np.int8) * np.int8(UPPER - LOWER) + np.int8(LOWER)
        choice[undecided], choice[self.unobserved] = UNDECIDED, UNOBSERVED
        if limit := self.recording.limit:
            time = np.minimum(time, limit)
            time[undecided] = limit
        return choice, time


def jitter(deadline: float) -> float:
    """How long before the deadline a timeout may be noted."""
    return min(_JITTER, _JITTER_SHARE * deadline)


def _times_and_timeouts(model: Model, choice: Column, time: Column) -> tuple[Floats, Mask]:
    """A code marks a timeout in whichever column it cannot be an ordinary value.

    So 0 is read as a time and never as a choice, unless both choices have other labels.
    """
    if not (codes := model.timeout):
        return in_seconds(model, time), np.zeros(len(time.values), np.bool_)
    labels = [model.lower, model.upper, *((-1, 0, 1) if None in (model.lower, model.upper) else ())]
    listed = choice.is_in(x for x in codes if label_key(x) not in map(label_key, labels))
    if is_text(time.type):
        words = time.is_in(x for x in codes if as_number(label_key(x)) is None)
        time, listed = time.without(words), listed | words
    written = in_seconds(model, time)
    implausible = (written <= 0) | (written >= _LATE_CODE * (model.limit or np.inf))
    listed |= time.is_in(codes) & implausible
    if "" in codes:
        listed |= time.missing | choice.missing
    return written, listed


def in_seconds(model: Model, column: Column) -> Floats:
    try:
        numbers = column.numbers
    except DataError as error:
        hint = " If that means no response, list it as timeout." if model.deadline else ""
        raise DataError(f"{error}{hint}") from None
    if model.time_unit is None or pa.types.is_duration(column.type):
        return numbers
    with np.errstate(over="ignore"):
        return numbers / UNITS_PER_SECOND[model.time_unit]


def _true_times(model: Model, written: Floats) -> Floats:
    """A rounded time becomes the middle of its interval, or of the part before the deadline.

    Under a deadline, 0 is a timeout's code unless the model says that it has none.
    """
    if (grid := model.recording.grid) is None:
        return written
    start, end = grid.interval(np.rint(written / grid.width))
    deadline = model.deadline or np.inf
    end = np.where(start < deadline * (1 - EDGE_TOLERANCE), np.minimum(end, deadline), end)
    is_time = written > 0 if model.deadline and model.timeout != () else written >= 0
    return np.where(is_time, (start + end) / 2, written)


def after(time: Floats, limit: float) -> Mask:
    return time * (1 - EDGE_TOLERANCE) > limit


def _opposite(label: Label | None, usual: int) -> Label:
    if label is None:
        return usual
    if isinstance(label, bool):
        return not label
    number = 1 - usual if label_key(label) == str(usual) else usual
    if not isinstance(label, str):
        return number
    if as_number(label_key(label)) is not None:
        return str(number)
    return f"not {label}"


def _first_held(column: Column, rows: Mask, labels: tuple[Label, ...]) -> Label | None:
    return next((label for label in labels if (column.is_in([label]) & rows).any()), None)


def _commonest(column: Column, rows: Mask) -> str | None:
    tally = column.tally(rows)
    return max(sorted(tally), key=tally.__getitem__, default=None)


def _spelt(column: Column, rows: Mask, label: Label | None) -> Label | None:
    """The label as the column holds it."""
    if label is None or not (held := column.is_in([label]) & rows).any():
        return label
    if not is_number(column.type):
        return _commonest(column, held)
    number = float(column.numbers[held.argmax()])
    if pa.types.is_boolean(column.type):
        return bool(number)
    if number.is_integer():
        return int(number) if abs(number) < 2**53 else label
    return float(label) if np.isfinite(number) else str(number)


def _unclear(model: Model, coding: Coding, column: Column, rows: Mask, other: Mask) -> DataError:
    tally = column.tally(rows)
    values = sorted(tally, key=lambda label: (-tally[label], label))
    found = ", ".join(f"{shown(each)} in {counted(tally[each], 'row')}" for each in values[:4])
    found += f" and {len(values) - 4:,} more values" if len(values) > 4 else ""
    start = f"The choice column {shown(column.name)} holds {found}."
    named = model.lower if model.upper is None else model.upper
    if named is not None and not (column.is_in([named]) & rows).any():
        return DataError(f"{start} None of these rows holds {shown(named)}, which the model names.")
    if coding.complete or len(set(map(label_key, values))) > 2:
        extra = column.tally(other) if coding.complete else values[2:]
        return DataError(
            f"{start} A choice has two values, and {listed(extra, 3)} would be a "
            "third. Name both upper and lower (--upper, --lower) to leave other values out."
            + (" If it means no response, list it as timeout." if model.deadline else "")
        )
    return DataError(
        f"{start} Say which is the upper choice: upper = {shown(values[0])} under [data], "
        f"or --upper {shown(values[0])}."
    )
