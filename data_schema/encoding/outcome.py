"""Each row's choice and time, as the model's window or deadline observes them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.columns import Column, Columns, as_number, is_number
from ..names import Label, counted, label_key, listed, shown
from ..rows import EDGE_TOLERANCE, LOWER, UNDECIDED, UNOBSERVED, UPPER, Choices, Floats, Mask, Sieve
from ..spec.model import Model
from ..units import UNITS_PER_SECOND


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
    """A batch's times in seconds, and which rows hold a choice that counts.

    Rows without a usable outcome are dropped from the sieve.
    """

    def __init__(self, model: Model, columns: Columns, sieve: Sieve, optional: bool) -> None:
        self.model, self.sieve = model, sieve
        self.choice = columns[model.choice]
        self.time = time = seconds(model, columns[model.time])
        no_choice, no_time = self.choice.missing, np.isnan(time)
        self.undecided = self.unobserved = np.zeros(columns.rows, dtype=np.bool_)
        if model.deadline:
            at_deadline = time >= model.deadline * (1 - EDGE_TOLERANCE)
            self.undecided = after(time, model.deadline) | no_choice & (no_time | at_deadline)
        elif optional:
            self.unobserved = no_choice & no_time
        decided = ~(self.undecided | self.unobserved)
        sieve.drop(decided & no_time, "time is missing")
        sieve.drop(time <= 0, "time is not positive")
        if model.window:
            sieve.drop(after(time, model.window), "after the window")
        sieve.drop(decided & np.isinf(time), "time is not finite")
        sieve.drop(decided & no_choice, "choice is missing")
        self.chosen: Mask = decided & sieve.keep

    def choices_and_times(self, coding: Coding) -> tuple[Choices, Floats]:
        model, time = self.model, self.time
        if not coding.complete:
            coding = coding.seeing(model, self.choice, self.chosen)
        upper, lower = (self._holding(label) for label in (coding.upper, coding.lower))
        if (other := self.chosen & ~(upper | lower)).any():
            if model.upper is None or model.lower is None:
                raise _unclear(model, coding, self.choice, self.chosen, other)
            self.sieve.drop(other, "choice is neither upper nor lower")
        choice = upper.view(np.int8) * np.int8(UPPER - LOWER) + np.int8(LOWER)
        choice[self.undecided] = UNDECIDED
        choice[self.unobserved] = UNOBSERVED
        if model.limit:
            time = np.minimum(time, model.limit)
            time[self.undecided] = model.limit
        return choice, time

    def _holding(self, label: Label | None) -> Mask:
        return self.choice.is_in([] if label is None else [label])


def seconds(model: Model, column: Column) -> Floats:
    if model.time_unit is None or pa.types.is_duration(column.type):
        return column.numbers
    with np.errstate(over="ignore"):
        return column.numbers / UNITS_PER_SECOND[model.time_unit]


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
        )
    return DataError(
        f"{start} Say which is the upper choice: upper = {shown(values[0])} under [data], "
        f"or --upper {shown(values[0])}."
    )
