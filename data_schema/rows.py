"""A batch of rows as the engine sees it: plain arrays, checked and in seconds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

LOWER = 0
UPPER = 1
UNDECIDED = 2
UNOBSERVED = -1

# A time this close to an edge, relative to its size, is on it: twice float32's rounding error.
EDGE_TOLERANCE = 2.0**-23


@dataclass(frozen=True, eq=False)
class Rows:
    """`keep` has one entry per input row, and every other array one per kept row."""

    keep: Mask
    side: NDArray[np.int8]  # UPPER, LOWER, UNDECIDED or UNOBSERVED
    time: Floats  # the deadline where undecided, NaN where unobserved
    weight: Floats | None
    count: Floats | None
    cluster: NDArray[np.uint64] | None
    exposure: Floats | None
    design: dict[str, Floats]  # (terms, rows), for the parameters that have covariates
    left_out: dict[str, int]  # by reason


def step_of(time: ArrayLike, step: float) -> NDArray[np.int64]:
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
