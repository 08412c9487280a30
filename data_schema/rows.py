"""A batch of rows as the engine sees it: plain arrays, checked and in seconds."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Choices = NDArray[np.int8]
"""Choices are numbered from 0. A row that has none holds one of the two negative codes."""

LOWER, UPPER = 0, 1
UNOBSERVED = -1
"""The data does not say what happened."""
UNDECIDED = -2
"""Nothing was chosen by the deadline."""
EXPOSURE = "exposure"
"""Where the exposure is a column, it travels as the design matrix of this name."""
ROW_FIELDS = ("choice", "time", "count", "weight", "cluster")
"""The arrays of `Rows`, and of the engine's blocks, that have an entry for each usable row."""
EDGE_TOLERANCE = 2.0**-23
"""A time this close to an edge, relative to its size, is on it: twice float32's rounding error."""


@dataclass(frozen=True, eq=False)
class Covariates(Mapping[str, Floats]):
    """By parameter, a design matrix of shape (terms, n). Parameters with the same terms share one.

    A parameter without covariates has no entry.
    """

    matrices: tuple[Floats, ...]
    matrix_of: dict[str, int]
    n: int

    @classmethod
    def of(
        cls, keys: Mapping[str, Hashable], build: Callable[[str], Floats], n: int
    ) -> "Covariates":
        """Parameters whose keys are equal share a matrix, which is built for one of them."""
        owners = {key: name for name, key in keys.items()}
        places = {name: list(owners).index(key) for name, key in keys.items()}
        return cls(tuple(map(build, owners.values())), places, n)

    def __getitem__(self, name: str) -> Floats:
        return self.matrices[self.matrix_of[name]]

    def __contains__(self, name: object) -> bool:
        return name in self.matrix_of

    def __iter__(self) -> Iterator[str]:
        return iter(self.matrix_of)

    def __len__(self) -> int:
        return len(self.matrix_of)

    def take(self, index: Ints) -> "Covariates":
        taken = tuple(matrix.take(index, axis=1) for matrix in self.matrices)
        return Covariates(taken, self.matrix_of, len(index))

    def columns(self, without: str | None = None) -> list[Floats]:
        """The values of each term of each matrix, but for the one that is named."""
        skipped = self.matrix_of.get(without or "")
        return [x for i, matrix in enumerate(self.matrices) if i != skipped for x in matrix]


@dataclass(frozen=True, eq=False)
class Rows:
    """`keep` has one entry per input row, and every other array one per kept row."""

    keep: Mask
    choice: Choices
    time: Floats  # The deadline where undecided, and NaN where unobserved.
    weight: Floats | None
    count: Floats | None
    cluster: Keys | None
    design: Covariates
    left_out: dict[str, int]  # By reason.


def step_of(time: ArrayLike, step: float) -> Ints:
    """ceil(time / step), where rounding noise does not move a time that sits on a step's edge."""
    steps = np.ceil(np.asarray(time, dtype=np.float64) * ((1 - EDGE_TOLERANCE) / step))
    return np.asarray(np.minimum(steps, 2.0**62), dtype=np.int64)


class Sieve:
    """Which rows are still kept. A row is counted under the first reason that drops it."""

    def __init__(self, rows: int) -> None:
        self.keep: Mask = np.ones(rows, dtype=np.bool_)
        self.left_out: dict[str, int] = {}

    def drop(self, rows: Mask, reason: str) -> None:
        if count := int(np.count_nonzero(rows & self.keep)):
            self.keep &= ~rows
            self.left_out[reason] = self.left_out.get(reason, 0) + count
