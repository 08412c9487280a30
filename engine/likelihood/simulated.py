"""The simulated method: from representative users' histograms to each row's log-likelihood.

Raw frequencies are too rough to optimise, and their logs are biased where cells are sparse. So
users are simulated at parameters scattered around the current ones, sparse cells are pooled, and
the counts are smoothed by a polynomial. That local model is an ordinary, smooth likelihood.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...data_schema.rows import UNDECIDED
from ...kernels.process import COLUMNS
from ..data.block import DEGREES, Block
from ..model.interpolation import Asked, Lattice, Request
from ..model.parameters import DECISION, DELAYS, Users
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats, Ints
from ..observation.mixture import Scored, with_lapses
from ..runtime import progress
from ..runtime.device import Cpu
from .histograms import Bins, pooled
from .regression import Polynomial, log_shares

USERS = 400
"""Representative users, by default."""
_LOGGED = ("bound", "ndt")
_SQUARED = ("start_sd", "start_range", "drift_sd", "ndt_range")
_CHUNK_CELLS = 4_000_000


def coordinates(users: Users) -> dict[str, Dual]:
    """The process, in terms in which log probabilities are close to polynomials."""
    columns = users.process()._asdict()
    logs = {name: dual.log(columns[name]) for name in _LOGGED}
    return columns | logs | {name: columns[name] * columns[name] for name in _SQUARED}


def _processes(points: dict[str, Floats], n: int) -> Floats:
    """The inverse of `coordinates`, as the kernels' array."""
    columns = points | {name: np.exp(points[name]) for name in _LOGGED}
    columns |= {name: np.sqrt(abs(points[name])) for name in _SQUARED}
    columns["ndt_range"] = np.minimum(columns["ndt_range"], 2 * columns["ndt"])
    return np.stack([np.broadcast_to(columns[name], n) for name in COLUMNS], axis=1)


