"""The chance and mean time of each choice between two times, by quadrature of the exact law."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...data_schema.rows import Floats
from ..model.family import Family
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.arithmetic import InfeasibleError
from ..numerics.autodiff import Dual
from ..numerics.quadrature import LISTED, gauss, panel_edges, sum_rule
from .nondecision import MAX_DELAYS, delay_steps, nondecision_time
from .outcomes import Chances

_Rule = tuple[Floats, Dual, Dual]
"""Decision times, with their weights in the mass and in the total time: (patterns, times)."""
_PANEL_NODES = 14
"""Gauss nodes in a panel, over which time doubles."""
_HORIZONS = (2**5, 2**13, 2**22)
"""Without a limit, these multiples of the usual time of a decision are tried in turn."""
_NEGLIGIBLE = 1e-7
"""A horizon will do if no more than this share of the mass lies in its last half."""


def _discrete(values: ParameterValues, step: float, after: float, until: float) -> _Rule:
    delays, chance = np.zeros((1, 1), np.int64), Dual(np.ones((1, 1)))
    if values.uses("ndt"):
        delays, chance = delay_steps(*nondecision_time(values), step)
        if np.ptp(delays) > 2 * MAX_DELAYS:
            raise InfeasibleError(f"ndt differs between rows by over {2 * MAX_DELAYS:,} steps")
    low, high = int(np.floor(after / step + 1e-6)), round(until / step)
    # Near each end, only some of the delays bring a decision within the span.
    ramps = [np.arange(edge - delays.max(), edge - delays.min() + 1) for edge in (low, high)]
    begin, end = max(ramps[0][0], 0), max(ramps[1][-1], 1)
    edges = np.unique(np.ceil(panel_edges(LISTED, begin, end, list(np.concatenate(ramps)))))
    rules = [(a, *sum_rule(int(b - a))) for a, b in pairwise(edges)]
    steps = np.concatenate([a + nodes for a, nodes, _ in rules])
    observed = steps + delays[:, :, None]
    inside = ((observed > low) & (observed <= high)) * np.concatenate([w for *_, w in rules])
    weights = chance[:, :, None] * inside
    return steps * step, weights.sum(0), (weights * (observed * step)).sum(0)


def _continuous(values: ParameterValues, onset: float, after: float, until: float) -> _Rule:
    """The patterns share their non-decision time, unless no time is cut off."""
    ndt, spread = (x[:, None] for x in nondecision_time(values))
    shortest, longest = ndt - spread / 2, ndt + spread / 2
    a, b = shortest.value.min(), longest.value.max()
    begin, end = max(after - b, 0.0), max(until - a, 1e-9)
    edges = panel_edges(onset, begin, end, [after - a, until - b])
    nodes, weights = gauss(_PANEL_NODES)
    widths = np.diff(edges)[:, None]
    times, sizes = edges[:-1, None] + widths * nodes, widths * weights
    if begin == 0:
        times[0], sizes[0] = widths[0] * nodes**2, 2 * widths[0] * nodes * weights
    t, size = times.ravel(), sizes.ravel()
    if values.uses("ndt_range"):
        low = ad.where(after - t > shortest.value, Dual(after - t), shortest)
        high = ad.where(until - t < longest.value, Dual(until - t), longest)
        weight = ad.clip((high - low) / spread, 0) * size
        return t, weight, weight * ((low + high) / 2 + t)
    weight = Dual(size[None])
    if ndt.slopes:  # A longer delay moves both ends, which adds no weight but does add a slope.
        t = np.concatenate([[begin or t[0] / 2], t, [end]])
        moved = np.concatenate([[1.0 if begin else 0.0], 0 * size, [-1.0]])
        weight = (ndt - ndt.value) * moved + np.pad(size, 1)
    return t, weight, weight * (ndt + t)


def _between(
    family: Family, values: ParameterValues, after: float, until: float, work: Workspace
) -> tuple[Chances, bool]:
    """The totals, and whether next to nothing lies in the last half of the span."""
    own = values.without("delay")
    if family.step:
        times, weight, time_weight = _discrete(values, family.step, after, until)
    else:
        onset = family.time_scales(replace(own, free=())).onset
        times, weight, time_weight = _continuous(values, onset, after, until)
    table = family.log_table(own, times, work)
    top = table.value.max(2, keepdims=True)
    masses = ad.exp(table - top)
    shares = masses * weight[:, None, :]
    mass = ad.clip(shares.sum(2), 1e-300)
    mean_time = (masses * time_weight[:, None, :]).sum(2) / mass
    late = shares.value[:, :, times > until / 2].sum(2) / mass.value
    return Chances(ad.log(mass) + top[:, :, 0], mean_time), bool(late.max() < _NEGLIGIBLE)


def totals(
    family: Family, values: ParameterValues, after: float, until: float | None, work: Workspace
) -> Chances:
    """For responses later than `after` and no later than `until`, non-decision time included."""
    ndt, spread = (x.value for x in nondecision_time(values))
    if not family.step and (after or until) and max(len(ndt), len(spread)) > 1:
        # The panels end where the span does, so each non-decision time needs panels of its own.
        group = np.unique(ndt + 1j * spread, return_inverse=True)[1]
        if group.max():
            masks = [group == g for g in range(group.max() + 1)]
            parts = [totals(family, values.take(mask), after, until, work)[:2] for mask in masks]
            joined = (list(zip(masks, x, strict=True)) for x in zip(*parts, strict=True))
            return Chances(*(ad.scatter(values.n, x) for x in joined))
    if until is not None:
        return _between(family, values, after, until, work)[0]
    crossing = family.time_scales(replace(values, free=())).crossing
    usual = 2 ** np.ceil(np.log2(max(crossing, 2 * family.step, after, (ndt + spread).max())))
    for multiple in _HORIZONS:
        result, whole = _between(family, values, after, usual * multiple * (1 + 1e-9), work)
        if whole:
            return result
    raise InfeasibleError("some rows would take for ever to decide; give a window or a deadline")
