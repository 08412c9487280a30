"""Starting values, from Lemma 1."""

import math

import numpy as np

from ....data_schema.errors import DataError, ModelError
from ....data_schema.names import suggestion
from ....data_schema.rows import UNDECIDED, UPPER
from ....data_schema.spec.parameters import PARAMETERS
from ...data.block import Block, Scaling
from ...model.parameters import LINK
from ...model.predictors import Layout
from ...numerics.autodiff import Floats


def lemma1(upper_share: float, mean_time: float, sigma1: float = 1.0) -> tuple[float, float]:
    """(mu1, bound) of the simple model, from the share of upper choices and the mean time.

    This is the paper's Eq. 5 and 6, which invert Eq. 9 and 10.
    """
    if not (0 < upper_share < 1 and mean_time > 0):
        raise DataError("Lemma 1 needs both choices to occur, and a positive mean time.")
    contrast = 2 * upper_share - 1
    utility = math.atanh(contrast)  # mu1 x bound, at unit noise
    bound = math.sqrt(mean_time * (utility / contrast if contrast else 1.0))
    return sigma1 * utility / bound, sigma1 * bound


def time_quantiles(block: Block, levels: list[float]) -> Floats:
    """Roughly: a block is sorted by time only within each choice, and only coarsely."""
    rows = slice(None, None, len(block) // 8192 + 1)
    order = np.argsort(block.time[rows])
    mass = np.cumsum(block.mass[rows][order])
    places = np.searchsorted(mass, np.array(levels) * mass[-1] * (1 - 1e-12))
    return np.asarray(block.time[rows][order][places])


def check_time_unit(block: Block, layout: Layout) -> None:
    model = layout.model
    early, median = time_quantiles(block, [0.05, 0.5])
    if model.time_unit is None and early > 60 and median > 200:
        raise DataError(
            f"The times in the column {model.time!r} can only be milliseconds: their median is "
            f'{median:g}. Set time_unit = "ms" (--time-unit ms), or "s" if they really are seconds.'
        )


def _typical(layout: Layout, block: Block, earliest: float) -> dict[str, float]:
    """A plausible value of each parameter, on its own scale."""
    users = layout.users(block, block.users, np.zeros(len(layout.owners)))
    fixed = {
        name: float(users.natural(name).value.mean())
        for name in PARAMETERS
        if name not in layout.slices
    }
    fast, slow = time_quantiles(block, [0.02, 0.99])
    ndt = fixed.get("ndt", 0.8 * (fast if layout.model.uses("lapse") else earliest))
    if "ndt" in layout.slices and layout.model.step and not layout.model.uses("lapse"):
        ndt = max(min(ndt, earliest - layout.model.step), layout.model.step / 10)
    mean = np.minimum(block.time, 2 * slow) @ block.mass / block.mass.sum()
    time = max(mean - ndt, mean / 10)
    share = (block.mass[block.side == UPPER].sum() + 0.01) / (
        block.mass[block.side != UNDECIDED].sum() + 0.02
    )
    drift, bound = lemma1(share, time)
    noise = fixed.get("sigma1", fixed["bound"] / bound if "bound" in fixed else 1.0)
    exposure = max(float(users.predictors["exposure"].mean()), 1e-3)
    sd = bound * noise / 4  # Of the start.
    leak = -0.5 * (fixed.get("sigma0", 1.0) / sd) ** 2
    return {
        "mu1": drift * noise,
        "gamma1": 0.0,
        "sigma1": noise,
        "bound": bound * noise,
        "mu0": 0.0,
        "gamma0": leak if "sigma0" in fixed else -1 / exposure,
        "sigma0": sd / math.sqrt(exposure / 2),
        "ndt": max(ndt, 0.51 * fixed.get("ndt_range", 0.0)),
        "ndt_range": 0.3 * ndt,
        "start": 0.0,
        "start_range": 0.5,
        "mu1_sd": 0.5 * noise / bound,
        "lapse": 0.02,
        "collapse": 0.1 / time,
        "time": time,
    }


def _coefficients(values: dict[str, float], scaling: Scaling, block: Block) -> Floats:
    """Standardised coefficients that give each user as nearly as possible these values."""
    layout = scaling.layout
    theta = np.zeros(len(layout.owners))
    for name, at in layout.slices.items():
        level = LINK[PARAMETERS[name].link](values[name])
        if "Intercept" in layout.terms[name]:
            theta[at.start + layout.terms[name].index("Intercept")] = level
        else:
            x = block.design[name]
            theta[at] = level * np.linalg.lstsq(x @ x.T, x.sum(1), rcond=1e-10)[0]
    return theta


def _with_initial(theta: Floats, scaling: Scaling) -> Floats:
    layout = scaling.layout
    shown = layout.reported(scaling.matrix @ theta)[0]
    for name, value in layout.model.initial.items():
        if name not in layout.names:
            raise ModelError(
                f"[initial] names {name!r}, which is not estimated. "
                f"{suggestion(name, layout.names, 'estimates')}"
            )
        shown[layout.names.index(name)] = value
    return np.asarray(np.linalg.solve(scaling.matrix, layout.linked(shown)), float)


def starting_points(scaling: Scaling, block: Block, earliest: float) -> list[Floats]:
    """The user's point if there is one, Lemma 1's, and others for when the first disappoints."""
    base = _typical(scaling.layout, block, earliest)
    time, bound, leak, drift = base["time"], base["bound"], base["gamma0"], base["mu1"]
    lean, ranged = math.copysign(1.0, drift), "ndt_range" in scaling.layout.slices
    changes = [
        {},
        {"gamma1": 1 / time, "bound": 1.6 * bound, "mu1": 1.5 * drift, "gamma0": leak / 3},
        {"gamma1": -2 / time, "bound": 0.7 * bound, "gamma0": 5 * leak},
        {
            "mu0": -2.4 * lean * bound * leak,
            "gamma0": 6 * leak,
            "mu1": 0.7 * drift,
            "start": 0.3 * lean,
        },
        {
            "bound": 1.5 * bound,
            "mu1_sd": 3 * base["mu1_sd"],
            "collapse": 0.7 / time,
            "ndt": base["ndt"] * (1.2 if ranged else 1),
            "ndt_range": base["ndt"],
            "start_range": 1.0,
        },
    ]
    points = {
        (x := _coefficients(base | change, scaling, block)).tobytes(): x for change in changes
    }
    found = list(points.values())
    return [_with_initial(found[0], scaling), *found] if scaling.layout.model.initial else found
