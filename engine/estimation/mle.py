"""The maximum of the likelihood, by each method."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data_schema.errors import DataError, ModelError
from ...kernels.process import Care
from ..data.storage import Data, Resident, Sample
from ..families.diffusion.family import Exact
from ..families.diffusion.start_values import starting_points, time_quantiles
from ..likelihood.histograms import Bins
from ..likelihood.objective import Depth
from ..likelihood.simulated import OwnPaths, Smoothed, representatives
from ..model.parameters import InfeasibleError
from ..model.predictors import Observation
from ..numerics.autodiff import Floats
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Cpu
from ..runtime.options import Settings
from . import simulated_mle as rounds
from .diagnostics import Diagnosis, diagnose, misfit, vague
from .optimize import KnownSummit, Objective, Summit, cautious, climb, polish
from .path_check import crosscheck
from .problem import extend


@dataclass(frozen=True)
class Estimation:
    """Coefficients here are standardised."""

    objective: Objective
    summit: Summit
    diagnosis: Diagnosis
    log_likelihood: float
    monte_carlo: Floats | None = None
    """The covariance that is due to the simulation's random numbers."""
    simulation: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    data: Data
    sample: Sample
    device: Cpu
    optimizer: str

    @property
    def observation(self) -> Observation:
        return Observation.of(self.data.scaling.layout.model, self.data.census.latest)

    @property
    def full(self) -> Objective:
        census = self.data.census
        return Objective(
            self.sample, self.data.scaling.layout, Exact(self.observation), census.mass, census.size
        )

    @property
    def pilot(self) -> Objective:
        if self.data.whole:
            return self.full
        block = self.data.pilot
        mass = block.mass.sum()
        size = self.data.census.size * mass / self.data.census.mass
        return replace(self.full, sample=Resident([block], self.device), mass=mass, size=size)

    @property
    def typical_time(self) -> float:
        return float(time_quantiles(self.data.pilot, [0.5])[0])

    @property
    def bins(self) -> Bins:
        return Bins.covering(self.observation, self.typical_time, self.data.census.latest)

    def starts(self) -> list[Floats]:
        return starting_points(self.data.scaling, self.data.pilot, self.data.census.earliest)

    def steadied(self, summit: Summit) -> Summit:
        """Where the density sets in sharply after ndt, single rows bend the likelihood."""
        return summit._replace(sums=cautious(summit.sums)) if self.observation.onset else summit

    def diagnose(self, objective: Objective, summit: Summit) -> Diagnosis:
        return diagnose(objective, summit, self.data.scaling, self.data.pilot)


def _ascend(objective: Objective, theta: Floats, problem: Problem) -> Floats:
    """Most of the way on a rough likelihood, which is two or three times as fast."""
    rough = objective.taking(Care.ROUGH)
    theta = climb(rough, theta, problem.optimizer, max(0.3, 0.01 * np.sqrt(objective.size)))
    return climb(objective, theta, problem.optimizer)


def _reassuring(objective: Objective, found: list[tuple[Summit, Diagnosis]]) -> bool:
    if len(found) != 1:
        return False
    summit, diagnosis = found[0]
    doubtful = misfit(summit.sums, objective.size) or vague(objective, diagnosis)
    return diagnosis.converged and not doubtful


def _best_summit(problem: Problem) -> tuple[Summit, Diagnosis]:
    """Climb from Lemma 1. If that ends badly, or the model fits poorly, try further starts."""
    objective, failure = problem.pilot, None
    found: list[tuple[Summit, Diagnosis]] = []
    for tried, start in enumerate(problem.starts()):
        known = [summit for summit, diagnosis in found if diagnosis.converged]
        if tried == 1 + bool(objective.layout.model.initial) and _reassuring(objective, found):
            break
        try:
            theta = _ascend(replace(objective, known=known), start, problem)
            value = objective.taking(Care.PRECISE)(theta, Depth.VALUE).value if known else 0.0
            gains = [value - summit.sums.value for summit in known]
            if not gains or min(gains) * objective.size / objective.mass > 0.01:
                summit = problem.steadied(polish(objective, theta))
                found.append((summit, problem.diagnose(objective, summit)))
        except KnownSummit:
            continue
        except InfeasibleError as error:
            failure = failure or error
    if not found:
        raise _no_start(problem, failure)
    summit, diagnosis = max(found, key=lambda pair: (pair[1].converged, pair[0].sums.value))
    rivals = [s.sums.value for s, _ in found if s.sums.decided > 0.5 * summit.sums.decided]
    if (max(rivals) - summit.sums.value) * objective.size / objective.mass > 1:
        note = "This is a local optimum: another start rose higher, but never settled."
        diagnosis = replace(diagnosis, notes=[*diagnosis.notes, note])
    return summit, diagnosis


