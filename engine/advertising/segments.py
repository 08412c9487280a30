"""Ways to divide the population: by the values of columns, and around k-means medoids."""

import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.io.columns import Column, Columns, as_number, is_number
from ...data_schema.names import MISSING_LEVEL, label_key
from ...data_schema.rows import Floats, Ints
from ..data.population import Batch
from ..numerics.arrays import (
    compact,
    generator,
    quantiles,
    readable_cuts,
    spread_evenly,
    standardised,
)

MAX_SEGMENTS = 100
_MAX_VALUES = 12  # A numeric column with more distinct values is cut at its quartiles.
_CLUSTERED_USERS = 10_000
OTHER = "(other)"

Key = tuple[str, ...]


@dataclass(frozen=True)
class Segments:
    """The combinations of some columns' values that a sample holds, and one for all others."""

    cuts: dict[str, Floats | None]
    """For each column, the upper edges of its ranges, or None where each value stands alone."""
    keys: dict[Key, str]

    @classmethod
    def learn(cls, by: tuple[str, ...], sample: Batch) -> "Segments":
        columns, weight = Columns(sample.table), sample.block.row_weight
        cuts = {name: _cuts(columns[name], weight) for name in by}
        codes, labels = _combinations(cuts, sample)
        totals: dict[Key, float] = {}
        spelling: dict[Key, Key] = {}
        for label, total in zip(labels, np.bincount(codes, weight), strict=True):
            totals[_key(label)] = totals.get(_key(label), 0.0) + total
            spelling.setdefault(_key(label), label)
        largest = sorted(totals, key=totals.__getitem__, reverse=True)[:MAX_SEGMENTS]
        ordered = sorted(largest, key=_rank) if by else []
        return cls(cuts, {key: ", ".join(spelling[key]) for key in ordered})

    @property
    def names(self) -> list[str]:
        return [*self.keys.values(), OTHER] if self.cuts else []

    def of(self, batch: Batch) -> Ints:
        """Each row's place in `names`."""
        codes, labels = _combinations(self.cuts, batch)
        places = {key: place for place, key in enumerate(self.keys)}
        return np.array([places.get(_key(label), len(places)) for label in labels])[codes]


def _key(label: Key) -> Key:
    return tuple(map(label_key, label))


def _rank(key: Key) -> list[tuple[float, str]]:
    """Numbers and ranges in ascending order, and then text."""
    starts = ("-1e308" if x.startswith("up to ") else x.removeprefix("over ") for x in key)
    numbers = (as_number(start.split(" ")[0]) for start in starts)
    return [(np.inf if x is None else x, part) for x, part in zip(numbers, key, strict=True)]


def _cuts(column: Column, weight: Floats) -> Floats | None:
    if not is_number(column.type):
        return None
    known = np.isfinite(column.numbers)
    if len(np.unique(column.numbers[known])) <= _MAX_VALUES:
        return None
    return readable_cuts(quantiles(column.numbers[known], weight[known], [0.25, 0.5, 0.75]))


def _levels(column: Column, cuts: Floats | None) -> tuple[np.ndarray, list[str]]:
    if cuts is None:
        return column.codes, [label or MISSING_LEVEL for label in column.labels]
    edges = [f"{edge:.15g}" for edge in cuts]
    inner = [f"over {low} to {high}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]}", *inner, f"over {edges[-1]}", MISSING_LEVEL]
    return np.where(column.missing, len(labels) - 1, np.searchsorted(cuts, column.numbers)), labels


def _combinations(cuts: dict[str, Floats | None], batch: Batch) -> tuple[Ints, list[Key]]:
    columns, codes = Columns(batch.table), np.zeros(len(batch.block), np.int64)
    labels: list[Key] = [()]
    for name, edges in cuts.items():
        own, levels = _levels(columns[name], edges)
        used, codes = compact(codes * len(levels) + own, len(labels) * len(levels))
        labels = [(*labels[code // len(levels)], levels[code % len(levels)]) for code in used]
    return codes, labels


def find_medoids(sample: Batch, k: int) -> tuple[Ints, Floats]:
    """The row nearest to each centre of k-means on standardised covariates, and its share."""
    from scipy.cluster.vq import kmeans2, vq

    if not len(sample.traits):
        raise ModelError("Medoids need a model with covariates that vary: these users are alike.")
    shuffled = generator("medoids").permutation(len(sample.block))
    rows = shuffled[spread_evenly(sample.block.row_weight[shuffled], _CLUSTERED_USERS)]
    x = standardised(sample.traits[:, rows]).T
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, cluster = kmeans2(x, min(k, len(np.unique(x, axis=0))), 20, minit="++", seed=0)
    shares = np.bincount(cluster, minlength=len(centres)) / len(x)
    return rows[vq(centres[shares > 0], x)[0]], shares[shares > 0]
