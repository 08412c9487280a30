"""A rule that gives each user a length: a small tree of conditions, which needs no model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np

from ...data_schema.io.columns import Columns
from ...data_schema.rows import Floats, Mask
from .conditions import Condition, Value

_Length = Annotated[float, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class Split:
    condition: Condition
    yes: "Split | _Length"
    no: "Split | _Length"


Tree = Split | float


@dataclass(frozen=True)
class Known:
    """The values of a column that a rule was learned from."""

    levels: list[Value] | None
    """None where any value will do."""
    missing: bool

    def covers(self, columns: Columns, name: str) -> Mask:
        column = columns[name]
        known = True if self.levels is None else column.is_in(self.levels)
        return np.where(column.missing, self.missing, known)


@dataclass(frozen=True)
class Rule:
    tree: Split | _Length
    known: dict[str, Known]
    """For each column that the tree asks about."""
    fallback: _Length
    """For a row with any other value in one of those."""
    evidence: Literal["measured", "projected"]
    format: Literal[1] = 1

    def lengths(self, columns: Columns) -> tuple[Floats, Mask]:
        """Each row's, and which rows got the fall-back."""
        unknown = np.zeros(columns.rows, bool)
        for name, known in self.known.items():
            unknown |= ~known.covers(columns, name)
        own = lengths_by(self.tree, lambda condition: condition.holds(columns))
        return np.where(unknown, self.fallback, own), unknown


def lengths_by(tree: Tree, answer: Callable[[Condition], Mask]) -> Floats:
    """Each row's length or, if the tree asks nothing, one for all."""
    if not isinstance(tree, Split):
        return np.array([tree])
    return np.where(
        answer(tree.condition), lengths_by(tree.yes, answer), lengths_by(tree.no, answer)
    )


def conditions_in(tree: Tree) -> Iterator[Condition]:
    if isinstance(tree, Split):
        yield tree.condition
        yield from conditions_in(tree.yes)
        yield from conditions_in(tree.no)
