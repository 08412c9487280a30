"""Labels, hashes, repeatable random numbers and weighted quantiles of plain arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...data_schema.rows import Floats, Ints, Keys

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
"""The multiplier of Fibonacci hashing."""


def stretched(x: Any, shape: tuple[int, ...]) -> Any:
    """`np.broadcast_to`, which is slow even where it has nothing to do."""
    return x if np.shape(x) == shape else np.broadcast_to(x, shape)


def compact(labels: Ints, size: int) -> tuple[Ints, Ints]:
    """The distinct labels among 0 to size - 1, and each label's place among them."""
    if size > 8 * len(labels) + 4096:  # Sorting so few labels is quicker than a table of them all.
        return np.unique(labels, return_inverse=True)
    present = np.zeros(size, bool)
    present[labels] = True
    used = np.flatnonzero(present)
    return used, labels if len(used) == size else (np.cumsum(present) - 1)[labels]


def fingerprints(columns: Iterable[np.ndarray], n: int) -> Keys:
    """A 64-bit hash of each row of some 8-byte columns."""
    keys = np.zeros(n, np.uint64)
    for column in columns:
        keys ^= column.view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= _GOLDEN_RATIO
        keys ^= keys >> np.uint64(29)
    return keys


def uniforms(keys: Ints | Keys, seed: int | Sequence[int]) -> Floats:
    """For each key, a random number in [0, 1] that depends only on the key and the seed."""
    salts = np.random.default_rng(seed).integers(2**63, size=(2, 1))
    return fingerprints([keys, *salts], len(keys)) / 2.0**64


def generator(purpose: str) -> np.random.Generator:
    """Fixed random numbers. A small seed could be the very one that made up the data."""
    return np.random.default_rng(list(purpose.encode()))


def every_nth(n: int, most: int) -> slice:
    """Evenly spaced places among n, of which there are at most `most`."""
    return slice(None, None, n // most + 1)


def standardised(x: Floats) -> Floats:
    """Each row with a mean of 0 and, if it varies, a standard deviation of 1."""
    spread = x.std(1, keepdims=True)
    return np.asarray((x - x.mean(1, keepdims=True)) / np.where(spread > 0, spread, 1))


def spread_evenly(weight: Floats, n: int) -> Ints:
    """n rows at equal steps of the cumulative weight, so that each stands for an equal share."""
    total = np.cumsum(weight)
    return np.asarray(np.searchsorted(total, (np.arange(n) + 0.5) / n * total[-1]))


def quantiles(values: Floats, weight: Floats, levels: Floats | list[float]) -> Floats:
    order = np.argsort(values)
    total = np.cumsum(weight[order])
    return np.asarray(values[order[np.searchsorted(total, np.multiply(levels, total[-1]))]])


def readable_cuts(cuts: Floats) -> Floats:
    """The distinct cuts in order, to three digits where that keeps them apart."""
    exact, rounded = np.unique(cuts), np.unique([float(f"{cut:.3g}") for cut in cuts])
    return rounded if len(rounded) == len(exact) else exact


def quantile_groups(values: Floats, weight: Floats, most: int) -> Ints:
    """Each row's place among groups of about equal weight. Equal values stay together."""
    edges = quantiles(values, weight, np.arange(1, most) / most)
    return np.asarray(compact(np.searchsorted(edges, values), most)[1])
