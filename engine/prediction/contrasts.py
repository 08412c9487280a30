"""The rows of a table by condition: each mean, then each difference, with its interval."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from ...data_schema.errors import ModelError
from ...data_schema.io.output import Record, json_number
from ...data_schema.names import listed, matches
from ..estimation import across_groups
from ..estimation.across_groups import Inference
from ..numerics.autodiff import Dual
from .by_condition import Cell, Grid
from .delta_method import Scale, Uncertainty
from .notations import Quantity

_ALL_PAIRS = 4
"""A column with more values is contrasted only with its first."""


class Contrast(NamedTuple):
    cell: Cell
    base: Cell


def contrasts(cells: Sequence[Cell]) -> Iterator[Contrast]:
    """Between the cells that differ in one column."""
    known = set(cells)
    for names in dict.fromkeys(tuple(name for name, _ in cell) for cell in cells):
        own = [cell for cell in cells if tuple(name for name, _ in cell) == names]
        for place, name in enumerate(names):
            values = list(dict.fromkeys(cell[place][1] for cell in own))
            for cell in own:
                earlier = values[: values.index(cell[place][1])]
                for value in earlier if len(values) <= _ALL_PAIRS else earlier[:1]:
                    if (base := (*cell[:place], (name, value), *cell[place + 1 :])) in known:
                        yield Contrast(cell, base)


def cell_text(cell: Cell) -> str:
    values = (f"{x:g}" if isinstance(x, float) else x for _, x in cell)
    return ", ".join(f"{name} = {x}" for (name, _), x in zip(cell, values, strict=True))


def _row(quantity: Quantity, found: Inference, cell: Cell, base: Cell = ()) -> Record:
    """Only a difference has a p-value."""
    versus = tuple(pair for pair in base if pair not in cell)
    row = {"parameter": quantity.name, "condition": cell_text(cell), "versus": cell_text(versus)}
    figures = (found if versus else found._replace(p=math.nan))._asdict()
    groups = {"groups": n} if (n := figures.pop("n")) else {}
    return row | {name: json_number(x) for name, x in figures.items()} | groups


def rows_of_fit(
    grid: Grid, quantity: Quantity, by: list[str] | None, alpha: float
) -> Iterator[Record]:
    """By the delta method. A fit that did not converge has no intervals."""
    uncertainty = Uncertainty.of(grid.fit if grid.fit.converged else grid.fit.model, alpha)

    def inference(x: Dual, scale: Scale) -> Inference:
        se, (low, high) = uncertainty.error(x), uncertainty.interval(x, scale)
        p = math.erfc(abs(x.value / se) / math.sqrt(2))
        return Inference(float(x.value), float(se), float(low), float(high), p)

    means = grid.means(quantity, by)
    for cell, x in means.items():
        yield _row(quantity, inference(x, quantity.scale), cell)
    for cell, base in contrasts(list(means)):
        yield _row(quantity, inference(means[cell] - means[base], "identity"), cell, base)


@dataclass(frozen=True)
class AcrossGroups:
    """By t tests of people's values. A column of the groups' keys can make conditions too."""

    grids: dict[Cell, Grid]
    """By each group's key."""
    by: list[str] | None
    person: list[str] | None
    """The columns of the keys that tell people apart. By default, each group is one."""
    alpha: float

    @cached_property
    def _keys(self) -> list[str]:
        return [name for name, _ in next(iter(self.grids))]

    @property
    def within(self) -> list[str] | None:
        """The columns that make conditions within a fit."""
        return self.by and [name for name in self.by if not matches(name, self._keys)]

    def _person(self, key: Cell) -> Cell:
        return key if self.person is None else _only(key, self.person)

    def _check_people(self) -> None:
        """Whether subject 1 of one session is subject 1 of another, only the user can say."""
        if not all(matches(name, self._keys) for name in self.person or ()):
            raise ModelError(f"person must name columns of the groups' keys: {listed(self._keys)}.")
        rest = [name for name in self._keys if not matches(name, self.by or [])]
        recur = len({_only(key, rest) for key in self.grids}) < len(self.grids)
        if self.person is None and rest and recur:
            raise ModelError(
                f"Values of {listed(rest)} occur in several conditions. If they are the same "
                f"people, give person={rest!r}, or --person {','.join(rest)}. If each condition "
                f"numbers its own, give person={self._keys!r}."
            )

    def rows(self, quantity: Quantity) -> Iterator[Record]:
        self._check_people()
        fitted: dict[Cell, dict[Cell, list[float]]] = defaultdict(lambda: defaultdict(list))
        for key, grid in self.grids.items():
            for cell, x in grid.means(quantity, self.within).items():
                fitted[_only(key, self.by or []) + cell][self._person(key)].append(float(x.value))
        values = {cell: {who: fmean(x) for who, x in own.items()} for cell, own in fitted.items()}
        for cell, own in values.items():
            yield _row(quantity, across_groups.mean(list(own.values()), self.alpha), cell)
        for cell, base in contrasts(list(values)):
            found = across_groups.difference(values[cell], values[base], self.alpha)
            yield _row(quantity, found, cell, base)


def _only(key: Cell, names: list[str]) -> Cell:
    return tuple(pair for pair in key if matches(pair[0], names))
