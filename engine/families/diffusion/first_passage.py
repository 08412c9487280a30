"""The exact law of choice and decision time for a few users."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from ....kernels.process import Clock
from ...model.parameters import InfeasibleError, Process, Users
from ...numerics import autodiff as dual
from ...numerics.autodiff import Dual, Floats
from ...runtime.device import Cpu
from . import solver

_BATCH = 250_000  # Entries of a table that are solved at once.


@cache
def gauss(n: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = leggauss(n)
    return (nodes + 1) / 2, weights / 2


def is_plain(users: Users, clock: Clock) -> bool:
    """Whether the density has a closed form."""
    general = users.uses("gamma1") or users.uses("collapse") or users.predictors["exposure"].any()
    return not (clock.step or general)


def plain_density(process: Process, side: Floats, time: Dual, device: Cpu) -> Dual:
    """The closed form, for arguments that broadcast. `side` is +1 or -1."""
    arguments = (time, process.drift, process.bound, process.start, process.drift_sd)
    values = [side, *(x.value for x in arguments)]
    out = device.densities(values, 6 if any(x.slopes for x in arguments) else 1)
    return dual.compose(out[0], out[1:], arguments[: len(out) - 1])


def _start_nodes(process: Process, clock: Clock) -> tuple[Dual, Dual]:
    """Starts across `start_range`, and their log weights: (users, nodes)."""
    bound, spread = process.bound.value, process.start_sd.value * process.bound.value
    reach = process.start_range.value * bound
    room = np.maximum(1 - abs(process.start.value) - process.start_range.value / 2, 0.15) * bound
    # Across the range, a density that matters falls by at most e^-fall, and has this many bumps.
    fall = reach * (
        7 / np.sqrt(spread**2 + (clock.step or room**2 / 50)) + abs(process.drift.value)
    )
    bumps = reach / np.sqrt(spread**2 + (clock.step or room**2))
    nodes, weights = gauss(int(min(np.max(4 + 1.9 * np.sqrt(fall) + 0.8 * bumps), 128)))
    low, high = process.start - process.start_range / 2, process.start + process.start_range / 2
    if not clock.step:  # A point start beyond a barrier adds nothing to the density.
        point = process.start_sd.value == 0
        low, high = (dual.where(point, dual.clip(x, -1, 1), x) for x in (low, high))
    share = (high - low) / process.start_range
    return low[:, None] + (high - low)[:, None] * nodes, dual.log(share)[:, None] + np.log(weights)


def _drift_nodes(process: Process, latest: float) -> tuple[Dual, Floats]:
    """Drifts across the Gaussian spread, by the trapezoid rule, and their log weights."""
    horizon = min(latest, 8 * process.bound.value.max() ** 2)
    sharpness = np.sqrt(1 + process.drift_sd.value.max() ** 2 * horizon)
    z = np.linspace(-6.5, 6.5, 2 * int(min(6 * sharpness + 2, 100)) + 1)
    weights = np.exp(-(z**2) / 2)
    return process.drift[:, None] + process.drift_sd[:, None] * z, np.log(weights / weights.sum())


def _solve(
    process: Process, n: int, times: Floats, clock: Clock, device: Cpu, latest: Floats | None
) -> tuple[Floats, Sequence[Dual]]:
    """The table and its partial derivatives, (1 + arguments, n, 2, times), and those arguments."""
    moving = bool(process.collapse.slopes or process.collapse.value.any())
    try:
        table = solver.log_masses(process.array(n), times, clock, moving, device.map, latest)
    except solver.TooFineError:
        raise InfeasibleError(
            "the barriers are more than 450 standard deviations of a step from the middle; "
            "use a longer step or the continuous clock, and a collapse that is not negative"
        ) from None
    return np.moveaxis(table, -1, 0)[:7], process[:6]


def _solve_plain(
    process: Process, n: int, times: Floats, device: Cpu
) -> tuple[Floats, Sequence[Dual]]:
    """As `_solve`, by the closed form."""
    arguments = (process.drift, process.bound, process.start, process.drift_sd)
    values = [np.array([[-1.0], [1.0]]), times, *(x.value[:, None, None] for x in arguments)]
    table = np.delete(device.densities(values, 6), 1, axis=0)
    return np.broadcast_to(table, (5, n, 2, len(times))), arguments


def _mix(table: Floats, arguments: Sequence[Dual], weight: Dual) -> Dual:
    """Average each user's run of table rows, whose log weights have shape (users, run)."""
    n, run = weight.value.shape
    logs = table[0].reshape(n, run, -1) + weight.value[:, :, None]
    top = np.maximum(logs.max(1), -1e300)
    shares = np.exp(logs - top[:, None])
    total = shares.sum(1)
    out = Dual(np.log(total) + top)
    for partial, argument in zip(
        [1.0, *table[1:]], [weight.linear(np.ravel), *arguments], strict=True
    ):
        if names := list(argument.slopes):
            slopes = np.broadcast_to(dual.channels(argument, names)[1:], (len(names), n * run))
            felt = (shares.reshape(table[0].shape) * partial).reshape(n, run, -1)
            sums = (
                slopes.reshape(-1, n, run).swapaxes(0, 1)
                @ felt
                / np.maximum(total, 1e-300)[:, None]
            )
            out = out + Dual(0.0, dict(zip(names, sums.swapaxes(0, 1), strict=True)))
    return out.linear(lambda x: x.reshape(n, 2, -1))


