"""The first stages that one exposure length cannot tell apart.

After T seconds the start has mean mu0 T g(gamma0 T) and variance sigma0^2 T g(2 gamma0 T), where
g(x) = (e^x - 1) / x (Eq. 3). Any other sigma0 has one gamma0 and one mu0 that keep both, and so
leave every row's likelihood as it is. `start` is an offset that the exposure does not touch.
"""

import numpy as np

from ...data_schema.rows import Floats
from ...kernels.paths.jobs import growth
from ..model.parameters import ParameterValues
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual

SCALES = (0.5, 2.0)
"""The default range, as multiples of the model's sigma0."""


def _inverse_growth(g: Floats) -> Floats:
    """By Newton's method on log g, which is convex and rises."""
    x = np.where(g < 1, g - 1 / g, 2 * np.log(g))
    for _ in range(50):
        gap = ad.log(ad.growth(Dual(x, {"x": 1.0}))) - np.log(g)
        x = x - gap.value / gap.slopes["x"]
        if abs(gap.value).max() < 1e-12:
            break
    return x


def with_noise_scaled(values: ParameterValues, scale: float, length: float) -> ParameterValues:
    """Values with `scale` times the sigma0, and the same start after `length` seconds."""
    before = values.natural("gamma0").value * length
    after = _inverse_growth(growth(2 * before) / scale**2) / 2
    changed = {
        "sigma0": values.predictors["sigma0"] + np.log(scale),
        "gamma0": after / length,
        "mu0": values.natural("mu0").value * (growth(before) / growth(after)),
    }
    return ParameterValues(values.predictors | changed, values.n)
