"""The simulated method: from representative users' histograms to a smooth law of response times.

Raw frequencies are too rough to optimise, and their logs are biased where cells are sparse. So
users are simulated at parameters scattered around the current ones, sparse cells are pooled, and
the counts are smoothed by a polynomial. That local model is an ordinary, smooth likelihood.

The path kernels draw the non-decision time too, so the histograms are of response times.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data_schema.rows import Floats, Ints
from ...data_schema.spec.recording import ON_EDGE
from ..model.interpolation import Asked, Request
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..observation.outcomes import Chances, OutcomeModel, Outcomes
from ..observation.response_times import ResponseTimes
from ..runtime import progress
from .histograms import CHUNK_CELLS, IMMEDIATE, LATER, Bins, Simulation, pooled
from .regression import Polynomial
from .representatives import coordinates, scattered

_TOLERANCE = 3e-5
"""Of the interpolation to rows: far below the Monte Carlo error."""
_PATHS_PER_TERM = 6
"""A pool holds at least so many paths for each term of its polynomial."""
FINE = 0.02
"""The breadth of pools for a value that is reported."""


@dataclass(frozen=True)
class Smoothed(ResponseTimes):
    bins: Bins
    pools: Ints
    within: Floats
    """Each cell's log share of its pool."""
    axes: list[str]
    polynomial: Polynomial
    coefficients: Floats
    """Of the polynomial, for each pool."""
    information: Floats
    coarse: bool
    """Whether a pool's mass is spread evenly, as in a search, or as it was among its cells."""

    @classmethod
    def around(
        cls, users: ParameterValues, radii: dict[str, float], simulation: Simulation, breadth: float
    ) -> "Smoothed":
        """Simulate the users, each moved by up to `radii`, and smooth pools of this `breadth`."""
        axes, x, wide, processes = scattered(users, radii, simulation.seed)
        bins = simulation.bins
        polynomial, size = Polynomial.over(x, wide), max(CHUNK_CELLS // bins.cells, 1)
        totals, parts = np.zeros(bins.cells), []
        for low in range(0, users.n, size):
            with progress.part(min(size, users.n - low) / users.n):
                counts = simulation.counts(processes[low : low + size], low)
            totals += counts.sum(0)
            if not low:
                least = _PATHS_PER_TERM * (len(polynomial.orders) + 4) * len(counts) / users.n
                pools = bins.pools(totals, least, breadth)
            parts.append(pooled(counts, pools))
        within = np.log(totals + 0.5) - np.log(pooled(totals + 0.5, pools))[pools]
        within[bins.later] = 0.0
        fitted = polynomial.regress(x, np.vstack(parts))
        family = bins.observation.family
        return cls(family, 0.0, bins, pools, within, axes, polynomial, *fitted, bool(radii))

    @property
    def law(self) -> OutcomeModel:
        return self.bins.observation.of(self)

    @property
    def tick(self) -> float:
        return self.bins.width

    def tolerance(self, work: Workspace) -> float:
        return _TOLERANCE

    def _log_shares(self, points: list[Dual], n: int) -> Dual:
        """Each pool's log probability at these points: (pools, n)."""
        logs = self.polynomial.terms(points, n).linear(lambda terms: self.coefficients @ terms)
        return logs - ad.log_sum(logs, 0)

    def _log_pools(self, values: ParameterValues) -> Dual:
        """Each pool's log chance, relative to that of starting undecided: (pools, patterns)."""
        points = coordinates(values)
        logs = self._log_shares([points[name] for name in self.axes], values.n)
        return logs - ad.log_sum(logs[LATER:], 0)

    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        def table(points: ParameterValues, used: Ints, _: Asked) -> Floats:
            logs = ad.channels(self._log_pools(points)[used], points.free)
            return logs.swapaxes(1, 2)[:, :, None]

        key = (self.pools.tobytes(), self.coarse or self.within.tobytes())
        pool, log_share = work.once(key, lambda: self._places(rows))
        request = Request(rows.pattern, pool, len(self.coefficients))
        found = work.lattice("pools", _TOLERANCE).interpolate(table, values, request)
        return ad.from_channels(found, values.free) + log_share

    def _places(self, rows: Outcomes) -> tuple[Ints, Floats]:
        """Each row's pool, and what turns that pool's log chance into the row's log mass."""
        bins, cell = self.bins, self.bins.cell(rows.choice, rows.time)
        pool = self.pools[cell]
        if not self.coarse:
            return pool, self.within[cell] + bins.log_share(rows.time)
        seconds = np.bincount(self.pools) * bins.width
        seconds[LATER] = 2 * max(bins.observation.span - bins.count * bins.width, bins.width)
        return pool, np.log((self.family.step or 1.0) / seconds)[pool]

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        later = self._log_pools(values)[LATER]
        if limit > (self.bins.count - ON_EDGE) * self.bins.width:
            return later
        return ad.log_add(later, self.between(values, limit, None, work).log_total)

    def log_immediate(self, values: ParameterValues) -> Dual | None:
        return None if self.family.step else self._log_pools(values)[IMMEDIATE].linear(np.transpose)

    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        share, times = self.bins.between(after, until)
        weights = np.kron(np.eye(2), share) * np.exp(self.within)
        chances = ad.exp(self._log_pools(values))
        mass = ad.clip(chances.linear(lambda x: (pooled(weights, self.pools) @ x).T), 1e-300)
        time = chances.linear(lambda x: (pooled(weights * np.tile(times, 2), self.pools) @ x).T)
        return Chances(ad.log(mass), time / mass)

    def resampled(self, random: np.random.Generator) -> "Smoothed":
        """The model as other random numbers might have given it."""
        upper, fitted = np.linalg.cholesky(self.information).swapaxes(1, 2), self.coefficients
        noise = np.linalg.solve(upper, random.standard_normal((*fitted.shape, 1)))[:, :, 0]
        occupied = self.information[:, 0, :1] > 1  # An empty pool would be empty again.
        return replace(self, coefficients=np.where(occupied, fitted + noise, fitted))

    def sensitivities(self, users: ParameterValues) -> dict[str, float]:
        """For each axis, the spread of one row's score by it."""
        points = coordinates(users)
        marked = [Dual(points[name].value, {name: 1.0}) for name in self.axes]
        logs = self._log_shares(marked, users.n)
        chances = np.exp(logs.value)
        return {k: float(np.sqrt((chances * x**2).sum(0).mean())) for k, x in logs.slopes.items()}
