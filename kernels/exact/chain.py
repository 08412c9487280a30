"""Exact first-passage masses, from a Markov chain on Gauss-Legendre nodes between the barriers.

On the discrete clock the chain is Eq. 7 itself. On the continuous clock its moves are exact
transitions, less the paths that meet a barrier on the way. Every term is positive, so the error
is relative, even far into the tails. Results are dual numbers in the order of `Process`.
"""

import math
from typing import Any

import numpy as np

from ..jit import Number, compiled, inlined, shared
from ..process import COLUMN
from .bridge import Move, Stage, barrier, gap, log_tail, make_move, passage, transition
from .dual import WIDTH, constant, exp, inverse, load, log, store, value, variable
from .starts import enter, log_direct

_CLOSING_MOVES = 6.0
"""Moves in each bound^2 of time as barriers close, so that no move meets both."""
_BAND = 12.0
"""Standard deviations of a move that are kept. The mass beyond them is under 1e-32."""
_STEEP, _STEEP_MOVES = 7.5, 50.0
"""A decision that needs so many standard deviations in every move, and comes within so many moves,
lies too near the band's edge. It is computed in one move, without the chain."""
_SETTLED = 1e-11
"""Once a vector's shape changes less than this, only the slowest mode is left."""
_DISCRETE_NODES, _CONTINUOUS_NODES = (3.2, 5.0), (2.7, 4.0)
"""Slope and intercept of the number of nodes. `benchmarks/constants.py` derives them."""
_MOVING_NODES = 0.88
"""Moving barriers limit a continuous result to about 1e-5, so this share of the nodes serves."""
_TINY = 1e-150
_FLOOR = math.log(_TINY)


@shared
def _fill(move: Move, sources: Any, grid: Any, continuous: bool, matrix: Any) -> None:
    """matrix[i, j] is the mass that goes from source i to node j, for j in band[i]."""
    nodes, weights, band = grid
    reach, new = _BAND / value(move.precision), value(move.new)
    for i in range(len(sources), len(band)):
        band[i, 1] = 0
    for i in range(len(sources)):
        z = move.old * sources[i]
        centre, stay = value(move.decay) * value(z) + value(move.push), new * nodes[i]
        low, high = len(nodes), 0
        for j in range(len(nodes)):
            if min(centre, stay) - reach < new * nodes[j] < max(centre, stay) + reach:
                density = transition(move, z, move.new * nodes[j], continuous)
                store(matrix, (i, j), density * move.new * weights[j])
                low, high = min(low, j), j + 1
        band[i, 0], band[i, 1] = low, high


@shared
def _fill_exits(move: Move, nodes: Any, continuous: bool, exits: Any) -> None:
    """exits[choice, i] is the mass of a decision at the end of this move from node i."""
    for choice in range(2):
        side = 2.0 * choice - 1.0
        for i in range(len(nodes)):
            z = move.old * nodes[i]
            u = gap(move, side, z) * move.precision
            if value(u) > 2.0 * _BAND:
                mass = constant(0.0)
            elif continuous:
                factor, exponent = passage(move, side, z)
                mass = factor * exp(exponent)
            else:
                mass = exp(log_tail(u))
            store(exits, (choice, i), mass)


@shared
def _rescale(fresh: Any, vectors: Any, scales: Any, rates: Any) -> float:
    """Store `fresh` with each row summing to 1. Returns the largest relative change of an entry."""
    change = 0.0
    for r in range(len(vectors)):
        total = constant(_TINY)
        for i in range(vectors.shape[1]):
            total += load(fresh, (r, i))
        store(rates, (r,), log(total))
        store(scales, (r,), load(scales, (r,)) + load(rates, (r,)))
        share = inverse(total) if value(total) > 2.0 * _TINY else constant(0.0)
        for i in range(vectors.shape[1]):
            new = load(fresh, (r, i)) * share
            change = max(change, abs(value(new) - vectors[r, i, 0]) / (value(new) + _TINY))
            store(vectors, (r, i), new)
    return change


@shared
def _push(matrix: Any, band: Any, mass: Any, fresh: Any) -> None:
    """Carry each start's mass one move forward."""
    for s in range(len(mass)):
        for j in range(len(band)):
            store(fresh, (s, j), constant(0.0))
        for i in range(len(band)):
            here = load(mass, (s, i))
            for j in range(band[i, 0], band[i, 1]):
                store(fresh, (s, j), load(fresh, (s, j)) + load(matrix, (i, j)) * here)


