"""The sampling error of means over rows, where the rows of a cluster may err together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data_schema.rows import Floats, Ints
from ..data.block import Block
from ..numerics.arrays import fingerprints

FOLDS = 5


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
        """Of some estimates, from how far one copy of each row moves each: (estimates, rows)."""
        if self.cluster is None:
            return np.asarray((influence * self.count) @ influence.T)
        sums = np.array([np.bincount(self.cluster, x * self.count) for x in influence])
        return np.asarray(sums @ sums.T)

    def effective(self, shares: Floats) -> Floats:
        """Kish's number of units behind each mean, in which one copy of a row has these shares."""
        return np.asarray(1 / np.diag(self.covariance(shares)))


def folds_of(block: Block) -> Ints:
    """For cross-fitting. A cluster's rows share a fold."""
    keys = block.row if block.cluster is None else block.cluster
    return (fingerprints([keys], len(block)) % np.uint64(FOLDS)).astype(np.int64)
