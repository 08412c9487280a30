"""Rules that integrate a smooth function, or sum it over whole numbers."""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.polynomial.legendre import leggauss

from ...data_schema.rows import Floats

LISTED = 128
"""A sum of up to this many terms is taken term by term."""
_SUM_NODES = 20
"""A longer one is exact for polynomials of a degree below this."""


@cache
def gauss(n: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = leggauss(n)
    return (nodes + 1) / 2, weights / 2


@cache
def sum_rule(n: int) -> tuple[Floats, Floats]:
    """Whole nodes among 1 to n, and weights that sum any smooth function over them all."""
    if n <= LISTED:
        return np.arange(1.0, n + 1), np.ones(n)
    # These are the Gauss nodes of the polynomials that are orthogonal on 1 to n, rounded.
    k = np.arange(1.0, _SUM_NODES)
    steps = k * np.sqrt((float(n) ** 2 - k**2) / (4 * (4 * k**2 - 1)))
    nodes = np.rint(np.linalg.eigvalsh(np.diag(steps, -1)) + (n + 1) / 2)
    x, basis = nodes - (n + 1) / 2, [np.zeros(_SUM_NODES), np.ones(_SUM_NODES)]
    for before, after in pairwise([0.0, *steps]):
        basis.append((x * basis[-1] - before * basis[-2]) / after)
    return nodes, np.linalg.solve(basis[1:], n * np.eye(_SUM_NODES)[0])


def panel_edges(first: float, begin: float, end: float, breaks: list[float]) -> Floats:
    """Panels that double in length from `first`, and again from `begin`, cut at the breaks."""
    doubling = 2.0 ** np.arange(80)
    edges = np.hstack([first * doubling, begin + begin / 32 * doubling[:5], breaks, begin, end])
    return np.unique(edges[(edges >= begin) & (edges <= end)])