@shared
def _pull(matrix: Any, band: Any, exits: Any, fresh: Any) -> None:
    """Put one more move before each choice's exit."""
    for i in range(len(band)):
        lower = upper = constant(0.0)
        for j in range(band[i, 0], band[i, 1]):
            entry = load(matrix, (i, j))
            lower += load(exits, (0, j)) * entry
            upper += load(exits, (1, j)) * entry
        store(fresh, (0, i), lower)
        store(fresh, (1, i), upper)


@shared
def _read(
    whole: Move, h: float, continuous: bool, chained: bool, state: Any, k: int, out: Any
) -> None:
    """Write out[:, :, k] for the decisions at the end of `whole`, the move from time 0."""
    starts, mass, mass_scales, exits, exit_scales = state
    for s in range(len(starts)):
        mean, sd = load(starts, (s, 0)), load(starts, (s, 1))
        lower = upper = constant(0.0)
        for i in range(mass.shape[1] if chained else 0):
            here = load(mass, (s, i))
            lower += load(exits, (0, i)) * here
            upper += load(exits, (1, i)) * here
        decay = abs(value(whole.decay))
        pace = max(decay, 1.0) * math.sqrt(h) / (value(whole.variance) + (decay * value(sd)) ** 2)
        for choice in range(2):
            side, total = 2.0 * choice - 1.0, upper if choice else lower
            scale = load(mass_scales, (s,)) + load(exit_scales, (choice,))
            short = value(gap(whole, side, mean))
            steep = short * pace > _STEEP and whole.length < _STEEP_MOVES * h
            if chained and value(total) > _TINY and not steep:
                result = log(total) + scale
            else:
                result = log_direct(whole, side, mean, sd, continuous)
                if chained and not steep:  # Beyond the range of a float: stay below it, and fall.
                    result = result if value(result) < _FLOOR else constant(_FLOOR - whole.length)
                    result = result + (scale if value(scale) < 0.0 else constant(0.0))
            store(out, (s, choice, k), result)


@shared
def _next_length(stage: Stage, t: float, h: float, continuous: bool) -> float:
    """Moves shorten as the barriers close."""
    if not continuous or value(stage.collapse) <= 0.0:
        return h
    closer = 1.0 / value(barrier(stage, t + h)) ** 2 - 1.0 / value(stage.bound) ** 2
    return float(1.0 / math.hypot(1.0 / h, _CLOSING_MOVES * closer))


@inlined
def nodes_needed(bound: float, gamma: float, h: float, step: float) -> float:
    """Enough to integrate the product of two moves' densities: to 1e-10, or 1e-8 if continuous."""
    spacings = bound * math.sqrt((1.0 + (1.0 + gamma * h) ** 2) / h)
    slope, intercept = _DISCRETE_NODES if step else _CONTINUOUS_NODES
    return slope * spacings + intercept


@shared
def _rule(rules: Any, needed: float) -> Any:
    """The smallest rule of (sizes, nodes, weights) with this many nodes, or else the largest."""
    sizes, nodes, weights = rules
    k = first = 0
    while k + 1 < len(sizes) and sizes[k] < needed:
        k, first = k + 1, first + sizes[k]
    return nodes[first : first + sizes[k]], weights[first : first + sizes[k]]


@shared
def _column(processes: Any, row: int, column: int) -> Number:
    return variable(processes[row, column], column + 1)


@shared
def _begin(stage: Stage, processes: Any, length: float, step: float, rules: Any) -> Any:
    """Take the first move. Returns the grid, its matrix, and the state that `_read` needs."""
    n, count = rules[0][-1], len(processes)
    needed = nodes_needed(value(stage.bound), value(stage.gamma), length, step)
    nodes, weights = _rule(rules, needed)
    grid, matrix = (nodes, weights, np.zeros((n, 2), np.uint64)), np.empty((n, n, WIDTH))
    starts = np.empty((count, 2, WIDTH))
    mass, exits = np.zeros((count, n, WIDTH)), np.zeros((2, n, WIDTH))
    move = make_move(stage, 0.0, length, step)
    _fill(move, nodes, grid, step == 0.0, matrix)
    _fill_exits(move, grid[0], step == 0.0, exits)
    for s in range(count):
        mean = _column(processes, s, COLUMN.start) * stage.bound
        sd = _column(processes, s, COLUMN.start_sd) * stage.bound
        store(starts, (s, 0), mean)
        store(starts, (s, 1), sd)
        enter(move, mean, sd, grid, matrix, step == 0.0, mass[s])
    return grid, matrix, (starts, mass, np.zeros((count, WIDTH)), exits, np.zeros((2, WIDTH)))


