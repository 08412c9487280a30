"""The pass over rows: each row evaluates its cell's Chebyshev series, on the CPU or on CUDA."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from ..jit import compiled, inlined

MAX_DEGREE = 32
"""Nodes on one axis, at most."""
MAX_AXES = 6
MAX_CHANNELS = 32
GROUP = 4
"""Each cell's terms are padded to a multiple of this."""
_LANES = 128


class Series(NamedTuple):
    """For each cell, a sparse sum of products of Chebyshev polynomials, in several channels."""

    offsets: Any  # (cells + 1,): where each cell's terms begin.
    orders: Any  # (terms, axes): for each factor, its row of the basis.
    coefficients: Any  # (terms, channels)
    degrees: Any  # (axes,)


@inlined
def write_run(series: Series, x: Any, cell: int, low: int, n: int, scratch: Any, out: Any) -> None:
    """out[:, low : low + n] for rows of one cell, whose places in [-1, 1] are x[:, low : low + n].

    The innermost loops run over the rows, so that a CPU vectorises them. A GPU thread has n = 1.
    """
    basis, products, sums = scratch
    offsets, orders, coefficients, degrees = series
    at, lanes, row = uint64(low), uint64(n), 0
    for axis in range(len(degrees)):
        for r in range(lanes):
            basis[row, r], basis[row + 1, r] = 1.0, x[axis, at + r]
        for k in range(row + 2, row + degrees[axis]):
            for r in range(lanes):
                basis[k, r] = 2.0 * basis[row + 1, r] * basis[k - 1, r] - basis[k - 2, r]
        row += degrees[axis]
    for c in range(len(out)):
        for r in range(lanes):
            sums[c, r] = 0.0
    for first in range(offsets[cell], offsets[cell + 1], GROUP):
        for g in range(GROUP):
            a, b = orders[first + g, 0], orders[first + g, 1] if len(degrees) > 1 else 0
            for r in range(lanes):
                products[g, r] = basis[a, r] * basis[b, r]
            for axis in range(2, len(degrees)):
                a = orders[first + g, axis]
                for r in range(lanes):
                    products[g, r] *= basis[a, r]
        for c in range(len(out)):
            c0, c1 = coefficients[first, c], coefficients[first + 1, c]
            c2, c3 = coefficients[first + 2, c], coefficients[first + 3, c]
            for r in range(lanes):
                pair = c0 * products[0, r] + c1 * products[1, r]
                sums[c, r] += pair + c2 * products[2, r] + c3 * products[3, r]
    for c in range(len(out)):
        for r in range(lanes):
            out[c, at + r] = sums[c, r]


@compiled
def evaluate(series: Series, x: Any, cells: Any, low: int, high: int, out: Any) -> None:
    """Rows `low` to `high`. Any order is right; rows sorted by cell are fastest."""
    width = _LANES + 8
    basis = np.empty((MAX_AXES * MAX_DEGREE, width))
    scratch = basis, np.empty((GROUP, width)), np.empty((len(out), width))
    while low < high:
        n = 1
        while n < _LANES and low + n < high and cells[low + n] == cells[low]:
            n += 1
        write_run(series, x, cells[low], low, n, scratch, out)
        low += n
