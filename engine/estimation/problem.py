"""From the pilot's optimum to that of all the rows, in a few passes."""

from dataclasses import replace

import numpy as np

from ..likelihood.objective import Depth, Sums
from ..numerics.autodiff import Floats
from .diagnostics import misfit
from .optimize import SETTLED, Objective, Summit, climb, newton_matrix, polish

_NEAR = 0.03  # Standard errors from the optimum, within which one Hessian serves to the end.
_STEPS = 20


def extend(full: Objective, pilot: Objective, start: Summit, optimizer: str, goal: float) -> Summit:
    """Cheap passes until the optimum is near, since a Hessian pass costs ten of them."""
    summit = polish(full, _approach(full, pilot, start), goal=goal)
    if summit.distance > SETTLED:
        summit = polish(full, climb(full, summit.theta, optimizer), goal=goal)
    return summit


def _approach(full: Objective, pilot: Objective, start: Summit) -> Floats:
    """Quasi-Newton steps.

    Where the model fits, the scores' outer product over all rows is nearly the Hessian, and is
    used for as long as it does well. Elsewhere BFGS improves on the pilot's Hessian.
    """
    theta, fits, last = start.theta, not misfit(start.sums, pilot.size), np.inf
    here = full(theta, Depth.OUTER)
    inverse = newton_matrix(start.sums) * (pilot.mass / full.mass)
    for _ in range(_STEPS):
        if fits:
            inverse = newton_matrix(replace(here, information=here.outer))
        step = inverse @ here.gradient
        distance = float(np.sqrt(abs(step @ here.gradient) * full.size / full.mass))
        if distance * np.clip(distance / last, 0.3, 1) < _NEAR:
            return theta + step if full.layout.curved @ abs(step) < 0.01 else theta
        fits &= distance < last / 2
        if not (found := _uphill(full, theta, step, here, Depth.OUTER if fits else Depth.GRADIENT)):
            break
        step, there = found
        inverse = _bfgs(inverse, step, here.gradient - there.gradient)
        theta, here, last = theta + step, there, distance
    return theta


def _uphill(
    full: Objective, theta: Floats, step: Floats, here: Sums, depth: Depth
) -> tuple[Floats, Sums] | None:
    """As much of the step as does not lower the likelihood, and the sums at its end."""
    step = step / max(abs(step[full.layout.curved]).max(initial=0), 1.0)
    for share in (1.0, 0.3, 0.05):
        there = full.attempt(theta + share * step, depth)
        if there and there.value > here.value - 1e-8 * full.mass:
            return share * step, there
    return None


def _bfgs(inverse: Floats, step: Floats, fall: Floats) -> Floats:
    """The inverse information, corrected so that it gives this step for this fall in gradient."""
    if not (curvature := step @ fall) > 0:
        return inverse
    keep = np.eye(len(step)) - np.outer(step, fall) / curvature
    return np.asarray(keep @ inverse @ keep.T + np.outer(step, step) / curvature)
