"""The chance and mean time of each choice between two times, by quadrature of the exact law."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...kernels.process import Clock
from ..families.diffusion import first_passage as passage
from ..model.parameters import DECISION, InfeasibleError, Process, Users
from ..model.predictors import Observation
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats
from ..runtime.device import Cpu
from .nondecision import delay_steps

_PANEL_NODES = 14
_SUM_NODES = 20
_LISTED = 128  # A panel of up to this many steps is summed step by step.


class Totals(NamedTuple):
    """Each has shape (users, 2). Immediate decisions are not counted."""

    log_mass: Dual
    mean_time: Dual


@cache
def _sum_rule(n: int) -> tuple[Floats, Floats]:
    """Whole nodes among 1 to n, and weights that sum any smooth function over them all."""
    if n <= _LISTED:
        return np.arange(1.0, n + 1), np.ones(n)
    # Gauss nodes of the polynomials that are orthogonal on 1 to n, rounded.
    k = np.arange(1.0, _SUM_NODES)
    steps = k * np.sqrt((float(n) ** 2 - k**2) / (4 * (4 * k**2 - 1)))
    nodes = np.rint(np.linalg.eigvalsh(np.diag(steps, -1)) + (n + 1) / 2)
    x, basis = nodes - (n + 1) / 2, [np.zeros(_SUM_NODES), np.ones(_SUM_NODES)]
    for before, after in pairwise([0.0, *steps]):
        basis.append((x * basis[-1] - before * basis[-2]) / after)
    return nodes, np.linalg.solve(basis[1:], n * np.eye(_SUM_NODES)[0])


def _edges(first: float, begin: float, end: float, breaks: list[float]) -> Floats:
    """Panels that double in length from `first`, and again from `begin`, cut at the breaks."""
    doubling = 2.0 ** np.arange(80)
    edges = np.concatenate(
        [first * doubling, begin + begin / 32 * doubling[:5], breaks, [begin, end]]
    )
    return np.unique(edges[(edges >= begin) & (edges <= end)])


def _discrete(users: Users, step: float, after: float, until: float) -> tuple[Floats, Dual, Dual]:
    """Decision times, with their weights in the mass and in the total time: (users, times)."""
    delays, chance = np.zeros((1, 1), np.int64), Dual(np.ones((1, 1)))
    if users.uses("ndt"):
        delays, chance = delay_steps(*users.delay(), step)
    low, high = int(np.floor(after / step + 1e-6)), round(until / step)
    ramps = [np.arange(edge - delays.max(), edge - delays.min() + 1) for edge in (low, high)]
    begin, end = max(ramps[0][0], 0), max(ramps[1][-1], 1)
    edges = np.unique(np.ceil(_edges(_LISTED, begin, end, list(np.concatenate(ramps)))))
    rules = [(a, *_sum_rule(int(b - a))) for a, b in pairwise(edges)]
    steps = np.concatenate([a + nodes for a, nodes, _ in rules])
    observed = steps + delays[:, :, None]
    inside = ((observed > low) & (observed <= high)) * np.concatenate([w for *_, w in rules])
    weights = chance[:, :, None] * inside
    return steps * step, weights.sum(0), (weights * (observed * step)).sum(0)


def _onset(process: Process) -> float:
    """A time before which the density is smooth in its square root."""
    room = np.maximum(1 - abs(process.start.value) - process.start_range.value / 2, 0.02)
    scale = np.maximum(room**2 / 40, process.start_sd.value**2 / 8) * process.bound.value**2
    speed = abs(process.drift.value) + abs(process.leak.value) * process.bound.value
    speed = speed + 3 * process.drift_sd.value
    return float(2 ** np.floor(np.log2(np.minimum(scale, 1 / speed**2).min())))


def _continuous(users: Users, after: float, until: float) -> tuple[Floats, Dual, Dual]:
    """As `_discrete`. The users share their non-decision time, unless no time is cut off."""
    ndt, spread = (x[:, None] for x in users.delay())
    shortest, longest = ndt - spread / 2, ndt + spread / 2
    a, b = shortest.value.min(), longest.value.max()
    begin, end = max(after - b, 0.0), max(until - a, 1e-9)
    edges = _edges(_onset(users.process()), begin, end, [after - a, until - b])
    nodes, weights = passage.gauss(_PANEL_NODES)
    widths = np.diff(edges)[:, None]
    times, sizes = edges[:-1, None] + widths * nodes, widths * weights
    if begin == 0:
        times[0], sizes[0] = widths[0] * nodes**2, 2 * widths[0] * nodes * weights
    t, size = times.ravel(), sizes.ravel()
    if users.uses("ndt_range"):
        low = dual.where(after - t > shortest.value, Dual(after - t), shortest)
        high = dual.where(until - t < longest.value, Dual(until - t), longest)
        weight = dual.clip((high - low) / spread, 0) * size
        return t, weight, weight * ((low + high) / 2 + t)
    weight = Dual(size[None])
    if ndt.slopes:  # A longer delay moves both ends, which adds no weight but does add a slope.
        t = np.concatenate([[begin or t[0] / 2], t, [end]])
        moved = np.concatenate([[begin > 0], 0 * size, [-1.0]])
        weight = (ndt - ndt.value) * moved + np.pad(size, 1)
    return t, weight, weight * (ndt + t)


def _between(
    users: Users, clock: Clock, device: Cpu, after: float, until: float
) -> tuple[Totals, bool]:
    """The totals, and whether next to nothing lies in the last half of the span."""
    rule = (
        _discrete(users, clock.step, after, until)
        if clock.step
        else _continuous(users, after, until)
    )
    times, weight, time_weight = rule
    table = passage.log_masses(users.only(DECISION), times, clock, device, None)
    top = table.value.max(2, keepdims=True)
    masses = dual.exp(table - top)
    shares = masses * weight[:, None, :]
    mass = dual.clip(shares.sum(2), 1e-300)
    mean_time = (masses * time_weight[:, None, :]).sum(2) / mass
    late = shares.value[:, :, times > until / 2].sum(2) / mass.value
    return Totals(dual.log(mass) + top[:, :, 0], mean_time), bool(late.max() < 1e-7)


def totals(users: Users, clock: Clock, device: Cpu, after: float, until: float | None) -> Totals:
    """For responses later than `after` and no later than `until`, non-decision time included."""
    ndt, spread = (x.value for x in users.delay())
    if not clock.step and (after or until) and max(len(ndt), len(spread)) > 1:
        group = np.unique(ndt + 1j * spread, return_inverse=True)[1]
        if group.max():
            masks = [group == g for g in range(group.max() + 1)]
            parts = [totals(users.take(mask), clock, device, after, until) for mask in masks]
            return Totals(
                *(
                    dual.scatter(users.n, list(zip(masks, x, strict=True)))
                    for x in zip(*parts, strict=True)
                )
            )
    if until is not None:
        return _between(users, clock, device, after, until)[0]
    crossing = max(
        users.process().bound.value.max() ** 2, 2 * clock.step, after, (ndt + spread).max()
    )
    horizon = 2 ** np.ceil(np.log2(32 * crossing)) * (1 + 1e-9)
    for reach in (1, 2**8, 2**17):
        result, whole = _between(users, clock, device, after, horizon * reach)
        if whole:
            return result
    raise InfeasibleError("some users would take for ever to decide; give a window or a deadline")


def _log_between(
    users: Users, clock: Clock, device: Cpu, after: float, until: float | None
) -> Dual:
    masses = totals(users, clock, device, after, until).log_mass
    return dual.log_sum(masses, 1) - passage.log_inside(users, clock)


def log_within(users: Users, observation: Observation, device: Cpu) -> Dual:
    """The log chance of a decision by the window or deadline, from between the barriers."""
    return _log_between(users, observation.clock, device, 0.0, observation.limit)


def log_undecided(users: Users, observation: Observation, device: Cpu) -> Dual:
    """The log of the remaining chance.

    A large one is 1 less the chance of deciding. A small one would lose its digits that way, so
    it is summed over later times, and the two are blended smoothly.
    """
    rest = dual.clip(1 - dual.exp(log_within(users, observation, device)), 1e-12)
    if rest.value.min() > 0.6 or (users.predictors["collapse"] < 0).any():
        return dual.log(rest)
    try:
        summed = _log_between(users, observation.clock, device, observation.limit or 0.0, None)
    except InfeasibleError:
        return dual.log(rest)
    return dual.log(rest) + (summed - dual.log(rest)) * np.exp(-((rest.value / 0.1) ** 2))
