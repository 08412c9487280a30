"""The law of the non-decision time, on each clock."""

import numpy as np

from ...data_schema.rows import Floats, Ints
from ..model.parameters import ParameterValues
from ..numerics import autodiff as ad
from ..numerics.arithmetic import TOO_LARGE, InfeasibleError
from ..numerics.autodiff import Dual

ONSET = 0.0005
"""Seconds. This is finer than any recorded time, and still keeps the likelihood finite."""
_EARLIEST = -25
"""So many onsets before ndt, a density is taken to be zero."""
MAX_DELAYS = 5000
"""Steps in `ndt_range`. The cost of a row grows with them, and of a window with their square."""
_NARROW = 1e-3
"""A uniform spread of fewer steps than this would be lost in rounding."""


def nondecision_time(values: ParameterValues) -> tuple[Dual, Dual]:
    """ndt and ndt_range."""
    ndt, spread = values.natural("ndt"), values.natural("ndt_range")
    if (spread.value > 2 * ndt.value * (1 + 1e-12)).any():
        raise InfeasibleError("ndt_range is more than twice ndt, so some times are negative")
    if not ndt.value.max() < TOO_LARGE:
        raise InfeasibleError("ndt is too large to compute with")
    return ndt, spread


def soften(elapsed: Dual, onset: float) -> tuple[Dual, Dual]:
    """The decision time behind a time `elapsed` since ndt, and its derivative by that time.

    A Gaussian start can lie at a barrier, so its continuous density is infinite at time 0, and an
    ndt at any row's own time would have an infinite likelihood. The softplus rounds that edge off.
    It is a change of variable, and does nothing to a time 20 onsets or more past ndt.
    """
    x = ad.clip(elapsed / onset, _EARLIEST)
    time = np.logaddexp(x.value, 0)
    softened = x.chain(time, np.exp(x.value - time))
    return softened * onset, ad.where(x.value > _EARLIEST, ad.exp(x - softened), 0.0)


def unsoften(time: Floats, onset: float) -> Floats:
    """The inverse of `soften`."""
    return np.asarray(time + onset * np.log(-np.expm1(-np.maximum(time / onset, 1e-6))))


def delay_steps(ndt: Dual, spread: Dual, step: float) -> tuple[Ints, Dual]:
    """Each possible delay and its probability, of shape (delays, patterns).

    The delay is floor(ndt + spread V + dither V' + U) in steps, with V and V' uniform on
    (-1/2, 1/2) and U on (0, 1). Its mean is ndt exactly. The dither, tanh(2 ndt - spread), makes
    the probabilities continuously differentiable, and vanishes before a delay could be negative.
    """
    centre, width = ndt / step, spread / step
    if width.value.max() > MAX_DELAYS:
        raise InfeasibleError(f"ndt_range spans more than {MAX_DELAYS:,} steps")
    dither = ad.clip(ad.tanh(2 * centre - width), _NARROW)
    shortest = centre.value - (width.value + dither.value) / 2
    first = np.maximum(np.floor(shortest), 0).astype(np.int64)
    count = int(np.ceil((width.value + dither.value).max())) + 2
    # Each uniform turns a power of a ramp into a difference of the next power.
    narrow = width.value < _NARROW
    width = ad.where(narrow, Dual(np.ones(1)), width)
    x = centre - (first + np.arange(-1, count + 1)[:, None])

    def ramp(power: int, shift: Dual | float) -> Dual:
        high, low = (ad.clip(x + shift + half, 0) ** power for half in (dither / 2, -dither / 2))
        return (high - low) / dither

    level = ramp(2, 0.0) / 2
    if not narrow.all():
        level = ad.where(narrow, level, (ramp(3, width / 2) - ramp(3, -width / 2)) / width / 6)
    chance = level[:-2] - 2 * level[1:-1] + level[2:]
    return first + np.arange(count)[:, None], ad.where(chance.value > 1e-11, chance, 0.0)
