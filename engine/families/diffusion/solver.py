"""Tables of exact log masses: chooses the Markov chain's resolution, and runs its kernels."""

from functools import cache
from math import comb
from typing import Any, NamedTuple

import numpy as np

from ....data_schema.rows import Floats, Ints
from ....kernels.exact import chain
from ....kernels.exact.dual import WIDTH
from ....kernels.process import COLUMN, Clock, Process
from ...model.workspace import Accuracy, Workspace
from ...numerics.arithmetic import InfeasibleError

_SIZES = np.unique(2 * np.rint(np.geomspace(4, 1024, 65)).astype(int))
"""Of the quadrature rules. They grow by 9% each, so that few rules have to be made."""
_MOVES_PER_SQUARED_BOUND, _MAX_MOVES_PER_SQUARED_BOUND = 16.0, 4000.0
"""With the first, no move meets both barriers. The second bounds the cost of an extreme model."""
_BEND_MOVES, _GAMMA_MOVES, _COLLAPSE_MOVES = 30.0, 3e4, 2e4
"""The crossing rate is expanded in the barrier's curvature, and these hold each of three neglected
terms near 1e-6. `benchmarks/constants.py` measures the error that they leave."""
_ROUGH_MOVES = 1 / 3
_LEAST_LOG_MASS, _ROUGH_LEAST_LOG_MASS = -40.0, -12.0
"""Once so little is undecided between closing barriers, its last rate of decay is carried on."""
_STENCIL = 10
"""Grid times from which a continuous time is interpolated."""
_EARLY = 12
"""Moves before which the density changes too fast for that."""
_BARYCENTRIC = np.array([(-1) ** k * comb(_STENCIL - 1, k) for k in range(_STENCIL)], float)


class TableRequest(NamedTuple):
    """The times of a table, and the means to compute it."""

    times: Floats
    """They ascend."""
    clock: Clock
    work: Workspace
    latest: Floats | None
    """Past its own, a process's entries may be left at 0. None says that the processes form a
    lattice, and so must share one length of move for the table to be smooth across them."""

    def take(self, processes: Ints) -> "TableRequest":
        return self if self.latest is None else self._replace(latest=self.latest[processes])


@cache
def _rules(largest: int) -> tuple[Any, Floats, Floats]:
    """The sizes of the Gauss-Legendre rules up to this one, and their nodes and weights, joined."""
    from scipy.special import roots_legendre

    smaller = _rules(largest - 1)[1:] if largest else np.zeros((2, 0))
    nodes, weights = np.hstack([smaller, roots_legendre(_SIZES[largest])])
    return _SIZES[: largest + 1], nodes, weights


def move_length(processes: Floats, last: float, clock: Clock, accuracy: Accuracy) -> float:
    """The longest continuous move at which the crossing rate is good to about 1e-6 overall."""
    p = Process(*abs(processes).T)
    second, fourth = (2, 24) if clock.hyperbolic else (1, 1)  # In the barrier's derivatives.
    bend = p.gamma * (p.drift + p.gamma * p.bound) + second * p.collapse**2 * p.bound
    rates = [
        (_BEND_MOVES * bend) ** (2 / 3),
        (_GAMMA_MOVES * bend * p.gamma**2) ** (2 / 7),
        (_COLLAPSE_MOVES * fourth * p.collapse**4 * p.bound) ** (2 / 7),
    ]
    needed = np.maximum.reduce(rates) * (_ROUGH_MOVES if accuracy is Accuracy.ROUGH else 1)
    needed = np.maximum(needed, _MOVES_PER_SQUARED_BOUND / p.bound**2)
    if last * needed.max() > 1.5:  # Earlier times need no chain, whose nodes a drift could outrun.
        needed = np.maximum(needed, p.drift**2 / 4)
    rate = np.minimum(needed, _MAX_MOVES_PER_SQUARED_BOUND / p.bound**2).max()
    # Rounding makes batches agree on the length, but would put a jump into a Hessian.
    return float(2 ** -np.ceil(np.log2(rate)) if accuracy is Accuracy.PRECISE else 1 / rate)


def _rules_for(row: Floats, clock: Clock, h: float, last: float) -> tuple[Any, Floats, Floats]:
    """Rules up to the largest that the barriers will need by the time `last`."""
    opened = -min(row[COLUMN.collapse], 0.0) * last
    widest = 1 / max(1 - opened, 1e-9) if clock.hyperbolic else np.exp(min(opened, 20))
    needed = chain.nodes_needed(row[COLUMN.bound] * widest, row[COLUMN.gamma], h, clock.step)
    if not needed <= _SIZES[-1]:
        raise InfeasibleError(
            "the barriers are more than 450 standard deviations of a step from the middle; "
            "use a longer step or the continuous clock, and a collapse that is not negative"
        )
    return _rules(int(np.searchsorted(_SIZES, needed)))


def _stencils(moves: Floats) -> tuple[Ints, Floats]:
    """The whole moves that are needed, and the matrix that interpolates from them to `moves`."""
    points = moves.astype(np.int64)[:, None] + np.arange(1 - _STENCIL // 2, 1 + _STENCIL // 2)
    distance = moves[:, None] - points
    weights = _BARYCENTRIC / np.where(distance == 0, 1e-100, distance)
    needed, columns = np.unique(points, return_inverse=True)
    matrix = np.zeros((len(moves), len(needed)))
    np.put_along_axis(matrix, columns.reshape(points.shape), weights / weights.sum(1)[:, None], 1)
    return needed, matrix


def _groups(processes: Floats) -> list[Ints]:
    """Indices of the processes that differ only in their start, and so can share one chain."""
    stages = processes[:, [COLUMN.drift, COLUMN.gamma, COLUMN.bound, COLUMN.collapse]]
    order = np.lexsort(stages.T)
    return np.split(order, np.flatnonzero(np.diff(stages[order], axis=0).any(1)) + 1)


def solve_chains(processes: Floats, request: TableRequest, moving: bool) -> Floats:
    """Log probability of each step, or log density at each time: (processes, 2, times, WIDTH).

    `moving` says that the collapse, or the derivative by it, matters.
    """
    times, clock, work, latest = request
    out, accuracy = np.zeros((len(processes), 2, len(times), WIDTH)), work.accuracy
    least = _ROUGH_LEAST_LOG_MASS if accuracy is Accuracy.ROUGH else _LEAST_LOG_MASS
    common = clock.step
    if not common and latest is None:
        common = move_length(processes, times[-1], clock, accuracy)

    @cache
    def plan(h: float, end: int) -> tuple[int, Ints, Floats | None]:
        """How many times the forward chain serves, and the moves and interpolation of the rest."""
        if moving or clock.step:
            return end if moving else 0, np.rint(times[:end] / h).astype(np.int64), None
        early = int(np.searchsorted(times[:end], _EARLY * h))
        return early, *_stencils(times[early:end] / h)

    def solve(group: Ints) -> None:
        members, last = processes[group], times[-1] if latest is None else latest[group].max()
        h = common or move_length(members[:1], last, clock, accuracy)
        end = int(np.searchsorted(times, last, "right"))
        early, moves, matrix = plan(h, end)
        job = (members, clock.step, h, _rules_for(members[0], clock, h, last))
        if early:
            table = np.empty((len(group), 2, early, WIDTH))
            chain.forward(*job, times[:early], table, (clock.hyperbolic, moving, least))
            out[group, :, :early] = table
        if early < end:
            table = np.empty((len(group), 2, len(moves), WIDTH))
            chain.backward(*job, moves, table)
            out[group, :, early:end] = table if matrix is None else matrix @ table

    work.device.map(solve, _groups(processes))
    return out
