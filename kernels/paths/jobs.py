"""From users' processes to the float32 constants that the path kernels read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import process as col
from ..process import Clock
from .path import Kind, Rule

Floats = NDArray[np.float64]
MAX_STEPS = 1 << 22
"""No path runs longer. Step numbers of this size are exact in float32."""


class Paths(NamedTuple):
    """A job for a path kernel: `each` user has that many paths, numbered from `first`."""

    rules: NDArray[np.float32]  # (users, len(Rule))
    kind: Kind
    users: NDArray[np.uint64]  # Each user's place in the random stream.
    seed: np.uint64
    first: int
    each: int
    length: float  # Steps in a path, roughly: only for splitting the work.


def growth(x: Floats) -> Floats:
    """(e^x - 1) / x, which is 1 at 0."""
    return np.divide(np.expm1(x), x, out=np.ones_like(x), where=x != 0)


def _continuous_step(users: Floats) -> Floats:
    """A step over which the barriers are far apart and, as seen by the noise, nearly straight."""
    leak, bound = np.abs(users[:, col.LEAK]), users[:, col.BOUND]
    collapse = np.abs(users[:, col.COLLAPSE])
    drift = np.abs(users[:, col.DRIFT]) + 2 * users[:, col.DRIFT_SD]
    bend = leak * (drift + leak * bound) + 2 * collapse**2 * bound
    # With a collapse, 1 / bound^2 has grown by about 20 collapse when 1 path in 100,000 is left.
    per_second = [6 / bound**2 + 80 * collapse, 12 * leak, (40 * bend) ** (2 / 3), drift / bound]
    return np.asarray(1 / np.maximum.reduce(per_second))


def make_paths(
    users: Floats,
    clock: Clock,
    tick: float,
    horizon: float,
    seed: int,
    count: int,
    first_user: int = 0,
) -> Paths:
    """Paths that run for up to `horizon` seconds, and report times in units of `tick` seconds."""
    drift, leak, bound, collapse, start, sd, width, drift_sd, ndt, ndt_range = users.T
    if clock.step:
        h = gain = np.full(len(users), clock.step)
        decay, variance = 1 + leak * h, h
    else:
        h = _continuous_step(users)
        gain, decay, variance = h * growth(leak * h), np.exp(leak * h), h * growth(2 * leak * h)
    curvature = (2 if clock.hyperbolic else 1) * collapse**2
    rule = Rule(
        decay=decay,
        push=drift * gain,
        noise=np.sqrt(variance),
        bound=bound,
        mean=start * bound,
        sd=sd * bound,
        width=width * bound,
        push_sd=drift_sd * gain,
        fall=collapse * h * (not clock.hyperbolic),
        taper=collapse * h * clock.hyperbolic,
        rate=2 * decay / variance,
        bend_push=leak * np.sqrt(h) / gain,
        bend_bound=(leak**2 - curvature) * np.sqrt(h),
        ticks=h / tick,
        ndt=ndt / tick,
        ndt_range=ndt_range / tick,
        dither=np.tanh((2 * ndt - ndt_range) / tick),
        cap=np.minimum(np.ceil(horizon / h - 1e-6), MAX_STEPS),
    )
    varied = bool(collapse.any() or width.any() or drift_sd.any())
    kind = Kind(not clock.step, varied, bool(ndt.any()), gpu=False)
    depth = np.maximum(bound + np.abs(drift) / np.minimum(leak, -1e-9), 0)  # Of a leak's well.
    trapped = np.exp(np.clip(-leak * depth**2, 0, 30))
    length = np.minimum(bound / (np.abs(drift) + 1 / bound) * trapped / h, rule.cap).mean() + 4
    ids = np.arange(first_user, first_user + len(users), dtype=np.uint64)
    rules = np.stack(rule, axis=1, dtype=np.float32)
    return Paths(rules, kind, ids, np.uint64(seed), 0, count, float(length))
