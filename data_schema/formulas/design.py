"""Design matrices: the covariates of a batch, once their levels and scaling are known."""

import ast
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import DataError
from ..io.columns import Column, Columns
from ..names import MISSING_LEVEL, counted, label_key, listed, shown
from ..rows import EXPOSURE, Covariates, Floats, Mask, Sieve
from .expression import Moments, evaluate
from .formula import DesignColumn
from .reference_grid import Typical
from .splines import Knots, basis, basis_names
from .syntax import Expression, parse

Variables = dict[str, Floats | Column]  # by expression; a factor is a Column


@dataclass(frozen=True)
class Design:
    columns: dict[str, tuple[DesignColumn, ...]]  # by parameter
    levels: dict[str, tuple[str, ...]]  # by expression, for factors; the reference comes first
    moments: Moments
    knots: dict[str, Knots] = field(default_factory=dict)  # by expression, for splines
    typical: dict[str, Typical] = field(default_factory=dict)  # by column
    merges: tuple[str, ...] = ()
    """Sentences on the levels that were taken as one."""

    @property
    def codings(self) -> dict[str, tuple[str, ...]]:
        """The levels of each factor, and the basis functions of each spline."""
        return self.levels | {text: basis_names(knots) for text, knots in self.knots.items()}

    @property
    def expressions(self) -> list[str]:
        columns = (column for each in self.columns.values() for column in each)
        return list(dict.fromkeys(text for column in columns for text, _ in column.pieces))

    def variables(self, columns: Columns, sieve: Sieve) -> Variables:
        return {
            text: variable(parse(text), text in self.levels, columns, sieve, self.moments)
            for text in self.expressions
        }

    def covariates(self, variables: Variables, keep: Mask, exposure: Floats | None) -> Covariates:
        """The design matrices of the rows that are kept."""
        rows = np.flatnonzero(keep)
        values: dict[str, NDArray[Any]] = {}
        for text, each in variables.items():
            every = self._positions(text, each, keep) if isinstance(each, Column) else each
            values[text] = every if len(rows) == len(keep) else every.take(rows)
        wanted = {name: each for name, each in self.columns.items() if any(c.pieces for c in each)}
        if exposure is not None:
            values[EXPOSURE] = exposure[rows]
            wanted[EXPOSURE] = (DesignColumn(EXPOSURE, ((EXPOSURE, None),)),)
        n = len(rows)
        return Covariates.of(wanted, lambda name: self._matrix(wanted[name], values, n), n)

    def _matrix(
        self, columns: tuple[DesignColumn, ...], values: dict[str, NDArray[Any]], rows: int
    ) -> Floats:
        matrix = np.empty((len(columns), rows))
        for row, column in zip(matrix, columns, strict=True):
            pieces = [
                values[text] if level is None else self._coded(text, level, values[text])
                for text, level in column.pieces
            ]
            row[:] = pieces[0] if pieces else 1.0
            for other in pieces[1:]:
                _multiply(row, other, column.name)
        return matrix

    def _coded(self, text: str, level: str, values: NDArray[Any]) -> NDArray[Any]:
        """Under sum contrasts, the first level is -1 in all others' columns, and its own is 1."""
        place = self.codings[text].index(level)
        if text in self.knots:
            return basis(values, self.knots[text], place)
        if parse(text).sum_coded:
            return (values == place) * 1.0 - (values == 0) if place else np.ones(len(values))
        return np.asarray(values == place)

    def drop_unseen(self, variables: Variables, sieve: Sieve) -> None:
        for text, each in variables.items():
            if (
                isinstance(each, Column)
                and (new := sieve.keep & (self._places(text, each) < 0)).any()
            ):
                sieve.drop(
                    new, f"{each.name} has a new level ({listed(sorted(each.tally(new)), 3)})"
                )

    def _places(self, text: str, column: Column) -> NDArray[np.int32]:
        """Each row's position among the factor's levels, or -1."""
        expression = parse(text)
        known = {level_key(expression, x): place for place, x in enumerate(self.levels[text])}
        places = [known.get(level_key(expression, label), -1) for label in column.labels]
        return np.array(places, dtype=np.int32)[column.codes]

    def _positions(self, text: str, column: Column, keep: Mask) -> NDArray[np.int32]:
        positions, levels = self._places(text, column), self.levels[text]
        if (unseen := keep & (positions < 0)).any():
            raise DataError(
                f"Column {shown(column.name)} has a level that the model has not seen in "
                f"{counted(int(unseen.sum()), 'row')}: {listed(column.tally(unseen), 3)}. "
                f"The known levels are {listed(levels)}. Remove those rows, or fit with them."
            )
        return positions


def level_key(expression: Expression, label: object) -> str:
    return str(label) if expression.match_case else label_key(label)


def variable(
    expression: Expression, is_factor: bool, columns: Columns, sieve: Sieve, moments: Moments
) -> Floats | Column:
    """An expression's values. The rows that have none are dropped from the sieve."""
    if is_factor and isinstance(expression.tree, ast.Name):
        column = columns[expression.tree.id]
        if expression.keep_missing:
            return column.with_missing_as(MISSING_LEVEL)
        sieve.drop(column.missing, f"{expression.tree.id} is missing")
        return column
    values = finite(expression, expression.tree, columns, sieve, moments)
    return Column(expression.text, pa.chunked_array([values])) if is_factor else values


def finite(
    expression: Expression, tree: ast.expr, columns: Columns, sieve: Sieve, moments: Moments
) -> Floats:
    """The values of all or part of an expression, dropping the rows where it is not finite."""
    values = evaluate(tree, columns, moments)
    if not (usable := np.isfinite(values)).all():
        for name in expression.columns:
            sieve.drop(~usable & columns[name].missing, f"{name} is missing")
        name = tree.id if isinstance(tree, ast.Name) else expression.text
        sieve.drop(~usable, f"{name} is not finite")
    return values


def _multiply(row: Floats, other: NDArray[Any] | float, name: str) -> None:
    try:
        with np.errstate(all="ignore", over="raise"):
            row *= other
    except FloatingPointError:
        raise DataError(f"The term {shown(name)} is too large for a number. Rescale it.") from None
