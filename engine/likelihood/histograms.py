"""Simulated histograms of (choice, time), and the pooling of their sparse cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...data_schema.errors import ModelError
from ...data_schema.rows import UNDECIDED, step_of
from ...kernels.paths.jobs import make_paths
from ..model.predictors import Observation
from ..numerics.autodiff import Floats, Ints
from ..runtime.device import Cpu

MAX_BINS = 16_384
MAX_PATHS = 2_000_000_000
"""For one user."""


@dataclass(frozen=True)
class Bins:
    """Cells are numbered as the kernels number them: for each choice, time 0, the bins, later."""

    observation: Observation
    width: float
    count: int

    @classmethod
    def covering(cls, observation: Observation, typical: float, latest: float) -> Bins:
        """Bins up to the window or deadline, or else up to about `latest`."""
        width = observation.clock.step
        horizon = observation.limit or min(latest, 100 * typical)
        if not width:
            width = float(2 ** np.floor(np.log2(max(typical / 32, horizon / 4000))))
            width = horizon / np.ceil(horizon / width) if observation.limit else width
        count = int(step_of(horizon, width))
        if count > MAX_BINS and observation.limit:
            raise ModelError(
                f"The simulated method takes up to {MAX_BINS:,} steps. Use a longer step."
            )
        return cls(observation, width, min(count, MAX_BINS))

    @property
    def later(self) -> int:
        """The one cell of all paths that end after the last bin, or not at all."""
        return self.count + 1

    @property
    def cells(self) -> int:
        return 2 * (self.count + 2)

    def cell(self, side: np.ndarray, time: Floats) -> Ints:
        bins = step_of(time, self.width)
        late = (side == UNDECIDED) | (bins > self.count)
        return np.where(late, self.later, side.astype(np.int64) * (self.count + 2) + bins)

    def simulate(
        self, processes: Floats, paths: int, seed: int, device: Cpu, first_user: int = 0
    ) -> NDArray[np.uint32]:
        """Counts of shape (users, cells)."""
        horizon = self.count * self.width
        job = make_paths(
            processes, self.observation.clock, self.width, horizon, seed, paths, first_user
        )
        counts = device.histograms(job, self.count)
        counts[:, 0, -1] += counts[:, 1, -1]
        counts[:, 1, -1] = 0
        return counts.reshape(len(counts), -1)

    def pools(self, counts: Floats, least: float, breadth: float) -> Ints:
        """A pool for each cell: neighbours in time, with `least` paths between them, that span
        about `breadth` of the time since responses began.

        Pools 0, 1 and 2 are the immediate lower and upper choices, and later.
        """
        pools, size = np.full((2, self.count + 2), 2), 3
        for side, row in enumerate(counts.reshape(2, -1)[:, 1:-1]):
            held = np.concatenate([[0], np.cumsum(row)])
            onset, median = np.searchsorted(held, [min(least, held[-1]), held[-1] / 2])
            pools[side, 0], low = side, 0
            while low < self.count:
                width = max(breadth * (low - onset + (median - onset) / 3), 1)
                high = max(int(np.searchsorted(held, held[low] + least)), low + int(width))
                if high >= self.count or held[-1] - held[high] < least:
                    high = self.count
                pools[side, 1 + low : 1 + high], size, low = size, size + 1, high
        return pools.ravel()


def pooled(counts: np.ndarray, pools: Ints) -> Floats:
    """Sum the last axis by pool."""
    order = np.argsort(pools, kind="stable")
    starts = np.searchsorted(pools[order], np.arange(pools.max() + 1))
    return np.add.reduceat(counts[..., order], starts, axis=-1, dtype=float)
