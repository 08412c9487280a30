"""One move of the decision stage, on dual numbers: where Z lands, and whether it meets a barrier.

`side` is +1 for the upper barrier and -1 for the lower one.
"""

import math
from typing import Any, NamedTuple

from ..jit import Number, inlined, shared
from .dual import chain, constant, exp, growth, inverse, log, mills, sqrt, value

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_NARROWING = 0.135
"""A bridge under gamma is narrower at its middle, so it feels only 1 / (1 + this (gamma length)^2)
of the barrier's curvature. `benchmarks/constants.py` derives it."""


class Stage(NamedTuple):
    drift: Any
    gamma: Any
    bound: Any
    collapse: Any
    hyperbolic: bool


class Move(NamedTuple):
    """In `length` seconds, Z' ~ N(decay Z + push, variance); the barrier goes `old` to `new`."""

    length: float
    decay: Any
    push: Any
    variance: Any
    precision: Any  # 1 / sqrt(variance)
    old: Any
    new: Any
    bend_odd: Any  # The barrier's curvature as the noise sees it is bend_even + side bend_odd.
    bend_even: Any
    twist: Any  # The rate at which that curvature changes.


@shared
def barrier(stage: Stage, t: float) -> Number:
    closed = stage.collapse * t
    if stage.hyperbolic:
        return stage.bound * inverse(closed + 1.0)
    return stage.bound * exp(closed * -1.0 if value(closed) < 300.0 else constant(-300.0))


@shared
def make_move(stage: Stage, t: float, length: float, step: float) -> Move:
    """From time t: Eq. 12 on the discrete clock, and Eq. 3 on the continuous one (step = 0)."""
    rate, scale, spread = stage.gamma, constant(1.0), constant(1.0)
    if step and length < 1.5 * step:
        decay = stage.gamma * step + 1.0
        gain = variance = constant(step)
    else:
        if step:
            # (1 + gamma step)^j is exp(rate j step). A longer move serves only the far tails.
            decay = stage.gamma * step + 1.0
            rate = log(decay if value(decay) > 1e-3 else constant(1e-3)) * (1.0 / step)
            scale, spread = inverse(growth(rate * step)), inverse(growth(rate * (2.0 * step)))
        total = rate * length if value(rate) * length < 100.0 else constant(100.0)
        decay = exp(total)
        gain, variance = growth(total) * scale * length, growth(total * 2.0) * spread * length
    middle = barrier(stage, t + 0.5 * length)
    closing = stage.collapse * middle * inverse(stage.bound) if stage.hyperbolic else stage.collapse
    second, third = (2.0, 6.0) if stage.hyperbolic else (1.0, 1.0)  # Factors in b'' and b'''.
    gamma_squared = stage.gamma * stage.gamma
    felt = inverse(gamma_squared * (_NARROWING * length * length) + 1.0)
    return Move(
        length,
        decay,
        stage.drift * gain,
        variance,
        inverse(sqrt(variance)),
        barrier(stage, t),
        barrier(stage, t + length),
        stage.gamma * stage.drift * felt,
        (gamma_squared - closing * closing * second) * middle * felt,
        (closing * closing * third - gamma_squared) * closing * middle,
    )


@inlined
def _crossing_rate(move: Move, side: float, x: Number, y: Number) -> Number:
    """A path at distances x and then y from a barrier met it with chance exp(-x y rate).

    The first term is the reflection principle. The rest expands in the barrier's curvature, to
    second order: the cumulants of the area under a Brownian bridge that touches zero.
    """
    root = math.sqrt(move.length)
    flat = move.decay * move.precision * move.precision * 2.0
    bend = (move.bend_even + move.bend_odd * side) * (root * move.length)
    x, y = x * (1.0 / root), y * (1.0 / root)
    m, cross = mills(x + y), x * y
    square = x * x - cross + y * y
    second = m * m * cross * 0.5 + (square + 2.0 - m * (x + y) * (square + 3.0)) * (1.0 / 6.0)
    rate = flat + bend * (m + bend * second) * (1.0 / move.length)
    rate += move.twist * (x - y) * (1.0 - m * (x + y)) * (root * move.length / 6.0)
    return rate if 0.25 < value(rate) / value(flat) < 4.0 else flat


@inlined
def _spared(exponent: Number) -> Number:
    """1 - exp(-exponent)."""
    f = -math.expm1(-value(exponent))
    return chain(exponent, f, 1.0 - f)


@inlined
def transition(move: Move, z: Number, landing: Number, continuous: bool) -> Number:
    """The density of going from z to `landing` undecided."""
    u = (landing - move.decay * z - move.push) * move.precision
    density = exp(u * u * -0.5 - LOG_ROOT_TWO_PI) * move.precision
    if continuous:
        for side in (1.0, -1.0):
            x, y = move.old - z * side, move.new - landing * side
            if value(x) * value(y) < 10.0 * move.length:
                density = density * _spared(x * y * _crossing_rate(move, side, x, y))
    return density


@shared
def log_tail(u: Number) -> Number:
    """log P(N > u)."""
    if value(u) > 0.0:
        return log(mills(u)) - u * u * 0.5 - LOG_ROOT_TWO_PI
    tail = 0.5 * math.erfc(value(u) / math.sqrt(2.0))
    return chain(u, math.log(tail), -math.exp(-0.5 * value(u) ** 2 - LOG_ROOT_TWO_PI) / tail)


@inlined
def gap(move: Move, side: float, z: Number) -> Number:
    """How far short of the barrier the move from z falls, on average."""
    return move.new - (move.decay * z + move.push) * side


@inlined
def passage(move: Move, side: float, z: Number) -> tuple[Number, Number]:
    """The density of a first passage at the end of a short move, as factor x e^exponent."""
    u = gap(move, side, z) * move.precision
    x, other = move.old - z * side, move.old + z * side
    factor = x * _crossing_rate(move, side, x, constant(0.0)) * move.precision * 0.5
    rate = move.new * move.decay * move.precision * move.precision * -4.0
    if value(other * rate) > -26.0:  # Images in the far barrier (Anderson, 1960).
        twice = move.old * 4.0
        first = exp(other * move.new * _crossing_rate(move, -side, other, move.new * 2.0) * -2.0)
        images = (twice - x) * first - (twice + x) * exp((move.old * 2.0 + x) * rate)
        spared = 1.0 - images * inverse(x)
        factor = factor * (spared if value(spared) > 1e-12 else constant(1e-12))
    return factor, u * u * -0.5 - LOG_ROOT_TWO_PI
