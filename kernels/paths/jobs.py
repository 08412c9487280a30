"""From users' processes to the float32 constants that the path kernels read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..process import Clock, Process
from .path import Kind, Rule

Floats = NDArray[np.float64]
MAX_PATH_STEPS = 1 << 22
"""No path runs longer. Step numbers of this size are exact in float32."""
_STEPS_PER_SQUARED_BOUND = 6.0
"""On the continuous clock, so that a step is most unlikely to touch both barriers."""
_STEPS_PER_COLLAPSE = 80.0
"""By the time that 1 path in 100,000 is left, 1 / bound^2 has grown by about 20 collapse."""
_STEPS_PER_GAMMA, _STEPS_PER_BEND = 12.0, 40.0
"""The crossing chance is only first order in the barrier's curvature, so steps must be short."""


class Paths(NamedTuple):
    """A job for a path kernel: `each` user has that many paths, numbered from `first`."""

    rules: NDArray[np.float32]  # (users, len(Rule))
    kind: Kind
    users: NDArray[np.uint64]  # Each user's place in the random stream.
    seed: np.uint64
    first: int
    each: int
    length: float  # Steps in a path, roughly: only for planning the work.

    def part(self, users: slice, skipped: int, each: int) -> "Paths":
        """The job of some of the users, and of `each` of their paths after those `skipped`."""
        rules, ids = self.rules[users], self.users[users]
        return self._replace(rules=rules, users=ids, first=self.first + skipped, each=each)

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What every path kernel takes before its output."""
        return self.rules, self.users, self.seed, self.first, self.each

    @property
    def steps(self) -> float:
        return len(self.users) * self.each * self.length


def growth(x: Floats) -> Floats:
    """(e^x - 1) / x, which is 1 at 0."""
    return np.divide(np.expm1(x), x, out=np.ones_like(x), where=x != 0)


def _continuous_step(process: Process[Floats]) -> Floats:
    """A step over which the barriers are far apart and, as seen by the noise, nearly straight."""
    gamma, bound, collapse = abs(process.gamma), process.bound, abs(process.collapse)
    drift = abs(process.drift) + 2 * process.drift_sd
    bend = gamma * (drift + gamma * bound) + 2 * collapse**2 * bound
    per_second = [
        _STEPS_PER_SQUARED_BOUND / bound**2 + _STEPS_PER_COLLAPSE * collapse,
        _STEPS_PER_GAMMA * gamma,
        (_STEPS_PER_BEND * bend) ** (2 / 3),
        drift / bound,
    ]
    return np.asarray(1 / np.maximum.reduce(per_second))


def make_paths(
    table: Floats, clock: Clock, tick: float, horizon: float, seed: int, count: int, first: int = 0
) -> Paths:
    """Paths that run for up to `horizon` seconds, and report times in units of `tick` seconds.

    Each process in the table gets `count` of them. They are the users numbered from `first`.
    """
    p = Process(*table.T)
    gamma, bound, collapse = p.gamma, p.bound, p.collapse
    if clock.step:
        h = gain = np.full(len(table), clock.step)
        decay, variance = 1 + gamma * h, h
    else:
        h = _continuous_step(p)
        gain, decay, variance = h * growth(gamma * h), np.exp(gamma * h), h * growth(2 * gamma * h)
    curvature = (2 if clock.hyperbolic else 1) * collapse**2
    rule = Rule(
        decay=decay,
        push=p.drift * gain,
        noise=np.sqrt(variance),
        bound=bound,
        mean=p.start * bound,
        sd=p.start_sd * bound,
        width=p.start_range * bound,
        push_sd=p.drift_sd * gain,
        fall=0 * h if clock.hyperbolic else collapse * h,
        taper=collapse * h if clock.hyperbolic else 0 * h,
        rate=2 * decay / variance,
        bend_push=gamma * np.sqrt(h) / gain,
        bend_bound=(gamma**2 - curvature) * np.sqrt(h),
        ticks=h / tick,
        ndt=p.ndt / tick,
        ndt_range=p.ndt_range / tick,
        dither=np.tanh((2 * p.ndt - p.ndt_range) / tick),
        cap=np.minimum(np.ceil(horizon / h - 1e-6), MAX_PATH_STEPS),
    )
    varied = bool(collapse.any() or p.start_range.any() or p.drift_sd.any())
    kind = Kind(not clock.step, varied, bool(p.ndt.any()), gpu=False)
    # A leak makes a well, and the time to climb out of it grows exponentially (Kramers' law).
    depth = np.maximum(bound + abs(p.drift) / np.minimum(gamma, -1e-9), 0)
    trapped = np.exp(np.clip(-gamma * depth**2, 0, 30))
    length = np.minimum(bound / (abs(p.drift) + 1 / bound) * trapped / h, rule.cap).mean() + 4
    ids = np.arange(first, first + len(table), dtype=np.uint64)
    rules = np.stack(rule, axis=1, dtype=np.float32)
    return Paths(rules, kind, ids, np.uint64(seed), 0, count, float(length))
