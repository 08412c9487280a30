"""The information matrix, judged against the scores' own spread.

Where a model is right, the two are equal. Directions in which no score varies are left out.
"""

from collections.abc import Callable

import numpy as np

from ...data_schema.rows import Floats
from ..likelihood.objective import Sums
from ..numerics.linalg import FLAT, principal_axes, whitener

_LEAST = 1e-6
"""The smallest ratio of curvature to spread that can be told from zero."""
_MISFIT, _MISFIT_BY_CHANCE = 0.25, 12
"""A good model has |log(curvature / spread)| < 0.25 + 12 sqrt(k / n), with k estimates, n rows."""


def _ratios(sums: Sums) -> tuple[Floats, Floats]:
    """The curvature over the spread along each principal axis, and those axes."""
    basis = whitener(sums.tempered_outer)
    values, vectors = np.linalg.eigh(basis.T @ sums.information @ basis)
    return values, basis @ vectors


def _with_ratios(sums: Sums, change: Callable[[Floats], Floats]) -> Floats:
    values, axes = _ratios(sums)
    axes = sums.tempered_outer @ axes
    return np.asarray(axes * change(values) @ axes.T)


def positive_information(sums: Sums) -> Floats:
    """The information, with any saddle turned into a peak."""
    return _with_ratios(sums, lambda ratios: np.maximum(abs(ratios), _LEAST))


def inverse_information(sums: Sums) -> Floats:
    """The inverse of that, over the directions that are identified."""
    values, axes = _ratios(sums)
    return np.asarray(axes / np.maximum(abs(values), _LEAST) @ axes.T)


def cap_information(sums: Sums) -> Sums:
    """The sums with no more curvature, in any direction, than the scores have spread.

    A rough likelihood, such as a simulated one, can have a sharp little peak on a flat ridge, and
    its Hessian would then give errors that are far too small.
    """
    return sums._replace(information=_with_ratios(sums, lambda ratios: np.minimum(ratios, 1.0)))


def misfit(sums: Sums, effective_n: float) -> bool:
    """Whether the scores' spread is far from the curvature, as it is when a model fits poorly."""
    logs = np.log(np.maximum(abs(_ratios(sums)[0]), _LEAST))
    allowed = _MISFIT + _MISFIT_BY_CHANCE * np.sqrt(len(logs) / effective_n)
    return bool(abs(logs).max(initial=0) > allowed)


def condition_number(sums: Sums) -> float | None:
    """Of the information, scaled to a unit diagonal. None unless it is positive definite."""
    values = principal_axes(sums.information)[0] if (np.diag(sums.information) > 0).all() else [0]
    return float(values[-1] / values[0]) if values[0] > FLAT else None
