"""A smooth model of histograms: each cell's log count is a polynomial in the user's process."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...data_schema.rows import Floats, Ints
from ..numerics.autodiff import Dual

_CHUNK = 2048
_MAX_TERMS, _USERS_PER_TERM = 160, 1.5
_DEGREES = ((1, 2, 5), (1, 2, 4), (2, 3, 6), (1, 1, 2), (1, 1, 1))
"""What a power costs on a wide axis and on a narrow one, and the budget. The first of these that
has few enough terms is taken."""
_MAX_ITERATIONS, _SETTLED = 25, 0.01
"""Newton's method stops when no cell's deviance would fall by more than this."""


def _orders(costs: list[int], budget: int) -> Ints:
    """All powers whose degrees, each weighted by its axis's cost, sum to at most `budget`."""
    orders: list[tuple[int, ...]] = [()]
    for cost in costs:
        grown = ((*order, k) for order, k in product(orders, range(budget // cost + 1)))
        orders = [order for order in grown if np.dot(order, costs[: len(order)]) <= budget]
    return np.array(orders, np.int64).reshape(len(orders), len(costs))


@dataclass(frozen=True)
class Polynomial:
    centre: Floats
    scale: Floats
    orders: Ints  # (terms, axes)

    @classmethod
    def over(cls, points: Floats, wide: np.ndarray) -> "Polynomial":
        """Terms for these points, of shape (axes, users): up to the fifth degree on `wide` axes,
        along which users differ, and quadratic on those that were only perturbed."""
        for wide_cost, narrow_cost, budget in _DEGREES:
            orders = _orders([wide_cost if yes else narrow_cost for yes in wide], budget)
            if len(orders) <= min(_MAX_TERMS, points.shape[1] / _USERS_PER_TERM):
                break
        low, centre, high = np.quantile(points, [0.1, 0.5, 0.9], axis=1)
        return cls(centre, np.maximum(high - low, np.ptp(points, axis=1) / 1e3) / 2, orders)

    def terms(self, points: list[Dual], n: int) -> Dual:
        """Of shape (terms, users). Far users are drawn in, so that they cannot swing the rest."""
        out = Dual(np.ones((len(self.orders), n)))
        for axis, x in enumerate(points):
            u = (x - self.centre[axis]) / (4 * self.scale[axis])
            u = u.chain(4 * np.arcsinh(u.value), 4 / np.sqrt(1 + u.value**2))
            k = np.arange(self.orders[:, axis].max() + 1)[:, None]
            powers = u.chain(u.value**k, k * u.value ** np.maximum(k - 1, 0))
            out = out * powers[self.orders[:, axis]]
        return out

    def regress(self, points: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Poisson regression of each column of `counts` (users, cells).

        Returns coefficients (cells, terms) and their information (cells, terms, terms).
        """
        x = self.terms([Dual(row) for row in points], len(counts)).value.T
        degree = self.orders.sum(1)
        prior = np.where(degree == 0, 1e-6, (3.0**degree / 10) ** 2)  # High orders are small.
        logs = np.log(counts + 0.5)
        information = _weighted_products(x, counts + 0.5) + np.diag(prior)
        beta = _solve(information, ((counts + 0.5) * logs).T @ x)
        for _ in range(_MAX_ITERATIONS):
            fitted = np.exp(np.minimum(x @ beta.T, logs + 8))
            information = _weighted_products(x, fitted + 1e-6) + np.diag(prior)
            gradient = (counts - fitted).T @ x - prior * beta
            step = _solve(information, gradient)
            rise = (x @ step.T + np.log(fitted + 1e-300) - logs).max(0)
            beta += step / np.maximum(rise / 2, 1)[:, None]  # No count overshoots by over e^2.
            if (step * gradient).sum(1).max() < _SETTLED:
                break
        return beta, information


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0], float)


def _weighted_products(x: Floats, weights: Floats) -> Floats:
    """x' diag(w) x for each column w."""
    i, j = np.triu_indices(x.shape[1])
    chunks = (slice(low, low + _CHUNK) for low in range(0, len(x), _CHUNK))
    flat = sum(weights[rows].T @ (x[rows, i] * x[rows, j]) for rows in chunks)
    out = np.empty((weights.shape[1], x.shape[1], x.shape[1]))
    out[:, i, j] = out[:, j, i] = flat
    return out
