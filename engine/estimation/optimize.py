"""The search for a maximum: SciPy's optimisers in whitened coordinates, then Newton steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ...kernels.process import Care
from ..data.storage import Sample
from ..families.diffusion.family import Exact
from ..likelihood.objective import Depth, Summation, Sums
from ..model.parameters import InfeasibleError
from ..model.predictors import Layout
from ..numerics.autodiff import Floats
from ..observation.mixture import Law
from ..runtime import progress

OPTIMIZERS = ("bfgs", "nelder-mead")
RUN_AWAY = 0.01
"""Under a window, a model in which a smaller share decides in time is never the optimum."""
FLAT = 1e-9
"""An eigenvalue of the scores' correlations below which a direction is not identified."""
SETTLED = 0.02
"""Standard errors from the optimum, within which a search has converged."""
_LEAP = 2.5  # The most that a log, logit or tanh coefficient moves in one round.

Penalty = Callable[[Floats], tuple[float, Floats]]


class KnownSummit(Exception):
    """Ends a climb that has nothing new to find."""


class _Stuck(Exception):
    """Ends a round."""


@dataclass(frozen=True)
class Objective:
    sample: Sample
    layout: Layout
    law: Law
    mass: float
    size: float
    """The effective number of rows, which turns distances into standard errors."""
    penalty: Penalty | None = None
    """Taken off the mean log-likelihood, with its gradient."""
    known: Sequence[Summit] = ()
    """Summits that have been climbed already. Reaching the slopes of one raises `KnownSummit`."""

    def __call__(self, theta: Floats, depth: Depth) -> Sums:
        sums = reduce(add, self.sample.map(Summation(self.layout, self.law, theta, depth)))
        if sums.decided < RUN_AWAY / 2 * self.mass:
            raise InfeasibleError("almost nobody would decide within the window")
        if depth and any(summit.surrounds(theta, sums, self.mass) for summit in self.known):
            raise KnownSummit
        if self.penalty is None:
            return sums
        cost, slope = self.penalty(theta)
        return replace(
            sums, value=sums.value - cost * self.mass, gradient=sums.gradient - slope * self.mass
        )

    def taking(self, care: Care) -> Objective:
        return replace(self, law=self.law.taking(care)) if isinstance(self.law, Exact) else self

    def attempt(self, theta: Floats, depth: Depth) -> Sums | None:
        try:
            return self(theta, depth)
        except InfeasibleError:
            return None


