"""A smooth model of histograms: each cell's log count is a polynomial in the user's process."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats, Ints

_CHUNK = 2048
_MAX_TERMS = 160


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
    def over(cls, points: Floats, wide: np.ndarray) -> Polynomial:
        """Terms for these points, of shape (axes, users): up to the fifth degree on `wide` axes,
        along which users differ, and quadratic on those that were only perturbed."""
        for narrow_cost, budget in ((2, 5), (2, 4), (3, 6), (1, 2), (1, 1)):
            costs = [(2 if budget == 6 else 1) if yes else narrow_cost for yes in wide]
            orders = _orders(costs, budget)
            if len(orders) <= min(_MAX_TERMS, points.shape[1] / 1.5):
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
        for _ in range(25):
            fitted = np.exp(np.minimum(x @ beta.T, logs + 8))
            information = _weighted_products(x, fitted + 1e-6) + np.diag(prior)
            gradient = (counts - fitted).T @ x - prior * beta
            step = _solve(information, gradient)
            rise = (x @ step.T + np.log(fitted + 1e-300) - logs).max(0)
            beta = beta + step / np.maximum(rise / 2, 1)[:, None]
            if (step * gradient).sum(1).max() < 0.01:
                break
        return beta, information


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0], float)


def _weighted_products(x: Floats, weights: Floats) -> Floats:
    """x' diag(w) x for each column w."""
    i, j = np.triu_indices(x.shape[1])
    flat = sum(
        weights[low : low + _CHUNK].T @ (x[low : low + _CHUNK, i] * x[low : low + _CHUNK, j])
        for low in range(0, len(x), _CHUNK)
    )
    out = np.empty((weights.shape[1], x.shape[1], x.shape[1]))
    out[:, i, j] = out[:, j, i] = flat
    return out


def log_shares(polynomial: Polynomial, beta: Floats, points: list[Dual], n: int) -> Dual:
    """Each cell's log probability: (cells, users)."""
    logs = polynomial.terms(points, n).linear(lambda terms: beta @ terms)
    return logs - dual.log_sum(logs, 0)
