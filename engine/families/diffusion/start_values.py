"""Where a search for the diffusion's parameters starts: Lemma 1, and a few other kinds of model."""

import math

from ....data_schema.errors import DataError
from ....data_schema.rows import EXPOSURE


def lemma1(upper_share: float, mean_time: float, sigma1: float = 1.0) -> tuple[float, float]:
    """Solve the simple model for (mu1, bound), by the paper's Eq. 5 and 6.

    Parameters
    ----------
    upper_share
        The share of rows with the upper choice.
    mean_time
        The mean response time, in seconds.
    sigma1
        The noise, which sets the unit of both results.

    Examples
    --------
    >>> mu1, bound = ddm.lemma1(upper_share=0.0209, mean_time=4.157)
    >>> round(mu1, 2), round(bound, 2)
    (-0.67, 2.89)
    """
    if not (0 < upper_share < 1 and mean_time > 0):
        raise DataError("Lemma 1 needs both choices to occur, and a positive mean time.")
    contrast = 2 * upper_share - 1
    utility = math.atanh(contrast)  # This is mu1 times bound, at unit noise.
    bound = math.sqrt(mean_time * (utility / contrast if contrast else 1.0))
    return sigma1 * utility / bound, sigma1 * bound


def starting_values(fixed: dict[str, float], share: float, time: float) -> list[dict[str, float]]:
    """Lemma 1's point with small spreads, and then one for each way in which it may be far off.

    The numbers are rough guesses, in the units that Lemma 1 gives for evidence and time.
    """
    drift, bound = lemma1(share, time)
    noise = fixed.get("sigma1", fixed["bound"] / bound if "bound" in fixed else 1.0)
    drift, bound, exposure = drift * noise, bound * noise, max(fixed[EXPOSURE], 1e-3)
    start_sd, lean = bound / 4, math.copysign(1.0, drift)
    gamma0 = -0.5 * (fixed["sigma0"] / start_sd) ** 2 if "sigma0" in fixed else -1 / exposure
    usual = {
        "mu1": drift,
        "gamma1": 0.0,
        "sigma1": noise,
        "bound": bound,
        "mu0": 0.0,
        "gamma0": gamma0,
        "sigma0": start_sd / math.sqrt(exposure / 2),
        "start": 0.0,
        "start_range": 0.5,
        "mu1_sd": 0.5 * noise**2 / bound,
        "collapse": 0.1 / time,
    }
    amplifying = {"gamma1": 1 / time, "bound": 1.6 * bound, "mu1": 1.5 * drift}
    amplifying["gamma0"] = gamma0 / 3
    leaking = {"gamma1": -2 / time, "bound": 0.7 * bound, "gamma0": 5 * gamma0}
    leaning = {"mu0": -2.4 * lean * bound * gamma0, "gamma0": 6 * gamma0, "mu1": 0.7 * drift}
    leaning["start"] = 0.3 * lean
    spread = {"bound": 1.5 * bound, "mu1_sd": 3 * usual["mu1_sd"], "collapse": 0.7 / time}
    spread["start_range"] = 1.0
    return [usual | change for change in ({}, amplifying, leaking, leaning, spread)]