def representatives(users: Users, mass: Floats, n: int) -> Users:
    """Three in four are drawn from the users by mass. The rest cover the whole range of each
    predictor, corners included, since the lattice reaches there."""
    random, total = np.random.default_rng(0), np.cumsum(mass)
    chosen = users.take(np.searchsorted(total, (random.permutation(n) + 0.5) / n * total[-1]))
    covering = {}
    for name, x in users.predictors.items():
        if len(x) > 1 and len(np.unique(x[:: len(x) // 256 + 1])) > 8:
            places = np.cos(np.pi * random.permutation(np.linspace(0, 1, n // 4)))
            edge = (x.max() + x.min()) / 2 + (x.max() - x.min()) / 2 * places
            covering[name] = np.concatenate([edge, chosen.predictors[name][n // 4 :]])
    return chosen.changed(covering)


def radii_for(
    users: Users, typical: float, size: float, sensitivities: dict[str, float]
) -> dict[str, float]:
    """How far to move each estimated column of the process, for a like effect on histograms."""
    bound, root = float(np.median(users.process().bound.value)), np.sqrt(typical)
    usual = {"drift": 1 / root, "leak": 2 / (bound * root), "collapse": 1 / typical}
    usual |= {"bound": 0.6, "start": 0.4, "ndt": 0.4, "start_range": 0.8}
    usual["start_sd"] = 0.003 + 0.7 * float(np.median(users.process().start_sd.value)) ** 2
    usual |= {"drift_sd": 2 / typical, "ndt_range": float(users.natural("ndt").value.mean()) ** 2}
    radii = {}
    for name, x in coordinates(users).items():
        if x.slopes:
            guess = usual[name]
            # The edge at which responses begin is far from a polynomial in the delay.
            radii[name] = (
                (0.65 if name in DELAYS else 1)
                * size
                * float(np.clip(1 / sensitivities.get(name, 2 / guess), guess / 30, 2.5 * guess))
            )
    return radii


@dataclass(frozen=True)
class Smoothed:
    bins: Bins
    pools: Ints
    within: Floats
    """Each cell's log share of its pool."""
    axes: list[str]
    polynomial: Polynomial
    beta: Floats
    information: Floats
    coarse: bool
    """Whether the likelihood is that of the pools, as in a search, or of the cells."""

    @classmethod
    def around(
        cls,
        users: Users,
        radii: dict[str, float],
        bins: Bins,
        paths: int,
        seed: int,
        device: Cpu,
        breadth: float,
    ) -> Smoothed:
        """Simulate the users, each moved by up to `radii`, and smooth pools of this `breadth`."""
        random = np.random.default_rng([seed, 1])
        points = {name: x.value for name, x in coordinates(users).items()}
        spreads = {name: float(np.std(x)) for name, x in points.items() if x.min() < x.max()}
        for name, radius in radii.items():
            half = np.cos(np.pi * random.permutation(np.linspace(0, 1, (users.n + 1) // 2)))
            centre = np.maximum(points[name], radius) if name in _SQUARED else points[name]
            points[name] = centre + radius * np.concatenate([half, -half])[: users.n]
        axes = [name for name in COLUMNS if name in spreads or name in radii]
        x = np.array([points[name] for name in axes]).reshape(len(axes), users.n)
        wide = np.array([spreads.get(name, 0) > radii.get(name, 0) / 2 for name in axes])
        polynomial, processes = Polynomial.over(x, wide), _processes(points, users.n)

        size = max(_CHUNK_CELLS // bins.cells, 1)
        totals, parts = np.zeros(bins.cells), []
        for low in range(0, users.n, size):
            with progress.part(min(size, users.n - low) / users.n):
                counts = bins.simulate(processes[low : low + size], paths, seed, device, low)
            totals += counts.sum(0)
            if not low:
                least = 6 * (len(polynomial.orders) + 4) * len(counts) / users.n
                pools = bins.pools(totals, least, breadth)
            parts.append(pooled(counts, pools))
        within = np.log(totals + 0.5) - np.log(pooled(totals + 0.5, pools))[pools]
        within[bins.later] = 0.0
        beta, information = polynomial.regress(x, np.vstack(parts))
        return cls(bins, pools, within, axes, polynomial, beta, information, bool(radii))

    def log_pools(self, users: Users) -> Dual:
        """Each pool's log probability: (pools, users)."""
        points = coordinates(users)
        return log_shares(self.polynomial, self.beta, [points[name] for name in self.axes], users.n)

    def shaken(self, random: np.random.Generator) -> Smoothed:
        """The model as other random numbers might have given it."""
        upper = np.linalg.cholesky(self.information).swapaxes(1, 2)
        noise = np.linalg.solve(upper, random.standard_normal((*self.beta.shape, 1)))[:, :, 0]
        return replace(self, beta=self.beta + noise * (self.information[:, 0, :1] > 1))

    def sensitivities(self, users: Users) -> dict[str, float]:
        """For each axis, the spread of one row's score by it."""
        points = coordinates(users)
        marked = [Dual(points[name].value, {name: 1.0}) for name in self.axes]
        logs = log_shares(self.polynomial, self.beta, marked, users.n)
        return {
            k: float(np.sqrt((np.exp(logs.value) * x**2).sum(0).mean()))
            for k, x in logs.slopes.items()
        }

    def score(self, block: Block, users: Users, device: Cpu) -> Scored:
        observation = self.bins.observation
        if block.memory.get("pools") is not self.pools:
            cell = self.bins.cell(block.side, block.time)
            block.memory.update(pools=self.pools, simulated=(cell, self.pools[cell]))
        cell, pool = block.memory["simulated"]
        deciders = users.only((*DECISION, *DELAYS))

        def table(points: Users, used: Ints, _: Asked) -> Floats:
            logs = self.log_pools(points)
            begun = dual.log_sum(logs[2:], 0)
            seen = dual.log_sum(logs[3:], 0) if observation.window else begun
            values = dual.channels(logs[used] - seen, points.free)
            if observation.window:
                values = np.concatenate(
                    [values, np.broadcast_to((seen - begun).value, values[:1].shape)]
                )
            return values.swapaxes(1, 2)[:, :, None]

        lattice = Lattice(
            device, 3e-5, degrees=block.memory.setdefault(DEGREES, {}).setdefault("simulated", {})
        )
        values = lattice.interpolate(table, deciders, Request(block.user, pool, len(self.beta)))
        log = dual.from_channels(values, deciders.free)
        widths = _lapse_widths(self.bins)
        if self.coarse:
            log = with_lapses(log, users, block, pooled(widths, self.pools)[pool], observation)
        else:
            log = with_lapses(log + self.within[cell], users, block, widths[cell], observation)
            log = log + per_second(self.bins, block)
        return Scored(log, np.exp(values[-1]) if observation.window else None)


def _lapse_widths(bins: Bins) -> Floats:
    """The seconds of the lapses' span that fall in each cell."""
    span = bins.observation.span or 0.0
    inner = np.diff(np.minimum(np.arange(bins.count + 1) * bins.width, span))
    return np.concatenate([[0], inner, [2 * (span - inner.sum())], [0], inner, [0]])


def per_second(bins: Bins, block: Block) -> Floats:
    """What turns the log probability of a row's cell into its log-likelihood."""
    decided, step = block.side != UNDECIDED, bins.observation.clock.step
    out = np.where(decided & (not step), -np.log(bins.width), 0.0)
    beyond = block.time / bins.width - bins.count
    if (
        late := decided & (beyond > 1e-6)
    ).any():  # Past the last bin, the tail is taken as geometric.
        out[late] += np.log(5 / bins.count) - 10 / bins.count * beyond[late]
    return out


@dataclass(frozen=True)
class OwnPaths:
    """The paper's estimator: the frequency of a row's cell among paths of its own."""

    bins: Bins
    paths: int
    seed: int

    def score(self, block: Block, users: Users, device: Cpu) -> Scored:
        processes, cell = users.process().array(users.n), self.bins.cell(block.side, block.time)
        size, logs = max(_CHUNK_CELLS // self.bins.cells, 1), []
        for low in range(0, len(block), size):
            rows = slice(low, low + size)
            with progress.part(len(cell[rows]) / len(block)):
                first = int(block.row[0]) + low
                counts = self.bins.simulate(
                    processes[block.user_of_row[rows]], self.paths, self.seed, device, first
                )
            unseen = [
                0,
                self.bins.count + 2,
                *([self.bins.later] if self.bins.observation.window else []),
            ]
            seen = self.paths - counts[:, unseen].sum(1)
            logs.append(
                np.log(
                    np.maximum(counts[np.arange(len(counts)), cell[rows]], 0.5)
                    / np.maximum(seen, 1)
                )
            )
        widths = _lapse_widths(self.bins)[cell]
        log = with_lapses(Dual(np.concatenate(logs)), users, block, widths, self.bins.observation)
        return Scored(log + per_second(self.bins, block), None)
