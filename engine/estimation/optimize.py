"""The one loop that maximises a likelihood: a trust region around a quadratic model.

The model's curvature starts as the scores' outer product (BHHH), or as a Hessian that is known,
and BFGS corrects it by every step. Nelder-Mead can propose the steps instead. Distances are in
standard errors, so no tolerance depends on the units of the data or on how many rows there are.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from ...data_schema.rows import Floats, Mask
from ..likelihood.objective import Order, Sums
from ..numerics.arithmetic import InfeasibleError
from ..numerics.linalg import whitener
from ..runtime import progress
from .information import positive_information

OPTIMIZERS = ("bfgs", "nelder-mead")
SETTLED = 0.02
"""Standard errors from the optimum, within which a search has converged."""
_MAX_STEPS, _PATIENCE = 400, 8
"""A search gives up after so many steps, or after so many in a row that make no headway."""
_SPEEDUP = 3
"""Near the optimum, a step should cut the distance by this factor at least. The next step's factor
is taken to be a third of the last one's."""
_FIRST_RADIUS = 1.0
"""Of the trust region, in standard deviations of one row's score. A coefficient under a link also
counts its own move, since its scores vanish near a limit and would otherwise license a leap."""
_LEAP = 2.5
"""However large the region, no coefficient under a link moves further in one step."""
_POOR, _GOOD = 0.25, 0.75
"""The region shrinks or grows where a step gains under or over these shares of what it promised."""
_FAR = 2e-4
"""After a step that promises more than this for each row, the outer product is computed afresh."""
_TRUSTED = 20
"""It is of no use where it is out by this factor, as it is for a grossly wrong model."""
_REMEMBERED = 4
"""Steps whose curvature is carried over to a fresh outer product."""
_NOISE, _NOISE_PER_ROW = 1e-3, 1e-8
"""A change in the log-likelihood below their sum may be rounding, so gradients measure it."""
_MAX_HESSIANS, _STALE = 12, 0.1
"""A Hessian serves within so many standard errors of where it was taken."""
_SIMPLEX_EVALUATIONS, _WIDEST_SIMPLEX = 30, 0.5
"""Nelder-Mead gets so many evaluations for each vertex, before its coordinates are renewed."""


class Target(Protocol):
    """What the optimiser knows of a likelihood. It may raise `InfeasibleError` anywhere."""

    @property
    def total_weight(self) -> float: ...
    @property
    def per_weight(self) -> float: ...
    @property
    def has_link(self) -> Mask: ...
    def __call__(self, theta: Floats, order: Order) -> Sums: ...


class Optimum(NamedTuple):
    theta: Floats
    sums: Sums
    """Those of a point that is, at most, a small fraction of a standard error away."""
    distance: float
    """Standard errors to the true optimum, by the quadratic model."""


def attempt(target: Target, theta: Floats, order: Order) -> Sums | None:
    try:
        return target(theta, order)
    except InfeasibleError:
        return None


def maximize(
    target: Target,
    theta: Floats,
    tolerance: float,
    method: str = "bfgs",
    known: Sums | None = None,
    stop: Callable[[Floats, Sums], bool] | None = None,
) -> Optimum:
    """Go uphill until the optimum is within `tolerance` standard errors, or no headway is made.

    `known` holds the curvature near the start, if it has been computed. The search also ends at
    any point for which `stop` is true.
    """
    here = target(theta, Order.GRADIENT if known else Order.OUTER)
    model = _Quadratic(target, known or here)
    radius, last, idle = _FIRST_RADIUS, np.inf, 0
    for _ in range(_MAX_STEPS):
        distance = model.distance(here.gradient)
        stalled = last / _SPEEDUP < distance < SETTLED  # Near enough, and limited by rounding.
        if idle == _PATIENCE or stalled or (stop and stop(theta, here)):
            break
        step = model.step(here.gradient, radius)
        # Convergence is superlinear, so the last step is too short to need checking.
        remaining = distance * min(_SPEEDUP * distance / last, 1.0) if last < np.inf else distance
        if remaining < tolerance:
            short = model.leap(step) < SETTLED
            return Optimum(theta + step if short else theta, here, remaining)
        if method == "nelder-mead":
            step = _nelder_mead(target, theta, here, model, tolerance)
        promised = model.gain(here.gradient, step)
        closing_in = distance < last / 2
        far = promised > _FAR * target.total_weight or (closing_in and not known)
        there = attempt(target, theta + step, Order.OUTER if far else Order.GRADIENT)
        progress.tick(0.0)
        gain = -np.inf if there is None else _gain(target, here, there, step)
        if gain < _POOR * promised:
            radius = model.length(step) / 4
        elif gain > _GOOD * promised:
            radius = max(radius, 2 * model.length(step))
        headway = 2 * gain * target.per_weight > max(tolerance, SETTLED / 2) ** 2
        idle = 0 if headway or (closing_in and last < np.inf) else idle + 1
        if there is not None and gain > 0:
            model.learn(step, here, there)
            theta, here, last = theta + step, there, distance
    return Optimum(theta, here, distance)