def _no_start(problem: Problem, failure: Exception | None) -> Exception:
    model = problem.data.scaling.layout.model
    if model.uses("ndt") and not model.uses("lapse") and "ndt" not in model.free:
        return DataError(
            f"The search cannot start: {failure}. The earliest time is "
            f"{problem.data.census.earliest:g} s; "
            'if that is below ndt, lower ndt or add lapse = "~ 1".'
        )
    return ModelError(
        f"The search cannot start: {failure}. Check the fixed values, the step and the time unit."
    )


def exact(problem: Problem) -> Estimation:
    progress.stage("Searching")
    summit, diagnosis = _best_summit(problem)
    if not problem.data.whole:
        summit = extend(problem.full, problem.pilot, summit, problem.optimizer, 3e-7)
        summit = problem.steadied(summit)
        diagnosis = problem.diagnose(problem.full, summit)
    return Estimation(problem.full, summit, diagnosis, summit.sums.value)


def check(problem: Problem, theta: Floats, seed: int) -> dict[str, Any]:
    progress.stage("Checking against simulated paths")
    block = problem.data.pilot
    users = problem.data.scaling.layout.users(block, block.users, theta)
    return crosscheck(block, users, problem.bins, seed, problem.device)


def simulated(problem: Problem, settings: Settings, checkpoint: Checkpoint) -> Estimation:
    data, device, bins = problem.data, problem.device, problem.bins
    block = data.pilot
    if settings.users == "all" and (not data.whole or data.census.count > 1e6):
        raise ModelError(
            'users = "all" simulates up to 262,144 distinct rows. Fit a sample of them.'
        )
    plan = rounds.Plan.of(
        bins,
        settings.representatives,
        settings.paths,
        settings.seed,
        data.census.size,
        block.users == 1,
    )
    end = rounds.search(
        problem.pilot,
        block,
        problem.starts()[0],
        plan,
        problem.typical_time,
        problem.optimizer,
        device,
        checkpoint,
    )
    progress.stage("Standard errors")
    objective, pilot = replace(problem.full, law=end.law), replace(problem.pilot, law=end.law)
    summit = (
        polish(pilot, end.theta, goal=1e-3)
        if end.inside
        else Summit(end.theta, pilot(end.theta, Depth.HESSIAN), np.inf)
    )
    if not data.whole:
        summit = extend(objective, pilot, summit, problem.optimizer, 1e-3)
    summit = summit._replace(sums=cautious(summit.sums))
    diagnosis = problem.diagnose(objective, summit)
    meat = (
        rounds.monte_carlo_meat(pilot, end.law, summit.theta, settings.seed)
        * (objective.mass / pilot.mass) ** 2
    )

    value, facts = _simulated_value(problem, plan, summit.theta)
    facts["total_paths"] += end.paths
    noise = diagnosis.bread @ meat @ diagnosis.bread
    return Estimation(objective, summit, diagnosis, value, noise, facts)


def _simulated_value(
    problem: Problem, plan: rounds.Plan, theta: Floats
) -> tuple[float, dict[str, float]]:
    """The log-likelihood from fresh paths at the estimate itself, in fine cells."""
    progress.stage("The log-likelihood at the estimate")
    block, objective, seed = problem.data.pilot, problem.full, plan.seed + 1
    facts = {
        "users": plan.users or int(problem.data.census.count),
        "paths": plan.paths,
        "bin_width": plan.bins.width,
    }
    if plan.users is None:
        own = replace(objective, law=OwnPaths(plan.bins, plan.paths, seed))
        return own(theta, Depth.VALUE).value, facts | {"total_paths": plan.paths * len(block)}
    everyone = objective.layout.users(block, block.users, theta)
    users = representatives(everyone, block.by_user(block.mass), plan.users)
    paths, random = plan.paths // 2 + 1, np.random.default_rng(seed)
    law = Smoothed.around(users, {}, plan.bins, paths, seed, problem.device, 0.02)
    shaken = [
        replace(problem.pilot, law=law.shaken(random))(theta, Depth.VALUE).value for _ in range(12)
    ]
    error = float(np.std(shaken, ddof=1) * objective.mass / problem.pilot.mass)
    facts |= {"total_paths": paths * users.n, "log_likelihood_mc_se": error}
    return replace(objective, law=law)(theta, Depth.VALUE).value, facts
