"""The maximum of the exact likelihood, from as many starts as it takes to trust it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ...data_schema.errors import DataError, ModelError
from ...data_schema.fit_file import Note
from ...data_schema.rows import Floats
from ...data_schema.spec.parameters import CONTAMINANTS
from ..likelihood.objective import Order, Sums
from ..model.workspace import Accuracy
from ..numerics.arithmetic import InfeasibleError
from .diagnostics import Estimation, diagnose
from .information import cap_information, misfit
from .onset_modes import starts_along_ndt
from .optimize import Optimum, maximize
from .problem import FINAL, Fenced, Problem

_ROUGH, _ROUGH_PER_ROW = 0.3, 0.01
"""A search on the rough likelihood, which is two or three times as fast, ends within
max(0.3, 0.01 sqrt(n)) standard errors. One at the usual accuracy then goes on to `_USUAL`."""
_USUAL = 0.05
_SAME_HEIGHT, _HIGHER = 0.01, 1.0
"""A gain of under 0.01 in log-likelihood over a known optimum is none. One over 1 gets a note."""
_STEPS_OF_RIVAL = 150
"""A mixture has ridges that rise for ever, along which each step costs more than the last. So once
an optimum of one is known, another start is given up after so many steps."""
_MAX_WALKS = 6
"""After a walk along ndt has led to a higher mode, another begins from there."""
_PARABOLA_ERROR, _PARABOLA_DEPTH = 0.4, 0.025
"""A point is on the slopes of a known optimum if that optimum's parabola predicts its value and
slope to within 40%, and it lies less than 0.025 for each row below the top."""


def _on_slopes_of(known: Optimum, theta: Floats, sums: Sums, total_weight: float) -> bool:
    away = theta - known.theta
    drop = away @ known.sums.information @ away / 2
    errors = known.sums.value - sums.value - drop, sums.gradient @ away / 2 + drop
    near = drop < _PARABOLA_DEPTH * total_weight
    return bool(near and max(map(abs, errors)) < _PARABOLA_ERROR * drop)


def _ascend(
    objective: Fenced, theta: Floats, method: str, known: list[Optimum], floor: float, steps: float
) -> Floats | None:
    """A point near an optimum, or None if that is no better than the floor or one that is known."""

    taken = 0

    def retraces(theta: Floats, sums: Sums) -> bool:
        return any(_on_slopes_of(each, theta, sums, objective.total_weight) for each in known)

    def stop(theta: Floats, sums: Sums) -> bool:
        nonlocal taken
        taken += 1
        return taken > steps or objective.few_decide(sums) or retraces(theta, sums)

    rough = max(_ROUGH, _ROUGH_PER_ROW * np.sqrt(objective.effective_n))
    for accuracy, tolerance in ((Accuracy.ROUGH, rough), (Accuracy.USUAL, _USUAL)):
        target = replace(objective, accuracy=accuracy)
        theta, sums, distance = maximize(target, theta, tolerance, method, stop=stop)
        reachable = sums.value + (_HIGHER + distance**2) / objective.per_weight
        if (
            taken > steps
            or retraces(theta, sums)
            or objective.without_prior(reachable, theta) < floor
        ):
            return None
    if not known:
        return theta
    value = replace(objective, accuracy=Accuracy.PRECISE)(theta, Order.VALUE).value
    gain = (value - max(each.sums.value for each in known)) * objective.per_weight
    return theta if gain > _SAME_HEIGHT else None


def _diagnosed(problem: Problem, objective: Fenced, optimum: Optimum) -> Estimation:
    if problem.observation.onset:  # Where the density sets in sharply, one row bends the Hessian.
        optimum = optimum._replace(sums=cap_information(optimum.sums))
    diagnosis = diagnose(objective, optimum, problem.data)
    value = objective.without_prior(optimum.sums.value, optimum.theta)
    return Estimation(objective, optimum, diagnosis, value)


def _needs_no_restart(problem: Problem, found: Estimation) -> bool:
    """Contaminants are few, so that their parameters are always known only roughly."""
    poor = misfit(found.optimum.sums, found.objective.effective_n)
    among = ~np.isin(problem.predictor.owners, CONTAMINANTS)
    weak = found.diagnosis.weakly_identified(found.objective, among)
    return found.converged and not (poor or weak)


def _rank(found: Estimation) -> tuple[bool, float]:
    return found.converged, found.optimum.sums.value


class _Search:
    """The optima of the pilot's likelihood that have been found so far."""

    def __init__(self, problem: Problem, floor: float) -> None:
        self.problem, self.objective, self.floor = problem, problem.pilot(), floor
        self.found: list[Estimation] = []
        self.failure: Exception | None = None
        self.began = False
        """Whether any search got as far as its last steps."""

    def start_from(self, start: Floats) -> None:
        problem, objective = self.problem, self.objective
        known = [each.optimum for each in self.found if each.converged]
        steps = _STEPS_OF_RIVAL if known and problem.predictor.model.is_mixture else np.inf
        try:
            theta = _ascend(objective, start, problem.optimizer, known, self.floor, steps)
            if theta is not None:
                self.began = True
                self.found.append(_diagnosed(problem, objective, objective.refined(theta)))
        except InfeasibleError as error:
            self.failure = self.failure or error

    @property
    def best(self) -> Estimation:
        if not self.found:
            raise _no_optimum(self.problem, self.failure, self.began)
        return max(self.found, key=_rank)

    def walk_along_ndt(self) -> None:
        for _ in range(_MAX_WALKS):
            best = self.best
            for start in starts_along_ndt(self.problem, self.objective, best.optimum):
                self.start_from(start)
            if self.best is best:
                break


