"""Yes-or-no questions about a user, such as `volume <= 0.5`.

They are the terms by which measured figures are adjusted, and the splits of a rule. Each has an
answer for every row, so that a missing value loses none.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from ...data_schema.io.columns import Column, Columns, is_number
from ...data_schema.names import label_key
from ...data_schema.rows import Floats, Mask
from ..numerics.arrays import every_nth, readable_cuts

_LEAST_SHARE, _MOST_LEVELS = 0.002, 100
"""A level gets a question if it has this share of the rows, and is among so many largest."""
_MOST_CONDITIONS = 300
_DECILES = np.arange(1, 10) / 10
_ROWS_FOR_CUTS = 20_000
Value = bool | float | str


@dataclass(frozen=True)
class Condition:
    column: str
    test: Literal["is", "at most", "missing"]
    value: Value = ""

    def holds(self, columns: Columns) -> Mask:
        column = columns[self.column]
        if self.test == "missing":
            return column.missing
        if self.test == "is":
            return column.is_in([self.value])
        return column.numbers <= column.rounded(float(self.value))


@dataclass(frozen=True, eq=False)
class Traits:
    """Some conditions, and each row's answers."""

    conditions: list[Condition]
    answers: Mask
    """Of shape (conditions, rows)."""

    @classmethod
    def of(cls, table: pa.Table, names: Iterable[str], factors: Collection[str] = ()) -> "Traits":
        """The conditions of these columns. The numbers in `factors` are labels, with no order."""
        columns = Columns(table)
        found = [each for name in names for each in _conditions(columns[name], name in factors)]
        found = found[:_MOST_CONDITIONS]
        answers = np.array([each.holds(columns) for each in found], bool)
        return cls(found, answers.reshape(len(found), table.num_rows))

    def take(self, places: Sequence[int]) -> "Traits":
        return Traits([self.conditions[j] for j in places], self.answers[list(places)])

    def plus(self, other: "Traits") -> "Traits":
        return Traits(self.conditions + other.conditions, np.vstack([self.answers, other.answers]))

    def of_columns(self, names: Collection[str]) -> "Traits":
        return self.take([j for j, each in enumerate(self.conditions) if each.column in names])


def levels_of(column: Column) -> dict[Value, int]:
    """How many rows have each value, the commonest first. Spellings of one label count together."""
    tally, spelling = dict[str, int](), dict[str, str]()
    for label, count in column.tally(np.ones(len(column.values), bool)).items():
        key = spelling.setdefault(label_key(label), label)
        tally[key] = tally.get(key, 0) + count
    ordered = sorted(tally, key=lambda label: (-tally[label], label))
    return {_typed(column, label): tally[label] for label in ordered}


def _typed(column: Column, label: str) -> Value:
    if pa.types.is_boolean(column.type):
        return label_key(label) == "1"
    return float(label) if is_number(column.type) and abs(float(label)) < 2**53 else label


def _cuts(known: Floats) -> Floats:
    """The deciles that part the values."""
    cuts = readable_cuts(np.quantile(known, _DECILES, method="inverted_cdf"))
    return np.asarray(cuts[(cuts >= known.min()) & (cuts < known.max())])


def _conditions(column: Column, is_factor: bool) -> list[Condition]:
    name, least = column.name, _LEAST_SHARE * len(column.values)
    missing = [Condition(name, "missing")] if least <= column.missing.sum() else []
    if is_number(column.type) and not is_factor:
        some = column.numbers[every_nth(len(column.values), _ROWS_FOR_CUTS)]
        if len(np.unique(known := some[np.isfinite(some)])) > 2:
            return [*(Condition(name, "at most", float(cut)) for cut in _cuts(known)), *missing]
    levels = levels_of(column)
    common = [value for value, count in levels.items() if count >= least][:_MOST_LEVELS]
    if len(levels) <= 2 and not missing:  # One question tells two levels apart.
        common = sorted(levels, key=str)[1:]
    return [*(Condition(name, "is", value) for value in common), *missing]
