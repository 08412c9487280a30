"""Each parameter on its own scale in each condition.

These are marginal means over a grid. A factor that makes no conditions is averaged over its
levels with equal weights, and a number that makes none is held at its median.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.formulas.formula import offset_of
from ...data_schema.formulas.reference_grid import Typical
from ...data_schema.formulas.syntax import parse
from ...data_schema.io.columns import Columns
from ...data_schema.io.frames import as_table
from ...data_schema.names import by_reason, matches, shown, suggestion
from ...data_schema.rows import Sieve
from ..estimation.estimates import Estimates
from ..model.predictors import by_linear
from ..numerics.autodiff import Dual
from .notations import Quantity

Value = str | float
Cell = tuple[tuple[str, Value], ...]
"""A condition: some columns, each with its value."""
_MOST_CELLS, _MOST_POINTS = 48, 200_000


@dataclass(frozen=True)
class Grid:
    fit: Estimates
    at: Mapping[str, Sequence[Value]]
    """Values to use for some columns, in place of the data's."""

    @cached_property
    def typical(self) -> dict[str, Typical]:
        design = self.fit.record.encoder.design
        typical = dict(design.typical)
        for expression in map(parse, design.expressions):  # A file of format 1 has only levels.
            for name in (x for x in expression.columns if not matches(x, list(typical))):
                typical[name] = Typical(design.levels.get(expression.text, ()))
        return typical | {
            self.column(name, typical): Typical(tuple(x)) for name, x in self.at.items()
        }

    @staticmethod
    def column(name: str, typical: Mapping[str, Typical]) -> str:
        if not (found := matches(name, list(typical))):
            hint = suggestion(name, typical, "columns of its formulas")
            raise ModelError(f"No parameter of the model depends on {shown(name)}. {hint}")
        return found[0]

    def _columns_of(self, quantity: Quantity) -> list[str]:
        design = self.fit.record.encoder.design.columns
        terms = (
            x
            for name in quantity.needs
            for key in (name, offset_of(name))
            for x in design.get(key, ())
        )
        names = (name for term in terms for text, _ in term.pieces for name in parse(text).columns)
        return list(dict.fromkeys(self.column(name, self.typical) for name in names))

    def _crossings(self, quantity: Quantity, by: Sequence[str] | None) -> list[list[str]]:
        """By default, all the quantity's columns of few values, or each alone if they are many."""
        own = self._columns_of(quantity)
        if by is not None:
            named = dict.fromkeys(self.column(name, self.typical) for name in by)
            return [[name for name in named if name in own]]
        few = [name for name in own if self.typical[name].values]
        cells = math.prod(len(self.typical[name].values) for name in few)
        return [few] if cells <= _MOST_CELLS else [[name] for name in few]

    def held(self, quantity: Quantity, by: Sequence[str] | None) -> list[str]:
        """The quantity's columns that some condition leaves open."""
        own, crossings = self._columns_of(quantity), self._crossings(quantity, by)
        return [name for name in own if any(name not in each for each in crossings)]

    def means(self, quantity: Quantity, by: Sequence[str] | None) -> dict[Cell, Dual]:
        """With slopes by the coefficients."""
        crossed = (self._crossed(quantity, each) for each in self._crossings(quantity, by))
        return {cell: x for means in crossed for cell, x in means.items()}

    def _axis(self, name: str, spread: bool) -> tuple[Value, ...]:
        values, median = self.typical[name].values, self.typical[name].median
        if values and (spread or median is None):
            return values
        if median is None or spread:
            raise ModelError(f"Give values of {shown(name)} with `at`, such as --at {name}=0,1.")
        return (median,)

    def _crossed(self, quantity: Quantity, by: list[str]) -> dict[Cell, Dual]:
        own = self._columns_of(quantity)
        axes = {name: self._axis(name, name in by) for name in dict.fromkeys([*by, *own])}
        axes |= {name: self._axis(name, False)[:1] for name in self.typical if name not in axes}
        if (points := math.prod(map(len, axes.values()))) > _MOST_POINTS:
            raise ModelError(f"The factors cross in {points:,} cells. Fix some with `at`.")
        grid = dict(zip(axes, zip(*itertools.product(*axes.values()), strict=True), strict=True))
        figures = self._at_points(quantity.value, grid, points)
        cells = list(itertools.product(*([(name, x) for x in axes[name]] for name in by)))
        means = figures.linear(lambda x: x.reshape(len(cells), -1).mean(1))
        return {cell: means[j] for j, cell in enumerate(cells)}

    def _at_points(
        self, value: Callable[..., Dual], grid: dict[str, tuple[Value, ...]], n: int
    ) -> Dual:
        specified, sieve = self.fit.specified, Sieve(n)
        design, predictor = specified.encoder.design, specified.predictor
        variables = design.variables(Columns(as_table(grid)), sieve)
        if sieve.left_out:
            raise ModelError(f"Some conditions have no value: {by_reason(sieve.left_out)}.")
        exposure = np.ones(n) if isinstance(specified.model.exposure, str) else None
        covariates = design.covariates(variables, sieve.keep, exposure)
        values = specified.values(covariates, slopes=True)
        x = value(values.natural).broadcast(n)
        slopes = predictor.scores(
            covariates, slice(None), by_linear(x.slopes, predictor.stretches(values))
        )
        return Dual(x.value, dict(zip(predictor.names, slopes, strict=True)))