@shared
def _stage(processes: Any, hyperbolic: bool) -> Stage:
    return Stage(
        _column(processes, 0, COLUMN.drift),
        _column(processes, 0, COLUMN.gamma),
        _column(processes, 0, COLUMN.bound),
        _column(processes, 0, COLUMN.collapse),
        hyperbolic,
    )


@shared
def _carry(scales: Any, rates: Any, moves: float) -> None:
    """Let each vector decay at its last rate for this many more moves."""
    for r in range(len(scales)):
        store(scales, (r,), load(scales, (r,)) + load(rates, (r,)) * moves)


@compiled
def backward(processes: Any, step: float, h: float, rules: Any, moves: Any, out: Any) -> None:
    """Log masses at the ascending times h `moves`, between barriers that stand still.

    The processes differ only in their start, and one recursion serves them all. `rules` are
    quadratures of growing size, and `out` has shape (processes, 2, times, WIDTH).
    """
    # The barriers stand still, so their shape is moot. A literal False would be a type of its own
    # to Numba, and every helper would be compiled a second time for it.
    stage = _stage(processes, step < 0.0)
    grid, matrix, state = _begin(stage, processes, h, step, rules)
    exits, scales = state[3], state[4]
    fresh, rates = np.empty(exits.shape), np.empty((2, WIDTH))
    done, settled = 2, False
    for k in range(len(moves)):
        while done < moves[k] and not settled:
            _pull(matrix, grid[2], exits, fresh)
            done, settled = done + 1, _rescale(fresh, exits, scales, rates) < _SETTLED
        if done < moves[k]:
            _carry(scales, rates, float(moves[k] - done))
            done = moves[k]
        whole = make_move(stage, 0.0, h * moves[k], step)
        _read(whole, h, step == 0.0, moves[k] > 1, state, k, out)


@compiled
def forward(
    processes: Any, step: float, h: float, rules: Any, times: Any, out: Any, barriers: Any
) -> None:
    """The same at any ascending times.

    `barriers` says whether they are hyperbolic, whether they move, and the log mass below which
    the last rate of decay is simply carried on.
    """
    hyperbolic, moving, least = barriers
    stage, continuous = _stage(processes, hyperbolic), step == 0.0
    now = length = _next_length(stage, 0.0, h, continuous)
    grid, matrix, state = _begin(stage, processes, length, step, rules)
    mass, scales, exits = state[1], state[2], state[3]
    fresh, rates = np.empty(mass.shape), np.empty((len(mass), WIDTH))
    spent = False
    for k in range(len(times)):
        t = times[k]
        while not spent:
            length = _next_length(stage, now, h, continuous)
            if now + (2.0 - 1e-6) * length > t:
                break
            if moving:
                move, sources = make_move(stage, now, length, step), grid[0]
                needed = nodes_needed(value(move.new), value(stage.gamma), length, step)
                nodes, weights = _rule(rules, _MOVING_NODES * needed if continuous else needed)
                grid = (nodes, weights, grid[2])
                _fill(move, sources, grid, continuous, matrix)
            _push(matrix, grid[2], mass, fresh)
            _rescale(fresh, mass, scales, rates)
            now, left = now + length, -np.inf
            for s in range(len(mass)):
                left = max(left, scales[s, 0])
            spent = left < least
            if spent:
                _fill_exits(make_move(stage, now, length, step), grid[0], continuous, exits)
        chained = spent or now + (1.0 - 1e-6) * length < t
        if spent:
            _carry(scales, rates, (t - now) / length - 1.0)
            now = t - length
        elif chained:
            _fill_exits(make_move(stage, now, t - now, step), grid[0], continuous, exits)
        whole = make_move(stage, 0.0, t, step)
        _read(whole, 0.0 if spent else length, continuous, chained, state, k, out)
