"""The last step of an exact fit: do the path kernels, run at the estimate, agree with it?"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...data_schema.rows import UNDECIDED, Floats, Ints
from ..likelihood.histograms import LATER, Bins, Simulation, pooled
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics.quadrature import gauss
from ..observation.delayed import Delayed
from ..observation.outcomes import Outcomes
from ..runtime.device import Device
from .problem import Problem

Check = dict[str, Any]
"""docs/fit-file.md describes its fields."""
FAILS_BELOW = 1e-6
"""A p-value so small that a fault is far likelier than chance."""
_USERS, _PATHS, _STEPS, _BINS = 12, 1_500_000, 4e7, 600
"""At most, in all. These keep the check to about a tenth of a second."""
_LEAST, _BREADTH = 200, 0.15
"""Paths expected in a pool, for the chi-square law to hold, and its breadth in time."""
_BIN_NODES = 3
"""Of the quadrature over a continuous bin."""


def _exact_masses(users: ParameterValues, bins: Bins, device: Device) -> Floats:
    """Of each cell: (users, cells). Those at time 0 and after the last bin are left at zero."""
    family = bins.observation.family
    nodes, weights = (np.ones(1), np.ones(1) / bins.width) if family.step else gauss(_BIN_NODES)
    times = (np.arange(bins.count)[:, None] + nodes).ravel() * bins.width
    user, choice, at = np.indices((users.n, family.choices, len(times))).reshape(3, -1)
    rows = Outcomes(user, choice.astype(np.int8), times[at])
    logs = Delayed(family, 0.0).log_density(users.without("mixture"), rows, Workspace(device)).value
    masses = np.exp(logs).reshape(users.n, family.choices, bins.count, -1) @ weights * bins.width
    return np.pad(masses, ((0, 0), (0, 0), (1, 1))).reshape(users.n, -1)


def _pools(bins: Bins, expected: Floats, total: float) -> Ints:
    """Pools large enough for a chi-square test. Pool 0 takes whatever is left."""
    pools = np.maximum(bins.pools(expected, _LEAST, _BREADTH) - LATER, 0)
    if not bins.observation.family.step:  # Quadrature is poor where the density sets in.
        for choice in pools.reshape(2, -1):
            choice[: np.count_nonzero(choice[1:-1] == choice[1]) + 3] = 0
    sizes = np.bincount(pools, expected)
    pools[sizes[pools] < _LEAST] = 0
    if total - expected[pools > 0].sum() < _LEAST:
        pools[pools == pools.max()] = 0
    return np.unique(pools, return_inverse=True)[1]


def path_check(problem: Problem, theta: Floats, seed: int) -> Check:
    """Compare the histograms of a few of the data's patterns, and the likelihood of their rows.

    Where paths are so long that the budget buys too few for one pool, nothing is confirmed. Such
    a process moves on a time scale far from the data's, so the estimates have run off.
    """
    from scipy.special import chdtrc

    block, bins, device = problem.data.pilot, problem.bins, problem.device
    values, pattern = problem.predictor.values(block.design, theta), block.pattern_of_row
    chosen = np.unique(pattern[np.linspace(0, len(block) - 1, _USERS + 2).astype(int)[1:-1]])
    users, bins = values.take(chosen), replace(bins, count=min(bins.count, _BINS))
    processes = bins.observation.family.processes(users)
    paths = int(min(_PATHS, _STEPS / bins.job(processes, 1, seed).length) / users.n) + 1
    counts = Simulation(bins, paths, seed, device).counts(processes).astype(float)

    statistic = cells = gap = variance = exact = simulated = 0.0
    for place, count, mass in zip(chosen, counts, _exact_masses(users, bins, device), strict=True):
        begun = max(paths - count[bins.immediate].sum(), 1)
        count[bins.immediate] = 0
        pools = _pools(bins, mass * begun, begun)
        expected, observed = pooled(mass * begun, pools), pooled(count, pools)
        expected[0] = begun - expected[1:].sum()
        statistic += ((observed - expected) ** 2 / expected).sum()
        cells += len(expected) - 1

        own = (pattern == place) & (block.choice != UNDECIDED)
        pool = pools[bins.cell(block.choice[own], block.time[own])]
        rows = np.bincount(pool, block.row_weight[own], len(expected))
        exact += float(rows @ np.log(expected / begun))
        simulated += float(rows @ np.log(np.maximum(observed, 0.5) / begun))
        gap += float(rows @ (observed / expected - 1))
        variance += float(rows**2 @ (1 / expected) - rows.sum() ** 2 / begun)

    p_histograms = float(chdtrc(cells, statistic)) if cells else 1.0
    p_likelihood = float(chdtrc(1, gap**2 / variance)) if variance > 1e-12 else 1.0
    return {
        "agrees": min(p_histograms, p_likelihood) >= FAILS_BELOW and paths * users.n >= _LEAST,
        "paths": paths * users.n,
        "users": users.n,
        "chi_square": float(statistic),
        "degrees_of_freedom": int(cells),
        "p_histograms": p_histograms,
        "log_likelihood_gap": float(simulated - exact),
        "log_likelihood_gap_se": float(np.sqrt(max(variance, 0))),
        "p_log_likelihood": p_likelihood,
    }
