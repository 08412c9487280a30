"""The non-decision time, where it is more than a plain shift."""

import numpy as np

from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats, Ints

ONSET = 0.0005


def soften(elapsed: Dual, onset: float) -> tuple[Dual, Dual]:
    """The decision time behind a time `elapsed` since ndt, and its derivative by that time.

    A Gaussian start can lie at a barrier, so its continuous density is infinite at time 0, and an
    ndt at any row's own time would have an infinite likelihood. The softplus rounds that edge off.
    It is a change of variable, and does nothing to a time 20 onsets or more past ndt.
    """
    x = dual.clip(elapsed / onset, -25)
    time = np.logaddexp(x.value, 0)
    softened = x.chain(time, np.exp(x.value - time))
    return softened * onset, dual.exp(x - softened) * (x.value > -25)


def harden(time: Floats, onset: float) -> Floats:
    """The inverse of `soften`."""
    return np.asarray(time + onset * np.log(-np.expm1(-np.maximum(time / onset, 1e-6))))


def delay_steps(ndt: Dual, spread: Dual, step: float) -> tuple[Ints, Dual]:
    """Each possible delay and its probability, of shape (delays, users).

    The delay is floor(ndt + spread V + dither V' + U) in steps, with V and V' uniform on
    (-1/2, 1/2) and U on (0, 1). Its mean is ndt exactly. The dither, tanh(2 ndt - spread), makes
    the probabilities continuously differentiable, and vanishes before a delay could be negative.
    """
    centre, width = ndt / step, spread / step
    dither = dual.clip(dual.tanh(2 * centre - width), 1e-3)
    first = np.maximum(np.floor(centre.value - (width.value + dither.value) / 2), 0).astype(
        np.int64
    )
    count = int(np.ceil((width.value + dither.value).max())) + 2
    # Each uniform turns a power of a ramp into a difference of the next power.
    narrow = width.value < 1e-3
    width = dual.where(narrow, Dual(np.ones(1)), width)
    x = centre - (first + np.arange(-1, count + 1)[:, None])

    def ramp(power: int, shift: Dual | float) -> Dual:
        high, low = (dual.clip(x + shift + half, 0) ** power for half in (dither / 2, -dither / 2))
        return (high - low) / dither

    level = ramp(2, 0.0) / 2
    if not narrow.all():
        level = dual.where(narrow, level, (ramp(3, width / 2) - ramp(3, -width / 2)) / width / 6)
    chance = level[:-2] - 2 * level[1:-1] + level[2:]
    return first + np.arange(count)[:, None], dual.where(chance.value > 1e-11, chance, 0.0)
