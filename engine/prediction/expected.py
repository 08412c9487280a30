"""What each pattern is expected to do: the chance of each choice, and its mean time."""

from typing import NamedTuple

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.rows import LOWER, UPPER, Floats
from ..likelihood.histograms import Bins, Simulation
from ..likelihood.options import USERS, MethodOptions
from ..likelihood.representatives import radii_for, representatives
from ..likelihood.simulated import FINE, Smoothed
from ..model.parameters import MAX_EXPONENT, ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..observation.scheme import Observation
from ..runtime.device import Device

_PATHS, _PATHS_WITH_SLOPES = 20_000_000, 80_000_000
"""In all, by default. Slopes come from differences between users, and so need more."""
_RADIUS, _BREADTH = 0.2, 0.06
"""Where slopes are needed: how far users are scattered, and the breadth of pools."""
_DISCRETE, _CONTINUOUS = 5e-7, 2e-6
"""The relative error allowed in one pattern's forecast, by the exact method."""
COARSE = 1e-4
"""The same by the simulated method, and for forecasts that are only averaged."""


class Forecast(NamedTuple):
    """Each has an entry for each pattern, with its slopes by the free parameters."""

    p_upper: Dual
    p_undecided: Dual
    mean_time_upper: Dual
    mean_time_lower: Dual


def simulated_times(
    values: ParameterValues,
    weight: Floats,
    observation: Observation,
    options: MethodOptions,
    device: Device,
) -> Smoothed:
    """The simulated law at these patterns, with slopes where they have free parameters."""
    bins = Bins.by_trial(observation, values, options.seed, device)
    users = representatives(values, weight, options.representatives or USERS)
    typical = bins.count * bins.width / 12 if observation.family.step else 32 * bins.width
    radii = radii_for(users, typical, _RADIUS, {})
    paths = options.paths or (_PATHS_WITH_SLOPES if radii else _PATHS) // users.n
    simulation = Simulation(bins, paths, options.seed, device)
    return Smoothed.around(users, radii, simulation, _BREADTH if radii else FINE)


def forecast(
    values: ParameterValues,
    observation: Observation,
    device: Device,
    simulated: Smoothed | None = None,
    after: float = 0.0,
    tolerance: float | None = None,
) -> Forecast:
    """By the exact method, or from a simulated law; for those who have not acted by `after`."""
    model, work = observation.model, Workspace(device)
    if not after < (model.recording.until or np.inf):
        raise ModelError(f"after must be from 0 up to the window or deadline, not {after:g}.")
    law = simulated.law if simulated else observation.exact

    def logs(points: ParameterValues) -> list[Dual]:
        """These are smoother than the figures themselves."""
        chances = law.chances(points, after, work)
        log_mass, _, undecided = chances.scaled(-chances.log_total)
        times, late = ad.log(chances.mean_time), ad.clip(undecided, -MAX_EXPONENT)
        return [log_mass[:, UPPER], late, times[:, UPPER], times[:, LOWER]]

    usual = COARSE if simulated else _DISCRETE if model.step else _CONTINUOUS
    lattice = work.lattice("forecast", tolerance or usual, checked=len(Forecast._fields))
    found = Forecast(*(ad.exp(x).broadcast(values.n) for x in lattice.per_pattern(logs, values)))
    return found if model.deadline else found._replace(p_undecided=Dual(np.zeros(values.n)))
