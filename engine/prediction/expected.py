"""What each user is expected to do: the chance of each choice, and its mean time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data_schema.errors import ModelError
from ...kernels.paths.jobs import make_paths
from ..families.diffusion import first_passage as passage
from ..likelihood.histograms import Bins, pooled
from ..likelihood.simulated import USERS, Smoothed, radii_for, representatives
from ..model.interpolation import Asked, Lattice, Request
from ..model.parameters import DECISION, DELAYS, Users
from ..model.predictors import Observation
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats, Ints
from ..observation.totals import Totals, log_undecided, totals
from ..runtime.device import Cpu
from ..runtime.options import Settings

_PATHS = 20_000_000


class Forecast(NamedTuple):
    """Each has an entry for each user, with its slopes by the users' free parameters."""

    p_upper: Dual
    p_undecided: Dual
    mean_time_upper: Dual
    mean_time_lower: Dual


class _Outcomes(NamedTuple):
    """Before any window or lapse."""

    decided: Totals  # After the given time and within the limit.
    immediate: Dual  # (users, 2)
    log_late: Dual  # Past the deadline: (users,)


Provider = Callable[[Users, float], _Outcomes]


def _exact(observation: Observation, device: Cpu, users: Users, after: float) -> _Outcomes:
    clock, late = observation.clock, Dual(np.full(users.n, -np.inf))
    if observation.deadline:
        late = log_undecided(users, observation, device) + passage.log_inside(users, clock)
    return _Outcomes(
        totals(users, clock, device, after, observation.limit),
        passage.immediate(users, clock),
        late,
    )


def _simulated(law: Smoothed, users: Users, after: float) -> _Outcomes:
    bins, logs = law.bins, law.log_pools(users)
    ends = np.arange(bins.count + 2) * bins.width
    if bins.observation.clock.step:
        share, times = ends > after + 1e-9, ends
    else:
        share = np.clip((ends - after) / bins.width, 0, 1)
        times = ends - share * bins.width / 2
    weights = np.kron(np.eye(2), share * (ends < ends[-1])) * np.exp(law.within)
    chances = dual.exp(logs)
    mass = chances.linear(lambda x: (pooled(weights, law.pools) @ x).T)
    time = chances.linear(lambda x: (pooled(weights * np.tile(times, 2), law.pools) @ x).T)
    late = logs[2] if bins.observation.deadline else Dual(np.full(users.n, -np.inf))
    mass = dual.clip(mass, 1e-300)
    return _Outcomes(Totals(dual.log(mass), time / mass), chances[:2].linear(np.transpose), late)


def _observed(
    provider: Provider, users: Users, observation: Observation, after: float
) -> list[Dual]:
    """Logs of the chance of the upper choice, both mean times, the chance of no choice, and of the
    mass by which the chances were divided."""
    (log_mass, mean_time), immediate, late = provider(users, after)
    if after == 0 and not users.uses("ndt") and immediate.value.any():
        with_immediate = dual.log_add(log_mass, dual.log(immediate))
        log_mass, mean_time = with_immediate, mean_time * dual.exp(log_mass - with_immediate)
    span = observation.span or 0.0
    if users.uses("lapse") and after < span:
        whole = _observed(provider, users.only((*DECISION, *DELAYS)), observation, 0.0)[-1]
        lapse, step = users.natural("lapse")[:, None], observation.clock.step
        begin = np.floor(after / step + 1e-6) * step if step else after
        kept, lapsed = (
            dual.log(1 - lapse) - whole[:, None],
            dual.log(lapse * ((span - begin) / span / 2)),
        )
        mixed = dual.log_add(log_mass + kept, lapsed)
        share = dual.exp(lapsed - mixed)
        log_mass, late = mixed, late + kept[:, 0]
        mean_time = mean_time * (1 - share) + share * ((begin + span + step) / 2)
    total = dual.log_add(dual.log_sum(log_mass, 1), late)
    times = dual.log(mean_time)
    return [log_mass[:, 1] - total, times[:, 1], times[:, 0], dual.clip(late - total, -700), total]


def prediction_bins(users: Users, observation: Observation, seed: int, device: Cpu) -> Bins:
    """Bins that cover all but a few paths in a million, going by a small trial."""
    few = users.take(slice(None, None, users.n // 64 + 1))
    tick = observation.clock.step or 1.0
    job = make_paths(
        few.process().array(few.n),
        observation.clock,
        tick,
        observation.limit or np.inf,
        seed,
        4096 // few.n + 1,
    )
    times = device.samples(job)[1] * tick
    times = times[(times > 0) & (times < 1e20)]
    if not len(times):
        raise ModelError("No simulated path of this model makes a decision that could be seen.")
    return Bins.covering(observation, float(np.median(times)), 3 * float(times.max()))


def smoothed(
    users: Users, mass: Floats, observation: Observation, settings: Settings, device: Cpu
) -> Smoothed:
    """The simulated law at these users, with slopes where they have free parameters."""
    bins = prediction_bins(users, observation, settings.seed, device)
    chosen = representatives(users, mass, settings.representatives or USERS)
    radii = radii_for(
        chosen,
        32 * bins.width if not observation.clock.step else bins.count * bins.width / 12,
        0.2,
        {},
    )
    paths = settings.paths or _PATHS * (4 if radii else 1) // chosen.n
    return Smoothed.around(
        chosen, radii, bins, paths, settings.seed, device, 0.06 if radii else 0.02
    )


def forecast(
    users: Users,
    observation: Observation,
    device: Cpu,
    law: Smoothed | None = None,
    after: float = 0.0,
    tolerance: float | None = None,
) -> Forecast:
    """By the exact method, or from a simulated `law`; for users who have not acted by `after`.

    `tolerance` is the relative error allowed in one user's values.
    """
    if not 0 <= after < (observation.limit or np.inf):
        raise ModelError(f"after must be from 0 up to the window or deadline, not {after:g}.")
    provider = partial(_exact, observation, device) if law is None else partial(_simulated, law)

    def table(points: Users, _: Ints, __: Asked) -> Floats:
        parts = _observed(provider, points, observation, after)[:4]
        values = [
            dual.channels(x.linear(lambda v: np.broadcast_to(v, points.n)), points.free)
            for x in parts
        ]
        return np.stack(values, axis=1).reshape(-1, points.n, 1, 1)

    usual = 1e-4 if law else 5e-7 if observation.clock.step else 2e-6
    lattice = Lattice(device, tolerance or usual, checked=4)
    values = lattice.interpolate(table, users, Request(None, np.zeros(users.n, np.int64), 1))
    upper, time_upper, time_lower, late = (
        dual.exp(dual.from_channels(values[k::4], users.free)) for k in range(4)
    )
    return Forecast(
        upper, late if observation.deadline else Dual(np.zeros(users.n)), time_upper, time_lower
    )