def log_masses(
    users: Users, times: Floats, clock: Clock, device: Cpu, latest: Floats | None
) -> Dual:
    """Log mass of each (choice, decision time), of shape (users, 2, times). `times` ascend.

    Each user needs times only up to its `latest`; None says that the users form a lattice.
    """
    process, plain = users.process(), is_plain(users, clock)
    start, drift = process.start[:, None], process.drift[:, None]
    weight = Dual(np.zeros((1, 1, 1)))
    if users.uses("start_range"):
        start, start_weights = _start_nodes(process, clock)
        weight = weight + start_weights[:, None, :]
    if users.uses("mu1_sd") and not plain:
        drift, drift_weights = _drift_nodes(process, times[-1])
        weight = weight + drift_weights[:, None]
    shape = (users.n, drift.value.shape[1], start.value.shape[1])
    mixed = shape[1] * shape[2]
    if users.n > 1 and users.n * mixed * len(times) > _BATCH:
        parts = []
        for half in (slice(0, users.n // 2), slice(users.n // 2, None)):
            own = None if latest is None else latest[half]
            parts.append((half, log_masses(users.take(half), times, clock, device, own)))
        return dual.scatter(users.n, parts)
    if mixed > 1:
        grid = Process(*(x[:, None, None] for x in process))
        grid = grid._replace(drift=drift[:, :, None], start=start[:, None, :])
        process = Process(*(x.linear(lambda v: np.broadcast_to(v, shape).ravel()) for x in grid))
    if plain:
        table, arguments = _solve_plain(process, users.n * mixed, times, device)
    else:
        latest = None if latest is None else latest.repeat(mixed)
        table, arguments = _solve(process, users.n * mixed, times, clock, device, latest)
    if mixed == 1:
        return dual.compose(table[0], table[1:], [x[:, None, None] for x in arguments])
    return _mix(
        table, arguments, weight.linear(lambda v: np.broadcast_to(v, shape).reshape(users.n, -1))
    )


def _beyond(x: Dual, sd: Dual, width: Dual) -> Dual:
    """P(x + N(0, sd^2) + a centred uniform of this width > 0)."""

    def tail(u: Dual) -> Dual:
        return dual.exp(_log_normal_cdf(u))

    def ramp(u: Dual) -> Dual:
        below = tail(Dual(u.value)).value
        return u.chain(u.value * below + np.exp(-(u.value**2) / 2) / np.sqrt(2 * np.pi), below)

    sd = dual.clip(sd, 1e-12)
    narrow = width.value < 1e-5 * sd.value
    width = dual.where(narrow, sd, width)
    spread = (ramp((x + width / 2) / sd) - ramp((x - width / 2) / sd)) * sd / width
    return dual.where(narrow, tail(x / sd), spread)


def _log_normal_cdf(u: Dual) -> Dual:
    from scipy.special import log_ndtr

    value = log_ndtr(u.value)
    return u.chain(value, np.exp(np.minimum(-(u.value**2) / 2 - value, 30)) / np.sqrt(2 * np.pi))


def immediate(users: Users, clock: Clock) -> Dual:
    """The chance of starting beyond the lower and the upper barrier: (users, 2)."""
    if clock.step or not (users.uses("start_range") or users.predictors["exposure"].any()):
        return Dual(np.zeros((1, 2)))
    process = users.process()
    x = process.start[:, None] * np.array([-1.0, 1.0]) - 1
    return _beyond(x, process.start_sd[:, None], process.start_range[:, None])


def log_inside(users: Users, clock: Clock) -> Dual:
    """The log chance of starting between the barriers, on which the likelihood is conditional."""
    if clock.step or users.uses("start_range") or not users.predictors["exposure"].any():
        return dual.log(dual.clip(1 - immediate(users, clock).sum(1), 1e-12))
    process = users.process()
    out, sd = process.start * np.sign(process.start.value), dual.clip(process.start_sd, 1e-12)
    near, far = _log_normal_cdf((1 - out) / sd), _log_normal_cdf((-1 - out) / sd)
    return near + dual.log(1 - dual.exp(far - near))