def quick_mle(problem: Problem, first_starts: Sequence[Floats], floor: float) -> list[Estimation]:
    """The optima above the floor, from these starts and the likeliest one. The best is first."""
    search = _Search(problem, floor)
    for start in [*first_starts, next(problem.starts())]:
        search.start_from(start)
    return sorted(search.found, key=_rank, reverse=True)


def pilot_mle(problem: Problem, first_starts: Sequence[Floats] = ()) -> Estimation:
    """Search from these starts and the likeliest one. If they disagree or end badly, or the model
    fits poorly, try other starts. In a mixture, try other modes along ndt too."""
    search = _Search(problem, -np.inf)
    always = len(first_starts) + (2 if problem.predictor.model.initial else 1)
    for tried, start in enumerate(chain(first_starts, problem.starts()), 1):
        search.start_from(start)
        if tried == always and len(search.found) == 1 and _needs_no_restart(problem, search.best):
            break
    search.walk_along_ndt()
    found, best = search.found, search.best
    rivals = [x for x in found if x.optimum.sums.in_window > best.optimum.sums.in_window / 2]
    shortfall = max(x.log_likelihood for x in rivals) - best.log_likelihood
    if shortfall * search.objective.per_weight > _HIGHER:
        text = "This is a local optimum: another start rose higher, but never settled."
        best.diagnosis.notes.append(Note("local_optimum", text))
    return best


def _no_optimum(problem: Problem, failure: Exception | None, began: bool) -> Exception:
    model = problem.predictor.model
    text = f"The search {'runs to the edge of the model' if began else 'cannot start'}: {failure}."
    if model.uses("ndt") and not model.is_mixture and "ndt" not in model.free:
        text += f" The earliest time is {problem.data.summary.earliest:g} s;"
        return DataError(f'{text} if that is below ndt, lower ndt or add guess = "~ 1".')
    if "ndt_range" in model.free and not model.is_mixture:
        text += f" The earliest time is {problem.data.summary.earliest:g} s; if that is a guess,"
        return DataError(f'{text} add guess = "~ 1".')
    if began:
        return ModelError(f"{text} The data does not settle it, so simplify the model.")
    return ModelError(f"{text} Check the fixed values, the step and the time unit.")


def exact_mle(problem: Problem, found: Estimation) -> Estimation:
    """From the pilot's optimum to that of all the rows."""
    if problem.data.whole:
        return found
    whole = _diagnosed(problem, problem.full(), problem.extend(found.optimum, None, FINAL))
    whole.diagnosis.notes.extend(x for x in found.diagnosis.notes if x.code == "local_optimum")
    return whole
