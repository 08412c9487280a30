"""The closed-form density of the plain model, with no leak, still barriers and a point start.

The series are those of Navarro and Fuss (2009); a Gaussian spread of the drift integrates exactly.
"""

import math
from typing import Any

from ..jit import compiled, shared

_SWITCH = 0.45  # Both series below are then good to 1e-12.


@shared
def _unit(tau: float, w: float) -> tuple[float, float, float, float]:
    """Driftless density at the barrier w away, of barriers 1 apart: factor, exponent, and the
    derivatives of its log by tau and w."""
    if tau < _SWITCH:
        rate = 1.0 / tau
        a, b = math.exp(2.0 * (w - 1.0) * rate), math.exp(-2.0 * w * rate)
        ab = a * b
        far = ab * ab * a * a
        s0, s1, s2, s3 = 0.0, 0.0, 0.0, 0.0
        images = (
            (w, 1.0), (w - 2.0, a), (w + 2.0, ab * b), (w - 4.0, far),
            (w + 4.0, (ab * ab * b) ** 2),
        )  # fmt: skip
        for x, e in images:
            s0, s1, s2, s3 = s0 + e, s1 + e * x, s2 + e * x * x, s3 + e * x * x * x
        factor = s1 * rate * math.sqrt(rate / (2.0 * math.pi))
        by_tau = (0.5 * s3 * rate / s1 - 1.5) * rate
        return factor, -0.5 * w * w * rate, by_tau, (s0 - s2 * rate) / s1
    q, c, s = math.exp(-0.5 * math.pi**2 * tau), math.cos(math.pi * w), math.sin(math.pi * w)
    second, third = 2.0 * q**3, 3.0 * q**8
    sine2, sine3 = 2.0 * s * c, s * (4.0 * c * c - 1.0)
    total = s + second * sine2 + third * sine3
    by_tau = -0.5 * math.pi**2 * (s + 4.0 * second * sine2 + 9.0 * third * sine3) / total
    by_w = c + 2.0 * second * (2.0 * c * c - 1.0) + 3.0 * third * c * (4.0 * c * c - 3.0)
    return math.pi * total, -0.5 * math.pi**2 * tau, by_tau, math.pi * by_w / total


@shared
def write_density(rows: Any, i: int, out: Any) -> None:
    """`rows` holds arrays of (side, time, drift, bound, start, drift_sd), each of length 1 or n.

    out[0, i] is the log density. Any further rows of `out` take its derivatives by the last five.
    """
    side = rows[0][min(i, len(rows[0]) - 1)]
    t = rows[1][min(i, len(rows[1]) - 1)]
    toward = side * rows[2][min(i, len(rows[2]) - 1)]
    width = 2.0 * rows[3][min(i, len(rows[3]) - 1)]
    w = 0.5 * (1.0 - side * rows[4][min(i, len(rows[4]) - 1)])
    sd = rows[5][min(i, len(rows[5]) - 1)]
    per_area, distance = 1.0 / (width * width), width * w
    factor, exponent, by_tau, by_w = _unit(t * per_area, w)
    shrink = 1.0 / (1.0 + sd * sd * t)
    tilt = (0.5 * (sd * distance) ** 2 + toward * (distance - 0.5 * toward * t)) * shrink
    out[0, i] = math.log(factor * per_area * math.sqrt(shrink)) + exponent + tilt
    if len(out) > 1:
        likely = (toward + sd * sd * distance) * shrink  # The mean drift, given this decision.
        surprise = (distance - toward * t) * shrink
        out[1, i] = by_tau * per_area - 0.5 * (likely * likely + sd * sd * shrink)
        out[2, i] = side * surprise
        out[3, i] = 2.0 * (likely * w - 2.0 * (1.0 + by_tau * t * per_area) / width)
        out[4, i] = -0.5 * side * (by_w + likely * width)
        out[5, i] = sd * (surprise * surprise - t * shrink)


@compiled
def densities(rows: Any, low: int, high: int, out: Any) -> None:
    for i in range(low, high):
        write_density(rows, i, out)