def refine(target: Target, precise: Target, theta: Floats, tolerance: float) -> Optimum:
    """Finish a search with the true Hessian, which the result then holds."""
    for _ in range(_MAX_HESSIANS):
        known = target(theta, Order.HESSIAN)
        end, sums, distance = maximize(precise, theta, tolerance, known=known)
        moved, theta = end - theta, end
        if abs(moved @ known.information @ moved) * target.per_weight < _STALE**2:
            break
    sums = known._replace(value=sums.value, gradient=sums.gradient, in_window=sums.in_window)
    return Optimum(theta, sums, distance)


def _gain(target: Target, here: Sums, there: Sums, step: Floats) -> float:
    gain = there.value - here.value
    if abs(gain) > _NOISE / target.per_weight + _NOISE_PER_ROW * target.total_weight:
        return gain
    return float(step @ (here.gradient + there.gradient)) / 2


class _Quadratic:
    """The model of the likelihood around the current point. Flat directions are never moved in."""

    def __init__(self, target: Target, sums: Sums) -> None:
        self.target = target
        self.history: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED)
        self._restart(sums)

    def _restart(self, sums: Sums) -> None:
        spreads = np.diag(sums.tempered_outer) / self.target.total_weight
        self.scale = np.sqrt(spreads + self.target.has_link)
        known = len(sums.information) > 0
        self.information = positive_information(sums) if known else sums.tempered_outer
        self._correct(self.history)

    def _correct(self, steps: Iterable[tuple[Floats, Floats]]) -> None:
        """BFGS: make the model give each step the fall in gradient that it really had."""
        for step, fall in steps:
            expected = self.information @ step
            if step @ expected > 0:
                # Powell's (1978) damping, with his 0.2, keeps the model concave everywhere.
                ratio = step @ fall / (step @ expected)
                fall = fall if ratio > 0.2 else expected + (fall - expected) * 0.8 / (1 - ratio)
                change = np.outer(fall, fall / (step @ fall))
                self.information = self.information + change
                self.information -= np.outer(expected, expected / (step @ expected))
        self.axes = whitener(self.information)

    def learn(self, step: Floats, before: Sums, after: Sums) -> None:
        """A fresh outer product takes over, unless this step shows it to be far from the truth."""
        self.history.append((step, fall := before.gradient - after.gradient))
        outer = after.tempered_outer
        if len(outer) and 1 / _TRUSTED < abs(step @ fall) / (step @ outer @ step) < _TRUSTED:
            self._restart(after)
        else:
            self._correct([(step, fall)])

    def distance(self, gradient: Floats) -> float:
        return float(np.linalg.norm(gradient @ self.axes) * np.sqrt(self.target.per_weight))

    def length(self, step: Floats) -> float:
        return float(np.linalg.norm(self.scale * step))

    def leap(self, step: Floats) -> float:
        return float(abs(step[self.target.has_link]).max(initial=0))

    def gain(self, gradient: Floats, step: Floats) -> float:
        return float(step @ (gradient - self.information @ step / 2))

    def step(self, gradient: Floats, radius: float) -> Floats:
        """Newton's step or, if that is too long, the best one of about this length.

        Levenberg's damping starts too weak to matter, and grows by a quarter until the step fits.
        """
        step = self.axes @ (gradient @ self.axes)
        if self.length(step) <= radius and self.leap(step) <= _LEAP:
            return step
        _, lengths, turn = np.linalg.svd(self.scale[:, None] * self.axes, full_matrices=False)
        axes, damping = self.axes @ turn.T, lengths[0] ** -2 / 8
        while self.length(step) > radius or self.leap(step) > _LEAP:
            step, damping = axes @ (gradient @ axes / (1 + damping * lengths**2)), 1.25 * damping
        return step


def _nelder_mead(
    target: Target, theta: Floats, here: Sums, model: _Quadratic, tolerance: float
) -> Floats:
    """A step found by values alone, in coordinates in which the model is round."""
    from scipy.optimize import minimize

    def loss(x: Floats) -> float:
        step = model.axes @ x
        there = attempt(target, theta + step, Order.VALUE) if model.leap(step) < _LEAP else None
        return np.finfo(float).max if there is None else here.value - there.value

    n, reach = model.axes.shape[1], np.linalg.norm(here.gradient @ model.axes)
    size = min(reach, _WIDEST_SIMPLEX * np.sqrt(target.total_weight))
    options = {
        "initial_simplex": np.vstack([np.zeros(n), size * np.eye(n)]),
        "adaptive": n > 2,
        "maxfev": _SIMPLEX_EVALUATIONS * (n + 1),
        "xatol": max(tolerance / np.sqrt(target.per_weight) / 5, size / 100),
        "fatol": np.inf,
    }
    best = minimize(loss, np.zeros(n), method="Nelder-Mead", options=options).x
    return np.asarray(model.axes @ best)
