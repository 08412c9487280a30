"""The exact law of choice and decision time for a few processes, spreads integrated out."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ....data_schema.rows import Floats
from ....kernels.process import SOLVED, Clock, Process
from ...numerics import autodiff as ad
from ...numerics.autodiff import Dual
from ...numerics.quadrature import gauss
from ...runtime.device import Device
from .process import each_column, process_table
from .solver import TableRequest, solve_chains

_BATCH = 250_000
"""Entries of a table that are solved at once."""
_START_NODES = (4.0, 1.9, 0.8)
"""Gauss nodes over `start_range`: a base, and so many for the root of the density's fall in logs
and for each of its bumps. `benchmarks/constants.py` derives them."""
_MAX_START_NODES = 128
_LEAST_ROOM = 0.15
"""A start that is nearer to a barrier than this share of the bound is resolved no more finely."""
_DRIFT_REACH, _DRIFT_NODES, _MAX_DRIFT_NODES = 6.5, 6, 100
"""The trapezoid rule over a Gaussian drift covers so many standard deviations on each side, with
so many nodes for each unit of the integrand's sharpness, up to a limit."""


def has_closed_form(process: Process[Dual], clock: Clock) -> bool:
    """Whether the density from one start and with any spread of the drift is a known series."""
    general = (process.gamma, process.collapse, process.start_sd)
    return not clock.step and all(column.is_zero for column in general)


def closed_form(process: Process[Dual], side: Floats, time: Dual, device: Device) -> Dual:
    """The log density, for arguments that broadcast. `side` is +1 or -1."""
    arguments = (time, process.drift, process.bound, process.start, process.drift_sd)
    channels = 1 + len(arguments) if any(x.slopes for x in arguments) else 1
    out = device.densities([side, *(x.value for x in arguments)], channels)
    return ad.compose(out[0], out[1:], arguments[: channels - 1])


def _start_nodes(process: Process[Dual], clock: Clock) -> tuple[Dual, Dual]:
    """Starts across `start_range`, and their log weights: (processes, nodes).

    The density, as a function of the start, falls steeply away from a barrier at early times, and
    has bumps as wide as the noise of a step. Both set how many nodes are needed.
    """
    bound, half = process.bound.value, process.start_range / 2
    reach, blur = 2 * half.value * bound, (process.start_sd.value * bound) ** 2
    room = np.maximum(1 - abs(process.start.value) - half.value, _LEAST_ROOM) * bound
    earliest = clock.step or room**2 / 50  # Before this time, the density is under e^-25.
    fall = reach * (7 / np.sqrt(blur + earliest) + abs(process.drift.value))
    bumps = reach / np.sqrt(blur + (clock.step or room**2))
    base, per_fall, per_bump = _START_NODES
    needed = np.max(base + per_fall * np.sqrt(fall) + per_bump * bumps)
    nodes, weights = gauss(int(min(needed, _MAX_START_NODES)))
    low, high = process.start - half, process.start + half
    if not clock.step:  # A point start beyond a barrier adds nothing to the density.
        point = process.start_sd.value == 0
        low, high = (ad.where(point, ad.clip(x, -1, 1), x) for x in (low, high))
    share = (high - low) / process.start_range
    return low[:, None] + (high - low)[:, None] * nodes, ad.log(share)[:, None] + np.log(weights)


def _drift_nodes(process: Process[Dual], latest: float) -> tuple[Dual, Floats]:
    """Drifts across the Gaussian spread, and their log weights.

    The later a decision, the more it says about the drift, and the sharper is the integrand.
    """
    horizon = min(latest, 8 * process.bound.value.max() ** 2)  # Later ones hardly occur.
    sharpness = np.sqrt(1 + process.drift_sd.value.max() ** 2 * horizon)
    each_side = int(min(_DRIFT_NODES * sharpness + 2, _MAX_DRIFT_NODES))
    z = np.linspace(-_DRIFT_REACH, _DRIFT_REACH, 2 * each_side + 1)
    weights = np.exp(-(z**2) / 2)
    return process.drift[:, None] + process.drift_sd[:, None] * z, np.log(weights / weights.sum())


def _solve(process: Process[Dual], n: int, request: TableRequest) -> tuple[Floats, Sequence[Dual]]:
    """The table and its partial derivatives, (1 + arguments, n, 2, times), and those arguments."""
    times, clock, work, _ = request
    if has_closed_form(process, clock):
        arguments = (process.drift, process.bound, process.start, process.drift_sd)
        values = [np.array([[-1.0], [1.0]]), times, *(x.value[:, None, None] for x in arguments)]
        table = np.delete(work.device.densities(values, 2 + len(arguments)), 1, axis=0)  # Time's.
        return np.broadcast_to(table, (len(table), n, 2, len(times))), arguments
    table = solve_chains(process_table(process, n), request, moving=not process.collapse.is_zero)
    return np.moveaxis(table, -1, 0)[: 1 + SOLVED], process[:SOLVED]


