"""Which diffusions the simulated method runs: representative users around an estimate."""

import numpy as np

from ...data_schema.rows import Floats, Mask
from ...data_schema.spec.parameters import owned_by
from ...kernels.process import Process
from ..families.diffusion.process import process_of
from ..model.parameters import ParameterValues
from ..numerics import autodiff as ad
from ..numerics.arrays import every_nth, spread_evenly
from ..numerics.autodiff import Dual

_LOGGED = ("bound", "ndt")
_SQUARED = ("start_sd", "start_range", "drift_sd", "ndt_range")
_CONTINUOUS = 8
"""A predictor with more values than this has its whole range covered."""
_DELAY_RADIUS = 0.65
"""The edge at which responses begin is far from a polynomial in the delay, which so moves less."""
_NARROWEST, _WIDEST = 1 / 30, 2.5
"""A radius stays within these multiples of its guess, whatever the last round measured."""


def coordinates(values: ParameterValues) -> dict[str, Dual]:
    """The process, in terms in which log probabilities are close to polynomials."""
    columns = process_of(values)._asdict()
    logs = {name: ad.log(columns[name]) for name in _LOGGED}
    return columns | logs | {name: columns[name] * columns[name] for name in _SQUARED}


def _processes(points: dict[str, Floats], n: int) -> Floats:
    """The inverse of `coordinates`, as the kernels' array."""
    columns = points | {name: np.exp(points[name]) for name in _LOGGED}
    columns |= {name: np.sqrt(abs(points[name])) for name in _SQUARED}
    columns["ndt_range"] = np.minimum(columns["ndt_range"], 2 * columns["ndt"])
    return np.stack([np.broadcast_to(x, n) for x in Process(**columns)], axis=1)


def representatives(values: ParameterValues, weight: Floats, n: int) -> ParameterValues:
    """Three in four are drawn from the patterns by weight. The rest cover the whole range of each
    predictor, corners included, since the lattice reaches there."""
    random = np.random.default_rng(0)
    chosen, covering = values.take(spread_evenly(weight, n)[random.permutation(n)]), {}
    for name, x in values.predictors.items():
        if len(np.unique(x[every_nth(len(x), 256)])) > _CONTINUOUS:
            places = np.cos(np.pi * random.permutation(np.linspace(0, 1, n // 4)))
            edge = (x.max() + x.min()) / 2 + (x.max() - x.min()) / 2 * places
            covering[name] = np.concatenate([edge, chosen.predictors[name][n // 4 :]])
    return chosen.changed(covering)


def radii_for(
    users: ParameterValues, typical: float, size: float, sensitivities: dict[str, float]
) -> dict[str, float]:
    """How far to move each estimated coordinate, for a like effect on the histograms.

    `size` is in standard deviations of one row's score. Until a round has measured those
    `sensitivities`, they are guessed from the typical time and the bound.
    """
    process, root = process_of(users), np.sqrt(typical)
    guesses = Process(
        drift=1 / root,
        gamma=2 / (np.median(process.bound.value) * root),
        bound=0.6,
        collapse=1 / typical,
        start=0.4,
        start_sd=0.003 + 0.7 * np.median(process.start_sd.value) ** 2,
        start_range=0.8,
        drift_sd=2 / typical,
        ndt=0.4,
        ndt_range=process.ndt.value.mean() ** 2,
    )
    radii = {}
    for (name, x), guess in zip(coordinates(users).items(), guesses, strict=True):
        if x.slopes:
            measured = 1 / sensitivities.get(name, 2 / guess)
            unit = np.clip(measured, _NARROWEST * guess, _WIDEST * guess)
            radii[name] = float(size * unit * (_DELAY_RADIUS if name in owned_by("delay") else 1))
    return radii


def scattered(
    users: ParameterValues, radii: dict[str, float], seed: int
) -> tuple[list[str], Floats, Mask, Floats]:
    """The users, each moved by up to the radii.

    Returns the coordinates that vary, their values, whether the users differ along each by more
    than they were moved, and the kernels' table.
    """
    random = np.random.default_rng([seed, 1])
    points = {name: x.value for name, x in coordinates(users).items()}
    spreads = {name: float(np.std(x)) for name, x in points.items() if x.min() < x.max()}
    for name, radius in radii.items():
        half = np.cos(np.pi * random.permutation(np.linspace(0, 1, (users.n + 1) // 2)))
        centre = np.maximum(points[name], radius) if name in _SQUARED else points[name]
        points[name] = centre + radius * np.concatenate([half, -half])[: users.n]
    axes = [name for name in points if name in spreads or name in radii]
    x = np.array([points[name] for name in axes]).reshape(len(axes), users.n)
    wide = np.array([spreads.get(name, 0) > radii.get(name, 0) / 2 for name in axes])
    return axes, x, wide, _processes(points, users.n)
