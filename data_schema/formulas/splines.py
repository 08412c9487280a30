"""Cubic B-splines, with inner knots at equally spaced quantiles."""

import numpy as np

from ..errors import DataError
from ..names import shown
from ..rows import Floats
from .syntax import SPLINE_DEGREE, Expression

Knots = tuple[float, ...]
"""Ascending, with both ends."""


def knots_for(expression: Expression, sample: Floats) -> Knots:
    knots = np.quantile(sample, np.linspace(0, 1, expression.df - SPLINE_DEGREE + 2))
    if not np.diff(knots).all() or len(np.unique(sample)) <= expression.df:
        raise DataError(
            f"{shown(expression.text)} has too few distinct values for its df. "
            "Lower df, or use C() for a factor."
        )
    return tuple(knots.tolist())


def _padded(knots: Knots) -> Floats:
    return np.pad(knots, SPLINE_DEGREE, "edge")


def basis_names(knots: Knots) -> tuple[str, ...]:
    return tuple(map(str, range(len(knots) + SPLINE_DEGREE - 1)))


def basis(x: Floats, knots: Knots, place: int) -> Floats:
    """One basis function. Beyond the outer knots, a curve stays level."""
    from scipy.interpolate import BSpline

    spline = BSpline(_padded(knots), np.eye(len(basis_names(knots)))[place], SPLINE_DEGREE)
    return np.asarray(spline(x.clip(knots[0], knots[-1])))


def straight_line(knots: Knots) -> Floats:
    """The coefficients with which the basis makes x itself (Greville's abscissae)."""
    return np.convolve(_padded(knots)[1:-1], np.ones(SPLINE_DEGREE), "valid") / SPLINE_DEGREE
