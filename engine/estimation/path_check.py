"""The last step of an exact fit: do the path kernels, run at the estimate, agree with it?"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data_schema.rows import UNDECIDED
from ...kernels.paths.jobs import make_paths
from ..data.block import Block
from ..families.diffusion import first_passage as passage
from ..families.diffusion.family import Exact
from ..likelihood.histograms import Bins, pooled
from ..model.parameters import Users
from ..numerics.autodiff import Floats, Ints
from ..runtime.device import Cpu

FAILS_BELOW = 1e-6
_USERS = 12
_PATHS = 1_500_000
_STEPS = 4e7  # Path-steps in all, at most.
_BINS = 600
_LEAST = 200  # Paths expected in a pool.


def _exact_masses(users: Users, bins: Bins, device: Cpu) -> Floats:
    """Of each bin: (users, 2, bins)."""
    nodes, weights = (np.ones(1), np.ones(1)) if bins.observation.clock.step else passage.gauss(3)
    times = (np.arange(bins.count)[:, None] + nodes).ravel() * bins.width
    user, side, at = np.indices((users.n, 2, len(times))).reshape(3, -1)
    logs = (
        Exact(replace(bins.observation, onset=0.0))
        .log_observed(users, user, side, times[at], device, {})
        .value
    )
    scale = 1.0 if bins.observation.clock.step else bins.width
    return np.exp(logs).reshape(users.n, 2, bins.count, -1) @ weights * scale


def _pools(bins: Bins, expected: Floats, total: float) -> Ints:
    """Pools large enough for a chi-square test. Pool 0 takes whatever is left."""
    pools = np.maximum(bins.pools(expected, _LEAST, 0.15) - 2, 0)
    if not bins.observation.clock.step:  # Quadrature is poor where the density sets in.
        for side in pools.reshape(2, -1):
            side[: np.count_nonzero(side[1:-1] == side[1]) + 3] = 0
    sizes = np.bincount(pools, expected)
    pools[sizes[pools] < _LEAST] = 0
    if total - expected[pools > 0].sum() < _LEAST:
        pools[pools == pools.max()] = 0
    return np.unique(pools, return_inverse=True)[1]


def crosscheck(block: Block, everyone: Users, bins: Bins, seed: int, device: Cpu) -> dict[str, Any]:
    """Compare the histograms of a few of the data's users, and the log-likelihood of their rows."""
    from scipy.special import chdtrc

    chosen = np.unique(
        block.user_of_row[np.linspace(0, len(block) - 1, _USERS + 2).astype(int)[1:-1]]
    )
    users = everyone.take(chosen)
    bins = Bins(bins.observation, bins.width, min(bins.count, _BINS))
    processes = users.process().array(users.n)
    length = make_paths(
        processes, bins.observation.clock, bins.width, bins.count * bins.width, seed, 1
    ).length
    paths = int(min(_PATHS, _STEPS / length) / users.n) + 1
    counts = bins.simulate(processes, paths, seed, device).astype(float)
    masses = np.pad(_exact_masses(users, bins, device), ((0, 0), (0, 0), (1, 1))).reshape(
        users.n, -1
    )

    statistic = cells = gap = variance = exact = simulated = 0.0
    for user, count, mass in zip(chosen, counts, masses, strict=True):
        begun = max(paths - count[0] - count[bins.count + 2], 1)
        count[[0, bins.count + 2]] = 0
        pools = _pools(bins, mass * begun, begun)
        expected, observed = pooled(mass * begun, pools), pooled(count, pools)
        expected[0] = begun - expected[1:].sum()
        statistic += ((observed - expected) ** 2 / expected).sum()
        cells += len(expected) - 1

        own = (block.user_of_row == user) & (block.side != UNDECIDED)
        rows = np.bincount(
            pools[bins.cell(block.side[own], block.time[own])], block.mass[own], len(expected)
        )
        exact += float(rows @ np.log(expected / begun))
        simulated += float(rows @ np.log(np.maximum(observed, 0.5) / begun))
        gap += float(rows @ (observed / expected - 1))
        variance += float(rows**2 @ (1 / expected) - rows.sum() ** 2 / begun)

    p_histograms = float(chdtrc(cells, statistic)) if cells else 1.0
    p_likelihood = float(chdtrc(1, gap**2 / variance)) if variance > 1e-12 else 1.0
    return {
        "agrees": min(p_histograms, p_likelihood) >= FAILS_BELOW,
        "paths": paths * users.n,
        "users": users.n,
        "chi_square": float(statistic),
        "degrees_of_freedom": int(cells),
        "p_histograms": p_histograms,
        "log_likelihood_gap": float(simulated - exact),
        "log_likelihood_gap_se": float(np.sqrt(max(variance, 0))),
        "p_log_likelihood": p_likelihood,
    }
