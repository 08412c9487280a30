"""Whether a search ended at an optimum, and which estimates the data does not pin down."""

from dataclasses import dataclass, field

import numpy as np

from ...data_schema.fit_file import Note, Status
from ...data_schema.rows import Floats, Mask
from ...data_schema.spec.parameters import PARAMETERS
from ..data.scan import Scanned
from ..likelihood.objective import Objective, Order, Sums
from ..numerics.linalg import FLAT, principal_axes
from .information import inverse_information
from .optimize import SETTLED, Optimum, attempt
from .problem import Fenced

_INVOLVED = 1e-3
"""An estimate belongs to a direction if it moves along it by this share of its usual size."""
_VAGUE_LINKED, _VAGUE_SHARE, _VAGUE = 1.0, 0.3, 0.5
"""A coefficient is probed if its error exceeds 1 under a link, or max(0.3 |theta|, 0.5) without."""
_HOPELESS = 20
"""With this error under a link, a coefficient has run off already."""
_PROBE_ERRORS, _LEVEL = 2, 0.01
"""Two errors away, the log-likelihood should fall by 2. A fall under 0.01 counts as flat."""
_MAX_LINKED_PROBE, _MAX_PROBE, _MAX_PROBE_SIZES = 6, 30, 10
"""To stay where the model can be computed, a probe goes at most 6 under a link, and 30 + 10 |theta|
without one."""
_SADDLE = -1e-3
"""A curvature below this, relative to its own size, is upward."""
_WEAK_VARIANCE = 0.5
"""On a log scale, this is an estimate that is known to a factor of about two."""
_WORST_FIRST = tuple(reversed(Status))


@dataclass(frozen=True)
class Diagnosis:
    bread: Floats
    """The inverse of the information, over what can be estimated."""
    unsure: Mask
    """Which estimates get no standard error."""
    notes: list[Note]
    at_zero: Mask
    """Which coefficients belong to a parameter that ran off to its limit of zero."""

    def weakly_identified(self, objective: Objective, among: Mask) -> bool:
        """Whether a parameter under a link is known only roughly.

        One that has come close to zero has next to no slope on its log scale, and may be stuck.
        """
        variances = np.diag(self.bread) / objective.per_weight
        return bool(
            (among & objective.has_link & (self.unsure | (variances > _WEAK_VARIANCE))).any()
        )


@dataclass(frozen=True)
class Estimation:
    objective: Fenced
    optimum: Optimum
    diagnosis: Diagnosis
    log_likelihood: float
    monte_carlo: Floats | None = None
    """The covariance that is due to the simulation's random numbers."""
    simulation: dict[str, float] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return status_of(self.diagnosis.notes).converged


def status_of(notes: list[Note]) -> Status:
    """The worst one that is among the notes' codes."""
    codes = {note.code for note in notes}
    return next((status for status in _WORST_FIRST if status in codes), Status.CONVERGED)


def _names(names: list[str], chosen: Mask) -> str:
    return ", ".join(name for name, yes in zip(names, chosen, strict=True) if yes)


def _flat_in(moments: Floats, to_beta: Floats, flat: float) -> Mask:
    """Which coefficients, as given, move along a direction in which the moments vanish."""
    values, axes = principal_axes(moments)
    moves = to_beta @ axes
    involved = abs(moves[:, values <= flat]) > _INVOLVED * np.linalg.norm(moves, axis=1)[:, None]
    return np.asarray(involved.any(1) | ~axes.any(1))


