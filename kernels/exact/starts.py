"""The first move of the decision stage, from a start that is N(mean, sd^2) or a point."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from ..jit import Number, shared
from .bridge import LOG_ROOT_TWO_PI, Move, gap, log_tail, passage, transition
from .dual import constant, exp, inverse, load, log, sqrt, store, value

_NARROW, _NARROW_WEIGHTS = leggauss(48)
_NARROW_REACH = 11.0
"""A start that is too narrow for the chain's nodes gets these, over so many standard deviations."""
_PEAK, _PEAK_WEIGHTS = leggauss(22)
_PEAK_REACH = 6.0
"""The same for the starts that could lie behind a decision in the first move."""


@shared
def _widen(move: Move, sd: Number) -> Move:
    """The move with the start's variance folded in, which is exact when no barrier acts on it."""
    variance = move.variance + move.decay * move.decay * sd * sd
    return Move(
        move.length, move.decay, move.push, variance, inverse(sqrt(variance)),
        move.old, move.new, move.bend_odd, move.bend_even, move.twist,
    )  # fmt: skip


@shared
def _span(centre: float, reach: float, bound: float) -> tuple[float, float]:
    """Middle and half-width, as fractions of `bound`, of the part of a Gaussian inside it."""
    outside = max(abs(centre) - bound, 0.0)
    reach = math.sqrt(outside * outside + reach * reach)
    low, high = max(centre - reach, -bound), min(centre + reach, bound)
    return 0.5 * (low + high) / bound, max(0.5 * (high - low) / bound, 1e-14)


@shared
def log_direct(move: Move, side: float, mean: Number, sd: Number, continuous: bool) -> Number:
    """Log mass of a decision at the end of one move from the start, with no chain of steps.

    Exact for the first steps, and ever closer where a barrier is still far out of reach.
    """
    if not continuous:
        wide = _widen(move, sd)
        u = gap(wide, side, mean) * wide.precision
        return log_tail(u)
    if value(sd) == 0.0:
        factor, exponent = passage(move, side, mean)
        return log(factor) + exponent
    # Integrate over the starts that are likely given this decision.
    s, decay = value(sd), value(move.decay)
    variance = value(move.variance) + (decay * s) ** 2
    centre = value(mean) + side * value(gap(move, side, mean)) * decay * s * s / variance
    reach = _PEAK_REACH * s * math.sqrt(value(move.variance) / variance)
    middle, half = _span(centre, reach, value(move.old))
    total, top, scale = constant(0.0), -np.inf, inverse(sd)
    for i in range(len(_PEAK)):
        z = move.old * (middle + half * _PEAK[i])
        u = (z - mean) * scale
        factor, exponent = passage(move, side, z)
        exponent = exponent - u * u * 0.5
        if value(exponent) > top:
            total, top = total * math.exp(top - value(exponent)), value(exponent)
        total += factor * exp(exponent - top) * _PEAK_WEIGHTS[i]
    return log(total * move.old * scale * half) + (top - LOG_ROOT_TWO_PI)


@shared
def _normal(z: Number, mean: Number, scale: Number) -> Number:
    u = (z - mean) * scale
    return exp(u * u * -0.5 - LOG_ROOT_TWO_PI) * scale


@shared
def enter(
    move: Move, mean: Number, sd: Number, grid: Any, matrix: Any, continuous: bool, mass: Any
) -> None:
    """Write the undecided mass at each node after the first move, whose matrix is given."""
    nodes, weights, band = grid
    n = len(nodes)
    if not continuous or value(sd) == 0.0:
        wide = _widen(move, sd)
        for j in range(n):
            density = transition(wide, mean, move.new * nodes[j], continuous)
            store(mass, (j,), density * move.new * weights[j])
        return
    for j in range(n):
        store(mass, (j,), constant(0.0))
    scale = inverse(sd)
    if value(sd) ** 2 >= 0.9 * move.length:  # The chain's own nodes resolve this start.
        for i in range(n):
            start = _normal(move.old * nodes[i], mean, scale) * move.old * weights[i]
            for j in range(band[i, 0], band[i, 1]):
                store(mass, (j,), load(mass, (j,)) + start * load(matrix, (i, j)))
        return
    middle, half = _span(value(mean), _NARROW_REACH * value(sd), value(move.old))
    for i in range(len(_NARROW)):
        z = move.old * (middle + half * _NARROW[i])
        start = _normal(z, mean, scale) * move.old * move.new * (half * _NARROW_WEIGHTS[i])
        for j in range(n):
            landing = move.new * nodes[j]
            if abs(value(landing) - value(z)) * value(move.precision) < 20.0:
                density = transition(move, z, landing, continuous)
                store(mass, (j,), load(mass, (j,)) + start * density * weights[j])
