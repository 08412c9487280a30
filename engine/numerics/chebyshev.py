"""Chebyshev series through values on a tensor grid, and how many nodes they need."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from ...data_schema.rows import Floats
from ...kernels.rowwise.series import GROUP, MAX_CHANNELS, Series

_SLOWEST_DECAY = 0.4
"""Coefficients are assumed to fall at least this fast, in logs, with each further order."""
_CARRIED = 0.05
"""Symmetry can empty every other order, so each counts as at least this much of the one before."""


@cache
def nodes(n: int) -> Floats:
    return np.asarray(chebyshev.chebpts1(n))


@cache
def _transform(n: int) -> Floats:
    return np.asarray(np.linalg.inv(chebyshev.chebvander(nodes(n), n - 1)), float)


@cache
def derivative(n: int) -> Floats:
    """Takes values at the nodes to slopes at the nodes."""
    return np.asarray(chebyshev.chebvander(nodes(n), n - 2) @ chebyshev.chebder(_transform(n)))


def coefficients(values: Floats) -> Floats:
    """From values of shape (channels, *grid, cells) to coefficients of the same shape."""
    shape = values.shape
    for axis, n in enumerate(shape[1:-1], 1):
        values = _transform(n) @ values.reshape(int(np.prod(shape[:axis])), n, -1)
    return values.reshape(shape)


def nodes_needed(sizes: Floats, axis: int) -> int:
    """`sizes` are the coefficients' magnitudes, in units of the error allowed."""
    profile = np.moveaxis(sizes, axis, 0).reshape(sizes.shape[axis], -1).max(1) + 1e-3
    profile[1:] = np.maximum(profile[1:], _CARRIED * profile[:-1])
    n = len(profile)
    if profile[-1] <= 1:
        return max(int(np.flatnonzero(profile > 1).max(initial=0)) + 2, 4)
    decay = max(np.log(profile[-3] / profile[-1]) / 2, _SLOWEST_DECAY)
    return n + int(np.ceil(np.log(profile[-1]) / decay)) + 1


def series_in_groups(coefficients: Floats, kept: np.ndarray) -> list[Series]:
    """`sparse_series`, for as many channels at a time as the kernel takes."""
    groups = np.split(coefficients, range(MAX_CHANNELS, len(coefficients), MAX_CHANNELS))
    return [sparse_series(group, kept) for group in groups]


def sparse_series(coefficients: Floats, kept: np.ndarray) -> Series:
    """The terms that are `kept`, of shape (*grid, cells), as the kernel reads them."""
    channels, *grid, cells = coefficients.shape
    kept = kept.reshape(-1, cells).T
    counts = kept.sum(1)
    offsets = np.concatenate([[0], np.cumsum(-(-counts // GROUP) * GROUP)])
    cell, term = np.nonzero(kept)
    place = np.arange(len(cell)) + np.repeat(offsets[:-1] - np.cumsum(counts) + counts, counts)
    first = np.cumsum([0, *grid[:-1]])
    rows = np.indices(grid).reshape(len(grid), -1).T + first
    orders = np.zeros((offsets[-1], len(grid)), np.int64)
    values = np.zeros((offsets[-1], channels))
    orders[place] = rows[term]
    values[place] = coefficients.reshape(channels, -1).take(term * cells + cell, axis=1).T
    return Series(offsets, orders, values, np.array(grid))