def _flat(data: Scanned, sums: Sums) -> tuple[Mask, list[Note]]:
    """Estimates that can change without changing any row's likelihood."""
    predictor, to_beta, design = data.scaling.predictor, data.scaling.matrix, data.pilot.design
    flat = _flat_in(sums.tempered_outer, to_beta, FLAT)
    notes, collinear = [], np.zeros_like(flat)
    for name, at in predictor.slices.items():
        if flat[at].any() and name in design:
            collinear[at] = _flat_in(design[name] @ design[name].T, to_beta[at, at], 10 * FLAT)
            if named := _names(predictor.names[at], collinear[at]):
                notes.append(f"These covariates are collinear, so drop one: {named}.")
    if named := _names(predictor.names, flat & ~collinear):
        text = f"Not identified, since other values fit exactly as well: {named}."
        notes.append(f"{text} Fix one of these at a number.")
    return flat | collinear, [Note(Status.NOT_IDENTIFIED, text) for text in notes]


def _running_off(objective: Objective, optimum: Optimum, bread: Floats) -> Mask:
    """Coefficients along whose profile the likelihood does not fall, on one side or the other."""
    theta, linked, covariance = optimum.theta, objective.has_link, bread / objective.per_weight
    errors, running = np.sqrt(np.diag(covariance)), np.zeros(len(theta), bool)
    suspect = np.where(linked, _VAGUE_LINKED, np.maximum(_VAGUE_SHARE * abs(theta), _VAGUE))
    for j in np.flatnonzero(errors > suspect):
        step = _PROBE_ERRORS * covariance[:, j] / errors[j]
        reach = _MAX_PROBE + _MAX_PROBE_SIZES * abs(theta[j])
        step /= max(1.0, abs(step[linked]).max(initial=0) / _MAX_LINKED_PROBE, abs(step[j]) / reach)
        probes = (attempt(objective, theta + sign * step, Order.VALUE) for sign in (-1, 1))
        falls = ((optimum.sums.value - x.value) * objective.per_weight for x in probes if x)
        running[j] = (linked[j] and errors[j] > _HOPELESS) or any(x < _LEVEL for x in falls)
    return running


def _is_peak(sums: Sums, bread: Floats) -> bool:
    """With very few distinct rows, the scores can miss a direction in which there is curvature."""
    values, axes = principal_axes(sums.tempered_outer)
    missed = axes[:, values <= FLAT]
    blind = abs(np.diag(missed.T @ sums.information @ missed)).max(initial=0) > 0.5
    return bool(np.linalg.eigvals(bread @ sums.information).real.min() > _SADDLE and not blind)


def diagnose(objective: Fenced, optimum: Optimum, data: Scanned) -> Diagnosis:
    sums, predictor = optimum.sums, data.scaling.predictor
    (unsure, notes), bread = _flat(data, sums), inverse_information(sums)
    running = _running_off(objective, optimum, bread)
    vanishing = (
        running & objective.has_link & [PARAMETERS[name].can_vanish for name in predictor.owners]
    )
    endless = running & ~vanishing & ~unsure
    if named := _names(predictor.names, vanishing):
        kept = np.outer(~vanishing, ~vanishing)  # The others' errors are those without it.
        sums = sums.with_curvature_times(kept)
        bread = inverse_information(sums)
        text = f"Runs off to its limit of zero, so the model fits as well without it: {named}."
        notes.append(Note(Status.AT_ZERO, text))
    if named := _names(predictor.names, endless):
        text = f"Runs off to a limit, since the likelihood does not fall along it: {named}."
        notes.append(Note(Status.RUNS_OFF, f"{text} Fix it at a number, or simplify the model."))
    unsure |= data.scaling.matrix[:, vanishing | endless].any(1)
    if objective.few_decide(sums):
        text = (
            "The estimates run off to a model in which under 1% would decide within the window. "
            "Widen the window, use a deadline, or simplify the model."
        )
        notes.append(Note(Status.FEW_DECIDE, text))
        unsure[:] = True
    elif not (endless.any() or (optimum.distance < SETTLED and _is_peak(sums, bread))):
        text = "The search did not reach an optimum. Try [initial] values, or a simpler model."
        notes.append(Note(Status.NOT_CONVERGED, text))
        unsure[:] = True
    return Diagnosis(bread, unsure, notes, vanishing)
