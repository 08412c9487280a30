"""The values of each covariate at which a fit's parameters are shown, with no data at hand."""

from dataclasses import dataclass

import numpy as np

from ..io.columns import Column, is_number
from ..limits import FEW_LEVELS, MAX_LEVELS

_DIGITS = 4


@dataclass(frozen=True)
class Typical:
    values: tuple[str | float, ...]
    """Every label, or every number if there are few. Otherwise none."""
    median: float | None = None
    """None for a column of labels."""

    @classmethod
    def of(cls, column: Column) -> "Typical":
        if not is_number(column.type):
            return cls(tuple(sorted(column.tally(~column.missing))[:MAX_LEVELS]))
        if not len(numbers := np.sort(column.numbers[np.isfinite(column.numbers)])):
            return cls((), 0.0)
        values, median = np.unique(numbers), float(numbers[len(numbers) // 2])
        if len(values) <= FEW_LEVELS:
            return cls(tuple(values.tolist()), median)
        return cls((), float(f"{median:.{_DIGITS}g}"))
