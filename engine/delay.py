"""The non-decision time on the discrete clock, as a random whole number of steps."""

import numpy as np

from . import dual
from .dual import Dual, Ints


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
