"""A few whole paths of the evidence, to look at (Figures 1 and 3). No result is computed from them.

The kernels keep only a path's end, so these are drawn here, in the model's own units.
"""

from typing import NamedTuple

import numpy as np

from ....data_schema.rows import LOWER, UNDECIDED, UPPER, Floats
from ....data_schema.spec.model import Model
from ....kernels.paths.jobs import growth
from ...model.parameters import ParameterValues

_POINTS = 500
"""Of a stage on the continuous clock."""
_MOST_STEPS = 100_000
_LEAST_TAPER = 1e-6
"""Hyperbolic barriers that open would be infinite after a finite time."""


class Trace(NamedTuple):
    """Time 0 is when the barriers appear."""

    times: Floats
    evidence: Floats
    choice: int
    barrier: Floats
    """Times from 0 up to the horizon, and the upper barrier at each: (2, times)."""


def _walk(start: float, decay: float, push: float, noise: float, normals: Floats) -> Floats:
    from scipy.signal import lfilter

    return np.asarray(lfilter([1], [1, -decay], np.append(start, push + noise * normals)))


def _exact_step(drift: float, gamma: float, sigma: float, h: float) -> tuple[float, float, float]:
    """The decay, push and noise of an Ornstein-Uhlenbeck process over `h` seconds."""
    gain, variance = h * growth(np.array([gamma * h, 2 * gamma * h]))
    return np.exp(gamma * h), drift * gain, sigma * np.sqrt(variance)


def trace(
    model: Model, values: ParameterValues, horizon: float, random: np.random.Generator
) -> Trace:
    """One path of one pattern, for at most `horizon` seconds after the exposure."""

    def p(name: str) -> float:
        return float(values.natural(name).value[0])

    exposure, before = float(values.exposure[0]), np.zeros(1)
    if exposure:
        step = _exact_step(p("mu0"), p("gamma0"), p("sigma0"), exposure / _POINTS)
        before = _walk(0.0, *step, random.standard_normal(_POINTS))
    before += p("bound") * (p("start") + p("start_range") * (random.random() - 0.5))
    drift, h = p("mu1") + p("mu1_sd") * random.standard_normal(), model.step or horizon / _POINTS
    if model.step:  # Eq. 7.
        step = 1 + p("gamma1") * h, drift * h, p("sigma1") * np.sqrt(h)
    else:
        step = _exact_step(drift, p("gamma1"), p("sigma1"), h)
    times = h * np.arange(min(np.ceil(horizon / h), _MOST_STEPS) + 1)
    after = _walk(before[-1], *step, random.standard_normal(len(times) - 1))
    closing = p("collapse") * times
    hyperbolic = model.bound_shape == "hyperbolic"
    barrier = p("bound") * (
        1 / np.maximum(1 + closing, _LEAST_TAPER) if hyperbolic else np.exp(-closing)
    )
    hits = np.flatnonzero((abs(after) >= barrier) & ((times > 0) | (not model.step)))
    end = hits[0] if len(hits) else len(times) - 1
    choice = UNDECIDED if not len(hits) else UPPER if after[end] > 0 else LOWER
    early = np.linspace(-exposure, 0, len(before))[:-1]
    return Trace(
        np.append(early, times[: end + 1]),
        np.append(before[:-1], after[: end + 1]),
        choice,
        np.array([times, barrier]),
    )
