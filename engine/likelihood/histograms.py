"""Simulated histograms of (choice, time), and the pooling of their sparse cells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data_schema.errors import ModelError
from ...data_schema.rows import UNDECIDED, Choices, Floats, Ints, step_of
from ...data_schema.spec.recording import ON_EDGE
from ...kernels.paths.jobs import Paths
from ...kernels.paths.path import NEVER
from ..model.parameters import ParameterValues
from ..numerics.arrays import every_nth
from ..observation.scheme import Observation
from ..runtime.device import Device

MAX_BINS = 16_384
CHUNK_CELLS = 4_000_000
"""Cells of all the histograms that are held at once."""
IMMEDIATE, LATER, TIMED = slice(0, 2), 2, slice(3, None)
"""Among the pools: each choice at time 0, all that ends after the last bin, and the rest."""
_LONGEST = 100
"""Without a limit, bins reach at most this many times the typical time."""
_BINS_PER_TYPICAL, _CONTINUOUS_BINS = 32, 4000
"""On the continuous clock, so many bins come before the typical time, if that is not too many."""
_TRIAL_USERS, _TRIAL_PATHS = 64, 4096


@dataclass(frozen=True)
class Bins:
    """Cells are numbered as the kernels number them: for each choice, time 0, the bins, later."""

    observation: Observation
    width: float
    count: int

    @classmethod
    def covering(cls, observation: Observation, typical: float, latest: float) -> "Bins":
        """Bins up to the deadline or window, or else up to about `latest`."""
        width, limit = observation.family.step, observation.model.limit
        if limit and not observation.model.deadline and limit > _LONGEST * typical:
            limit = None  # So wide a window hides nothing that paths could show.
        horizon = limit or min(latest, _LONGEST * typical)
        if not width:
            wanted = max(typical / _BINS_PER_TYPICAL, horizon / _CONTINUOUS_BINS)
            width = float(2 ** np.floor(np.log2(wanted)))
            width = horizon / np.ceil(horizon / width) if limit else width
        count = int(step_of(horizon, width))
        if count > MAX_BINS and limit:
            raise ModelError(f"Simulation takes up to {MAX_BINS:,} steps. Use a longer step.")
        return cls(observation, width, min(count, MAX_BINS))

    @classmethod
    def by_trial(
        cls, observation: Observation, values: ParameterValues, seed: int, device: Device
    ) -> "Bins":
        """Bins that cover all but a few paths in a million, going by a small trial."""
        family, few = observation.family, values.take(every_nth(values.n, _TRIAL_USERS))
        tick, horizon = family.step or 1.0, observation.model.limit or np.inf
        job = family.paths(family.processes(few), tick, horizon, seed, _TRIAL_PATHS // few.n + 1)
        ticks = device.samples(job)[1]
        if not len(times := ticks[(ticks > 0) & (ticks < NEVER)] * tick):
            raise ModelError("No simulated path of this model makes a decision that could be seen.")
        return cls.covering(observation, float(np.median(times)), 3 * float(times.max()))

    @property
    def immediate(self) -> list[int]:
        """The cell of each choice at time 0."""
        return [0, self.count + 2]

    @property
    def later(self) -> int:
        """The one cell of all paths that end after the last bin, or not at all."""
        return self.count + 1

    @property
    def cells(self) -> int:
        return 2 * (self.count + 2)

    def cell(self, choice: Choices, time: Floats) -> Ints:
        bins = step_of(time, self.width)
        late = (choice == UNDECIDED) | (bins > self.count)
        return np.where(late, self.later, choice.astype(np.int64) * (self.count + 2) + bins)

    def between(self, after: float, until: float | None) -> tuple[Floats, Floats]:
        """For each cell of one choice: its share that lies in this stretch, and that part's time.

        The first and the last cell, which are no bins, have no share.
        """
        ends = np.arange(self.count + 2) * self.width
        low, high = (np.clip(x, ends - self.width, ends) for x in (after, until or np.inf))
        share, times = np.clip((high - low) / self.width, 0, 1), (low + high) / 2
        if self.observation.family.step:
            share, times = np.ceil(share - ON_EDGE), ends
        share[[0, -1]] = 0.0
        return share, times

    def log_share(self, time: Floats) -> Floats:
        """What turns the log probability of a decision's cell into its log mass.

        Past the last bin, each choice has half of a tail that falls by e^10 in as many bins again.
        """
        out = np.full(len(time), 0.0 if self.observation.family.step else -np.log(self.width))
        beyond, rate = time / self.width - self.count, 10 / self.count
        late = beyond > 1e-6
        out[late] += np.log(rate / 2) - rate * beyond[late]
        return out

    def job(self, processes: Floats, paths: int, seed: int, first_user: int = 0) -> Paths:
        family, horizon = self.observation.family, self.count * self.width
        return family.paths(processes, self.width, horizon, seed, paths, first_user)

    def pools(self, counts: Floats, least: float, breadth: float) -> Ints:
        """A pool for each cell: neighbours in time, with `least` paths between them, that span
        about `breadth` of the time since responses began."""
        pools, size = np.full((2, self.count + 2), LATER), TIMED.start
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


class Simulation(NamedTuple):
    """How users are simulated."""

    bins: Bins
    paths: int
    """For each user."""
    seed: int
    device: Device

    def counts(self, processes: Floats, first_user: int = 0) -> NDArray[np.uint32]:
        """Of shape (users, cells)."""
        job = self.bins.job(processes, self.paths, self.seed, first_user)
        counts = self.device.histograms(job, self.bins.count)
        counts[:, 0, -1] += counts[:, 1, -1]
        counts[:, 1, -1] = 0
        return counts.reshape(len(counts), -1)


def pooled(counts: np.ndarray, pools: Ints) -> Floats:
    """Sum the last axis by pool."""
    order = np.argsort(pools, kind="stable")
    starts = np.searchsorted(pools[order], np.arange(pools.max() + 1))
    return np.add.reduceat(counts[..., order], starts, axis=-1, dtype=float)
