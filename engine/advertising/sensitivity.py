"""The first stages that one exposure length cannot tell apart.

After T seconds the start has mean mu0 T g(gamma0 T) and variance sigma0^2 T g(2 gamma0 T), where
g(x) = (e^x - 1) / x (Eq. 3). Any other sigma0 has one gamma0 and one mu0 that keep both, and so
leave every row's likelihood as it is. `start` is an offset that the exposure does not touch.
"""

import numpy as np

from ..model.parameters import Users
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats

SCALES = (0.5, 2.0)
"""The default range, as multiples of the model's sigma0."""


def _growth(x: Floats) -> Floats:
    return dual.growth(Dual(x)).value


def _inverse_growth(g: Floats) -> Floats:
    """By Newton's method on log g, which is convex and rises."""
    x = np.where(g < 1, g - 1 / g, 2 * np.log(g))
    for _ in range(50):
        gap = dual.log(dual.growth(Dual(x, {"x": 1.0}))) - np.log(g)
        x = x - gap.value / gap.slopes["x"]
        if abs(gap.value).max() < 1e-12:
            break
    return x


def with_noise_scaled(users: Users, scale: float, length: float) -> Users:
    """Users with `scale` times the sigma0, and the same start after `length` seconds."""
    p = users.predictors
    before = p["gamma0"] * length
    after = _inverse_growth(_growth(2 * before) / scale**2) / 2
    changed = {
        "sigma0": p["sigma0"] + np.log(scale),
        "gamma0": after / length,
        "mu0": p["mu0"] * (_growth(before) / _growth(after)),
    }
    return Users(p | changed, users.n)
