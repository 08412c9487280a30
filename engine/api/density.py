"""The plain model's density, straight from arrays."""

from typing import Any

import numpy as np

from ...data_schema.errors import ModelError
from ..numerics.autodiff import Floats
from ..runtime.device import choose_device


def log_density(
    choice: Any,
    time: Any,
    mu1: Any,
    bound: Any,
    start: Any = 0.0,
    mu1_sd: Any = 0.0,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> Floats:
    """Log first-passage density in continuous time, with no leak and sigma1 = 1.

    Arguments broadcast. A positive `choice` is the upper one, and `time` is the decision time: at
    zero or less the result is -inf.
    """
    values = [
        np.asarray(x, float)
        for x in (2.0 * (np.asarray(choice) > 0) - 1, time, mu1, bound, start, mu1_sd)
    ]
    if not ((values[3] > 0).all() and (abs(values[4]) < 1).all()):
        raise ModelError("bound must be positive, and start between -1 and 1.")
    out = choose_device(device, threads).densities(values, 1)[0]
    return out if (values[1] > 0).all() else np.where(values[1] <= 0, -np.inf, out)