def _average(table: Floats, arguments: Sequence[Dual], weight: Dual) -> Dual:
    """Average each process's run of table rows, whose log weights have shape (processes, run)."""
    n, run = weight.value.shape
    logs = table[0].reshape(n, run, -1) + weight.value[:, :, None]
    top = np.maximum(logs.max(1), -1e300)
    shares = np.exp(logs - top[:, None])
    total = shares.sum(1)
    out = Dual(np.log(total) + top)
    partials = zip([1.0, *table[1:]], [weight.linear(np.ravel), *arguments], strict=True)
    for derivative, argument in partials:
        if names := list(argument.slopes):
            slopes = np.broadcast_to(ad.channels(argument, names)[1:], (len(names), n * run))
            weighted = (shares.reshape(table[0].shape) * derivative).reshape(n, run, -1)
            sums = slopes.reshape(-1, n, run).swapaxes(0, 1) @ weighted
            sums /= np.maximum(total, 1e-300)[:, None]
            out = out + Dual(0.0, dict(zip(names, sums.swapaxes(0, 1), strict=True)))
    return out.linear(lambda x: x.reshape(n, 2, -1))


def log_masses(process: Process[Dual], n: int, request: TableRequest) -> Dual:
    """Log mass of each (choice, decision time), of shape (n, 2, times)."""
    times, clock = request.times, request.clock
    process_table(process, n)  # This refuses a process that cannot be computed.
    start, drift = process.start[:, None], process.drift[:, None]
    weight = Dual(np.zeros((1, 1, 1)))
    if not process.start_range.is_zero:
        start, start_weights = _start_nodes(process, clock)
        weight = weight + start_weights[:, None, :]
    if not (process.drift_sd.is_zero or has_closed_form(process, clock)):
        drift, drift_weights = _drift_nodes(process, times[-1])
        weight = weight + drift_weights[:, None]
    shape = (n, drift.value.shape[1], start.value.shape[1])
    nodes = shape[1] * shape[2]
    if n > 1 and n * nodes * len(times) > _BATCH:
        parts = []
        for half in np.array_split(np.arange(n), 2):
            own = each_column(process, partial(Dual.take, index=half))
            parts.append((half, log_masses(own, len(half), request.take(half))))
        return ad.scatter(n, parts)
    if nodes == 1:
        table, arguments = _solve(process, n, request)
        return ad.compose(table[0], table[1:], [x[:, None, None] for x in arguments])
    grid = each_column(process, lambda x: x[:, None, None])
    grid = grid._replace(drift=drift[:, :, None], start=start[:, None, :])
    flat = each_column(grid, lambda x: x.broadcast(*shape).linear(np.ravel))
    table, arguments = _solve(flat, n * nodes, request.take(np.arange(n).repeat(nodes)))
    return _average(table, arguments, weight.broadcast(*shape).linear(lambda x: x.reshape(n, -1)))


def starts_anywhere(process: Process[Dual], clock: Clock) -> bool:
    """Whether a start can lie beyond a barrier, and is then a decision at time 0."""
    return not (clock.step or (process.start_sd.is_zero and process.start_range.is_zero))


def beyond(process: Process[Dual]) -> Dual:
    """The chance of starting beyond the lower and the upper barrier: (processes, 2)."""

    def ramp(u: Dual) -> Dual:
        """The integral of the normal distribution function."""
        below = np.exp(ad.log_normal_cdf(Dual(u.value)).value)
        return u.chain(u.value * below + np.exp(-(u.value**2) / 2) / np.sqrt(2 * np.pi), below)

    x = process.start[:, None] * np.array([-1.0, 1.0]) - 1
    sd, width = ad.clip(process.start_sd[:, None], 1e-12), process.start_range[:, None]
    narrow = width.value < 1e-5 * sd.value  # The difference below would be all rounding.
    width = ad.where(narrow, sd, width)
    spread = (ramp((x + width / 2) / sd) - ramp((x - width / 2) / sd)) * sd / width
    return ad.where(narrow, ad.exp(ad.log_normal_cdf(x / sd)), spread)


def log_inside(process: Process[Dual]) -> Dual:
    """The log chance of starting between the barriers."""
    if not process.start_range.is_zero:
        return ad.log(ad.clip(1 - beyond(process).sum(1), 1e-12))
    out, sd = process.start * np.sign(process.start.value), ad.clip(process.start_sd, 1e-12)
    near, far = ad.log_normal_cdf((1 - out) / sd), ad.log_normal_cdf((-1 - out) / sd)
    return near + ad.log(1 - ad.exp(far - near))