def principal_axes(outer: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues of the scores' correlations, and the axes in the coefficients' own units."""
    scale = np.sqrt(np.diag(outer))
    scale = np.where(scale > 1e-12 * scale.max(), scale, np.inf)
    values, vectors = np.linalg.eigh(outer / scale / scale[:, None])
    return values, vectors / scale[:, None]


def whitener(outer: Floats, damping: float) -> Floats:
    """Columns along which one row's log-likelihood has about unit curvature."""
    values, axes = principal_axes(outer)
    return axes[:, values > FLAT] / np.sqrt(values[values > FLAT] + damping)


def _round(
    objective: Objective,
    theta: Floats,
    here: Sums,
    basis: Floats,
    optimizer: str,
    far: bool,
    within: float,
) -> Floats:
    """Run the optimiser in the coordinates `basis`, and return the best point that it met."""
    from scipy.optimize import minimize

    best, bfgs = (here.value, theta), optimizer == "bfgs"
    error, n = 1 / np.sqrt(objective.size), basis.shape[1]

    idle = 0

    def loss(x: Floats) -> Any:
        nonlocal best, idle
        idle += 1
        if bfgs and idle > 8:  # The line search is stuck at a wall, or in rounding noise.
            raise _Stuck
        step = basis @ x
        sums: Sums | None = here
        if x.any():
            sane = abs(step[objective.layout.curved]).max(initial=0) < _LEAP
            sums = objective.attempt(theta + step, Depth(bfgs)) if sane else None
            progress.tick(0.0)
        # Outside the model's domain, and over a cliff, there is a wall of moderate height.
        value = np.inf if sums is None else (here.value - sums.value) / objective.mass
        wall = 10 * (x @ x)
        if sums is None or value > wall + 1e-6:
            return (wall, 20 * x) if bfgs else wall
        if sums.value > best[0] + 1e-5 * objective.mass / objective.size:
            idle = 0
        best = max(best, (sums.value, theta + step), key=lambda point: point[0])
        return (value, basis.T @ sums.gradient / -objective.mass) if bfgs else value

    if bfgs:
        options = {
            "gtol": 0.2 * within * error,
            "norm": 2,
            "maxiter": 5 if far else 12 + 2 * n,
            "xrtol": 1e-7,
        }
        with suppress(_Stuck):
            minimize(loss, np.zeros(n), jac=True, method="BFGS", options=options)
    else:
        reach = min(np.linalg.norm(basis.T @ here.gradient) / objective.mass, 0.5)
        simplex = np.vstack([np.zeros(n), np.eye(n) * max(reach, error)])
        options = {
            "initial_simplex": simplex,
            "adaptive": n > 2,
            "maxfev": (12 if far else 100) * (n + 2),
        }
        options |= {"xatol": max(0.2 * within * error, reach / 100), "fatol": np.inf}
        minimize(loss, np.zeros(n), method="Nelder-Mead", options=options)
    return best[1]


def climb(
    objective: Objective,
    theta: Floats,
    optimizer: str,
    within: float = 0.05,
) -> Floats:
    """Go uphill until the optimum is about `within` standard errors away, or no headway is made.

    The coordinates are whitened afresh in each round, by the outer product of the scores.
    """
    previous, steepness, damping, slow = -np.inf, np.inf, 0.05, 0
    for _ in range(40):
        here = objective(theta, Depth.OUTER)
        outer = here.outer / objective.mass
        slope = np.linalg.norm(whitener(outer, 0.0).T @ here.gradient) / objective.mass
        gain = (here.value - previous) * objective.size / objective.mass
        slow = slow + 1 if gain < within**2 else 0
        if (
            slope * np.sqrt(objective.size) < within
            or slow > 1
            or here.decided < RUN_AWAY * objective.mass
        ):
            break
        damping = min(damping, slope**2 / 4) if slow == 0 else 0.05
        # A parameter near zero has scores near zero, which must not license a leap.
        basis = whitener(outer + np.diag(objective.layout.curved) * min(slope, 1.0) ** 2, damping)
        # Short rounds while whitening afresh pays; a long one lets BFGS learn what it misses.
        far, steepness = bool(gain > 2e-4 * objective.size or slope < steepness / 2), slope
        theta, previous, damping = (
            _round(objective, theta, here, basis, optimizer, far, within),
            here.value,
            damping / 3,
        )
    return theta


class Summit(NamedTuple):
    theta: Floats
    sums: Sums
    """Its matrices may be those of a point a small fraction of a standard error away."""
    distance: float
    """Standard errors to the optimum, by Newton's estimate."""

    def surrounds(self, theta: Floats, sums: Sums, mass: float) -> bool:
        """Whether the height and slope at a point are those of this summit's own parabola."""
        away = theta - self.theta
        drop = away @ self.sums.information @ away / 2
        errors = self.sums.value - sums.value - drop, sums.gradient @ away / 2 + drop
        return bool(max(map(abs, errors)) < 0.4 * drop < 0.01 * mass)


def _curvatures(sums: Sums) -> tuple[Floats, Floats]:
    """The information's principal values and axes, in units of the scores' own spread."""
    basis = whitener(sums.outer, 0.0)
    values, vectors = np.linalg.eigh(basis.T @ sums.information @ basis)
    return values, basis @ vectors


def newton_matrix(sums: Sums) -> Floats:
    """The inverse of the information, over the identified directions, with any saddle turned up."""
    values, axes = _curvatures(sums)
    return np.asarray(axes / np.maximum(abs(values), 1e-6) @ axes.T)


def cautious(sums: Sums) -> Sums:
    """In each direction, no more curvature than the scores' own spread vouches for.

    A rough likelihood, such as a simulated one, can have a sharp little peak on a flat ridge.
    """
    values, axes = _curvatures(sums)
    axes = sums.outer @ axes
    return replace(sums, information=axes * np.minimum(values, 1.0) @ axes.T)


def polish(objective: Objective, theta: Floats, goal: float = 1e-7) -> Summit:
    """Newton steps on the gradient, since the log-likelihood's rounding hides the last digits."""
    per_mass, precise = objective.size / objective.mass, objective.taking(Care.PRECISE)
    curvature, here = objective(theta, Depth.HESSIAN), precise(theta, Depth.GRADIENT)
    noise = 1e-3 / per_mass + 1e-8 * objective.mass
    travelled, last, refreshed = 0.0, np.inf, 0
    while True:
        step = newton_matrix(curvature) @ here.gradient
        distance = float(np.sqrt(abs(step @ here.gradient) * per_mass))
        stalled, stale = distance > last / 3, travelled > 0.1
        if refreshed == 12 or (not stale and (distance < goal or (stalled and distance < SETTLED))):
            break
        if stalled or (stale and distance < 0.05):
            curvature = objective(theta, Depth.HESSIAN)
            travelled, last, refreshed = 0.0, np.inf, refreshed + 1
            continue
        step *= min(1.0, 1.0 / abs(step[objective.layout.curved]).max(initial=1e-300))
        if not stale and distance < last < np.inf and distance**2 / last < goal / 10:
            theta, distance = theta + step, distance**2 / last  # Too short to need checking.
            break
        for share in (1.0, 0.4, 0.1, 0.01):
            there = precise.attempt(theta + share * step, Depth.GRADIENT)
            if there and there.value > here.value - noise:
                theta, here, travelled = theta + share * step, there, travelled + share * distance
                break
        else:
            if not travelled:
                break
        last = distance
    sums = replace(curvature, value=here.value, gradient=here.gradient, decided=here.decided)
    return Summit(theta, sums, distance)
