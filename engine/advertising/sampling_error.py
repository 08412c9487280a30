"""The sampling error of means over rows, where the rows of a cluster may err together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data_schema.rows import Floats, Ints
from ..data.block import Block
from ..estimation.estimates import critical_value
from ..numerics.arrays import fingerprints, generator

FOLDS = 5
LEAST_CLUSTERS = 2.0
_MANY = 1e9
"""Degrees of freedom at which Student's t is the normal."""


@dataclass(frozen=True, eq=False)
class Units:
    """What is independent: each cluster, or else each copy of each row."""

    count: Floats
    cluster: Ints | None

    @classmethod
    def of(cls, block: Block) -> Self:
        keys = block.cluster
        return cls(block.count, None if keys is None else np.unique(keys, return_inverse=True)[1])

    def take(self, rows: Ints | slice) -> "Units":
        return Units(self.count[rows], None if self.cluster is None else self.cluster[rows])

    def covariance(self, influence: Floats) -> Floats:
        """The covariance of some estimates.

        `influence` is how far one copy of each row moves each of them: (estimates, rows).
        """
        if self.cluster is None:
            return np.asarray((influence * self.count) @ influence.T)
        sums = np.array([np.bincount(self.cluster, x * self.count) for x in influence])
        return np.asarray(sums @ sums.T)

    def effective(self, shares: Floats) -> Floats:
        """Kish's number of clusters behind each mean, in which a row's copy has these shares."""
        if self.cluster is None:
            return np.full(len(shares), np.inf)
        return np.asarray(1 / np.diag(self.covariance(shares)))

    def allowance(self, shares: Floats, alpha: float) -> Floats:
        """The factor of each mean's standard error that makes its interval one of Student's t."""
        from scipy.special import stdtrit

        clusters = self.effective(shares)
        freedom = np.where(clusters >= LEAST_CLUSTERS, clusters - 1, np.nan)
        reach = stdtrit(np.minimum(freedom, _MANY), 1 - alpha / 2)
        return np.asarray(np.sqrt(1 + 1 / freedom) * reach / critical_value(alpha))


def folds_of(block: Block) -> Ints:
    """For cross-fitting. A cluster's rows share a fold."""
    keys = block.row if block.cluster is None else block.cluster
    return (fingerprints([keys], len(block)) % np.uint64(FOLDS)).astype(np.int64)


def dealt_into_folds(block: Block) -> tuple[Ints, Floats, Ints]:
    """Parts of the rows: the row, the count and the fold of each.

    A counted row holds all the clicks of some kind of user. In one fold, it would leave the others
    with none. So its copies are dealt out at random.
    """
    if block.cluster is not None or block.count.max() <= 1:
        return np.arange(len(block)), block.count, folds_of(block)
    counts = generator("folds").multinomial(block.count.astype(np.int64), [1 / FOLDS] * FOLDS)
    row, fold = np.nonzero(counts)
    return row, counts[row, fold].astype(float), fold
