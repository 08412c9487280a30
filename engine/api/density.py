"""The plain model's density, straight from arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...data_schema.errors import DataError, ModelError
from ...data_schema.names import listed
from ...data_schema.rows import Floats
from ..runtime.options import DeviceOptions
from .signatures import takes


@takes(DeviceOptions)
def log_density(
    choice: ArrayLike,
    time: ArrayLike,
    mu1: ArrayLike,
    bound: ArrayLike,
    start: ArrayLike = 0.0,
    mu1_sd: ArrayLike = 0.0,
    **options: Any,
) -> Floats:
    """The log first-passage density in continuous time, with no leak and sigma1 = 1.

    All arguments broadcast. Where any of them is NaN, so is the result.

    Parameters
    ----------
    choice
        1 or True for the upper choice; 0, -1 or False for the lower one.
    time
        The decision time in seconds, without any ndt. At zero or less, the result is -inf.
    mu1, bound
        The drift, and half the distance between the barriers.
    start
        As a fraction of `bound`, between -1 and 1.
    mu1_sd
        The standard deviation of the drift between rows.
    **options

    Examples
    --------
    >>> ddm.log_density(choice=[1, 0], time=0.8, mu1=1.0, bound=1.0).round(3)
    array([-0.63, -2.63])
    """
    try:
        arguments = [np.asarray(x, float) for x in (time, mu1, bound, start, mu1_sd)]
        arguments.insert(0, _sides(np.asarray(choice)))
        np.broadcast_shapes(*(x.shape for x in arguments))
    except (TypeError, ValueError) as error:
        raise DataError(f"log_density takes numbers whose shapes broadcast: {error}") from None
    _, time, _, bound, start, mu1_sd = arguments
    if (bound <= 0).any() or (abs(start) >= 1).any() or (mu1_sd < 0).any():
        raise ModelError("bound must be positive, start between -1 and 1, and mu1_sd not negative.")
    out = DeviceOptions(**options).open_device().densities(arguments, 1)[0]
    early = time <= 0
    return np.where(early & ~np.isnan(sum(arguments)), -np.inf, out) if early.any() else out


def _sides(choice: np.ndarray) -> Floats:
    """+1, -1, or NaN for a missing choice."""
    choice = choice if choice.dtype.kind in "biu" else choice.astype(float)
    upper = choice == 1
    sides = 2.0 * upper - 1.0
    if not (known := upper | (choice == (0 if 0 in choice else -1))).all():
        if not np.isnan(choice[~known]).all():
            values = listed(np.unique(choice).tolist())
            raise DataError(f"choice must hold 0 and 1, or -1 and 1, and it holds {values}.")
        sides = np.where(known, sides, np.nan)
    return np.asarray(sides)
