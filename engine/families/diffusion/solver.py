"""Tables of exact log masses: chooses the chain's resolution, and runs it for groups of users."""

from collections.abc import Callable, Iterable
from functools import cache
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....kernels import process as col
from ....kernels.exact import chain
from ....kernels.exact.dual import WIDTH
from ....kernels.process import Care, Clock

Floats = NDArray[np.float64]
Mapper = Callable[[Callable[[Any], None], Iterable[Any]], Any]

_SIZES = np.unique(2 * np.rint(np.geomspace(4, 1024, 65)).astype(int))  # Of quadrature rules.
_MOVES_PER_SQUARED_BOUND = 16.0  # So that no move meets both barriers.
_MAX_MOVES_PER_SQUARED_BOUND = 4000.0
_STENCIL = 10  # Grid times from which a continuous time is interpolated.
_EARLY = 12  # Moves before which the density changes too fast for that.
_BARYCENTRIC = np.array([(-1) ** k * comb(_STENCIL - 1, k) for k in range(_STENCIL)], float)


class TooFineError(ArithmeticError):
    """The barriers are too many standard deviations of a step apart."""


@cache
def _rules(largest: int) -> tuple[Any, Floats, Floats]:
    """The sizes of the Gauss-Legendre rules up to this one, and their nodes and weights, joined."""
    from scipy.special import roots_legendre

    nodes, weights = roots_legendre(_SIZES[largest])
    _, smaller_nodes, smaller_weights = (
        _rules(largest - 1) if largest else (0, nodes[:0], nodes[:0])
    )
    return (
        _SIZES[: largest + 1],
        np.append(smaller_nodes, nodes),
        np.append(smaller_weights, weights),
    )


def _move_length(users: Floats, last: float, clock: Clock) -> float:
    """The longest continuous move at which the crossing rate is good to about 1e-6 overall."""
    leak, bound = np.abs(users[:, col.LEAK]), users[:, col.BOUND]
    drift, collapse = np.abs(users[:, col.DRIFT]), np.abs(users[:, col.COLLAPSE])
    second, fourth = (
        (2, 24) if clock.hyperbolic else (1, 1)
    )  # Factors in the barrier's derivatives.
    bend = leak * (drift + leak * bound) + second * collapse**2 * bound
    rates = [
        (30 * bend) ** (2 / 3),
        (3e4 * bend * leak**2) ** (2 / 7),
        (2e4 * fourth * collapse**4 * bound) ** (2 / 7),
    ]
    slowest = np.maximum.reduce(rates) / (3 if clock.care is Care.ROUGH else 1)
    slowest = np.maximum(slowest, _MOVES_PER_SQUARED_BOUND / bound**2)
    if (
        last * slowest.max() > 1.5
    ):  # Times within two moves need no chain, whose nodes a drift outruns.
        slowest = np.maximum(slowest, drift**2 / 4)
    rate = np.minimum(slowest, _MAX_MOVES_PER_SQUARED_BOUND / bound**2).max()
    # Rounding makes batches agree on the length, but would put a jump into a Hessian.
    return float(2 ** -np.ceil(np.log2(rate)) if clock.care is Care.PRECISE else 1 / rate)


def _rules_for(user: Floats, clock: Clock, h: float, last: float) -> tuple[Any, Floats, Floats]:
    """Rules up to the largest that the barriers will need by the time `last`."""
    opened = -min(user[col.COLLAPSE], 0.0) * last
    widest = 1 / max(1 - opened, 1e-9) if clock.hyperbolic else np.exp(min(opened, 20))
    needed = chain.nodes_needed(user[col.BOUND] * widest, user[col.LEAK], h, clock.step)
    if not needed <= _SIZES[-1]:
        raise TooFineError
    return _rules(int(np.searchsorted(_SIZES, needed)))


def _stencils(moves: Floats) -> tuple[NDArray[np.int64], Floats]:
    """The whole moves that are needed, and the matrix that interpolates from them to `moves`."""
    points = moves.astype(np.int64)[:, None] + np.arange(1 - _STENCIL // 2, 1 + _STENCIL // 2)
    distance = moves[:, None] - points
    weights = _BARYCENTRIC / np.where(distance == 0, 1e-100, distance)
    needed, columns = np.unique(points, return_inverse=True)
    matrix = np.zeros((len(moves), len(needed)))
    np.put_along_axis(matrix, columns.reshape(points.shape), weights / weights.sum(1)[:, None], 1)
    return needed, matrix


def _groups(users: Floats) -> list[NDArray[np.intp]]:
    """Indices of the users who differ only in their start."""
    stages = users[:, : col.START]
    order = np.lexsort(stages.T)
    return np.split(order, np.flatnonzero(np.diff(stages[order], axis=0).any(1)) + 1)


def log_masses(
    users: Floats, times: Floats, clock: Clock, moving: bool, mapper: Mapper, latest: Floats | None
) -> Floats:
    """Log probability of each step, or log density at each time: (users, 2, times, WIDTH).

    `times` ascend. `moving` says that the collapse, or the derivative by it, matters. Entries past
    a user's `latest` time may be left at 0. Without it the users form a lattice, and share one
    length of move so that the table is smooth across them.
    """
    out = np.zeros((len(users), 2, len(times), WIDTH))
    common = clock.step or (_move_length(users, times[-1], clock) if latest is None else 0.0)

    least = -12.0 if clock.care is Care.ROUGH else -40.0

    @cache
    def plan(h: float, end: int) -> tuple[int, NDArray[np.int64], Floats | None]:
        if moving or clock.step:
            return end * moving, np.rint(times[:end] / h).astype(np.int64), None
        early = int(np.searchsorted(times[:end], _EARLY * h))
        return early, *_stencils(times[early:end] / h)

    def solve(group: NDArray[np.intp]) -> None:
        members, last = users[group], times[-1] if latest is None else latest[group].max()
        h, end = (
            common or _move_length(members[:1], last, clock),
            int(np.searchsorted(times, last, "right")),
        )
        early, moves, matrix = plan(h, end)
        job = (members, clock.step, h, _rules_for(members[0], clock, h, last))
        if early:
            table = np.empty((len(group), 2, early, WIDTH))
            chain.forward(
                *job,
                times[:early],
                table,
                (clock.hyperbolic, moving, least),
            )
            out[group, :, :early] = table
        if early < end:
            table = np.empty((len(group), 2, len(moves), WIDTH))
            chain.backward(*job, moves, table)
            out[group, :, early:end] = table if matrix is None else matrix @ table

    mapper(solve, _groups(users))
    return out
