"""Whether a search ended at an optimum, and which estimates the data does not pin down."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block, Scaling
from ..likelihood.objective import Depth, Sums
from ..numerics.autodiff import Floats
from .optimize import FLAT, RUN_AWAY, SETTLED, Objective, Summit, newton_matrix, principal_axes

_VANISHING = ("ndt", "ndt_range", "start_range", "mu1_sd", "lapse")  # Zero is a model of its own.


@dataclass(frozen=True)
class Diagnosis:
    converged: bool
    bread: Floats
    """The inverse of the information, over what can be estimated."""
    unsure: np.ndarray
    """Which estimates get no standard error."""
    notes: list[str]


def _involved(directions: Floats, scaling: Scaling, sums: Sums) -> np.ndarray:
    """Which estimates, as shown, move along any of these standardised directions."""
    axes = principal_axes(sums.outer)[1]
    typical = np.linalg.norm(scaling.matrix @ axes, axis=1)
    return np.asarray((abs(scaling.matrix @ directions) > 1e-3 * typical[:, None]).any(1))


def _flat(scaling: Scaling, sums: Sums, pilot: Block) -> tuple[np.ndarray, list[str]]:
    """Estimates that can change without changing any row's likelihood."""
    layout = scaling.layout
    values, axes = principal_axes(sums.outer)
    flat = _involved(axes[:, values <= FLAT], scaling, sums) | ~axes.any(1)
    notes, explained = [], np.zeros_like(flat)
    for name, at in layout.slices.items():
        if flat[at].any() and name in pilot.design:
            values, axes = principal_axes(pilot.design[name] @ pilot.design[name].T)
            directions = np.zeros((len(flat), (values <= 10 * FLAT).sum()))
            directions[at] = axes[:, values <= 10 * FLAT]
            size = np.linalg.norm(scaling.matrix[at, at] @ axes, axis=1)
            explained[at] = (abs(scaling.matrix @ directions)[at] > 1e-3 * size[:, None]).any(1)
            if explained[at].any():
                named = _names(layout.names[at], explained[at])
                notes.append(f"These covariates are collinear, so drop one: {named}.")
    if (flat & ~explained).any():
        notes.append(
            f"Not identified, since other values fit exactly as well: "
            f"{_names(layout.names, flat & ~explained)}. Fix one of these at a number."
        )
    return flat | explained, notes


def _names(names: list[str], chosen: np.ndarray) -> str:
    return ", ".join(name for name, yes in zip(names, chosen, strict=True) if yes)


def _running_off(
    objective: Objective, summit: Summit, bread: Floats
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients along which the likelihood does not fall: those bound for zero, and the rest."""
    layout, theta, per_mass = objective.layout, summit.theta, objective.size / objective.mass
    errors = np.sqrt(np.diag(bread) / per_mass)
    vanishing, endless = np.zeros((2, len(theta)), bool)
    for j in np.flatnonzero(
        errors > np.where(layout.curved, 1.0, np.maximum(0.3 * abs(theta), 0.5))
    ):
        step = bread[:, j] / per_mass / errors[j] * 2
        step *= min(
            1.0,
            6 / abs(step[layout.curved]).max(initial=1e-300),
            (30 + 10 * abs(theta[j])) / abs(step[j]),
        )
        probes = (objective.attempt(theta + sign * step, Depth.VALUE) for sign in (-1, 1))
        drops = (summit.sums.value - there.value for there in probes if there)
        if (layout.curved[j] and errors[j] > 20) or any(drop * per_mass < 0.01 for drop in drops):
            (vanishing if layout.owners[j] in _VANISHING else endless)[j] = True
    return vanishing, endless


def diagnose(objective: Objective, summit: Summit, scaling: Scaling, pilot: Block) -> Diagnosis:
    sums, layout = summit.sums, scaling.layout
    flat, notes = _flat(scaling, sums, pilot)
    bread = newton_matrix(sums)
    vanishing, endless = _running_off(objective, summit, bread)
    if vanishing.any():  # The others' errors are those of the model without it.
        kept = np.outer(~vanishing, ~vanishing)
        sums = Sums(
            sums.value,
            sums.decided,
            sums.gradient,
            sums.outer * kept,
            sums.information * kept,
            sums.meat,
        )
        bread = newton_matrix(sums)
        notes.append(
            "Runs off to its limit of zero, so the model fits as well without it: "
            f"{_names(layout.names, vanishing)}."
        )
    if (endless := endless & ~flat).any():
        notes.append(
            f"Runs off to a limit, since the likelihood does not fall along it: "
            f"{_names(layout.names, endless)}. Fix it at a number, or simplify the model."
        )
    if run_away := sums.decided < RUN_AWAY * objective.mass:
        notes.append(
            "The estimates run off to a model in which under 1% would decide within the window. "
            "Widen the window, use a deadline, or simplify the model."
        )
    peak = np.linalg.eigvals(bread @ sums.information).real.min() > -1e-3
    # With very few distinct rows, scores can miss a direction in which the likelihood does curve.
    values, axes = principal_axes(sums.outer)
    missed = axes[:, values <= FLAT]
    blind = abs(np.diag(missed.T @ sums.information @ missed)).max(initial=0) > 0.5
    settled = summit.distance < SETTLED and peak and not blind
    if not (settled or run_away or endless.any()):
        notes.append(
            "The search did not reach an optimum. Try [initial] values, or a simpler model."
        )
    lost = np.zeros(len(flat), bool)
    for j in np.flatnonzero(vanishing | endless):
        lost |= abs(scaling.matrix[:, j]) > 0
    converged = bool(settled and not run_away and not endless.any())
    return Diagnosis(
        converged, bread, flat | lost | run_away | (not settled and not endless.any()), notes
    )


def vague(objective: Objective, diagnosis: Diagnosis) -> bool:
    """Whether a positive parameter is known to no better than a factor of two or so.

    One that has come close to zero has next to no slope on its log scale, and may be stuck there.
    """
    variances = np.diag(diagnosis.bread) * objective.mass / objective.size
    return bool((objective.layout.curved & (diagnosis.unsure | (variances > 0.5))).any())


def misfit(sums: Sums, size: float) -> bool:
    """Whether the scores' spread is far from the curvature, as it is when a model fits poorly."""
    ratios = np.linalg.eigvals(newton_matrix(sums) @ sums.outer).real
    ratios = ratios[ratios > 1e-6]
    return bool(abs(np.log(ratios)).max(initial=0) > 0.25 + 12 * np.sqrt(len(ratios) / size))
