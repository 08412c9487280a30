"""The simulated fit: simulate around the estimate, maximise the local model, and repeat."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.rows import Floats
from ..likelihood.histograms import Simulation
from ..likelihood.objective import Order, RowSum
from ..likelihood.options import OWN_PATHS, USERS, MethodOptions
from ..likelihood.own_paths import own_paths_loglik
from ..likelihood.representatives import coordinates, radii_for, representatives
from ..likelihood.simulated import FINE, Smoothed
from ..model.predictors import by_linear
from ..numerics.arrays import every_nth
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from .diagnostics import Estimation, diagnose
from .information import cap_information
from .optimize import Optimum, maximize
from .problem import Penalty, Problem


class _Level(NamedTuple):
    """Early rounds take long strides on few paths."""

    share: float
    """Of the paths."""
    radius: float
    """Of the simulated region, in standard deviations of one row's score."""
    rounds: int
    """At most."""


_LEVELS = (_Level(1 / 80, 0.4, 30), _Level(1 / 8, 0.25, 10), _Level(1.0, 0.11, 7))
_PATHS_PER_ROW, _MAX_PATHS = 1000, 3.2e8
_LEAST_PATHS, _LEAST_PATHS_OF_ALIKE, _LEAST_EARLY_PATHS = 2.4e8, 6e7, 2e6
"""In a round. With these, the Monte Carlo error is a small part of a standard error."""
_BREADTH = 0.08
"""Of a pool of cells, in the last rounds."""
_MANY_ROWS, _MAX_WIDENING = 1e5, 2.2
"""A wider region gives the polynomial more bias and less noise. Fewer rows have larger errors, in
which more bias is lost, so their last region is widened by up to this factor."""
_PENALTY = 0.01
"""For each row, at twice the region's squared radius: about what leaving it could seem to gain."""
_FINAL = 1e-3
"""Standard errors. This is far inside the Monte Carlo error."""
_RESAMPLES, _VALUE_RESAMPLES = 32, 12
"""For the Monte Carlo error of the estimates, and for that of the log-likelihood."""
_MAX_OWN_ROWS = 1e6


def _planned(problem: Problem, options: MethodOptions) -> Simulation:
    """The simulation that is used in the last rounds."""
    data, users = problem.data, options.representatives
    if users is None and (not data.whole or data.summary.count > _MAX_OWN_ROWS):
        raise ModelError('users = "all" simulates one batch of rows at most. Fit a sample.')
    least = _LEAST_PATHS_OF_ALIKE if data.pilot.design.n == 1 else _LEAST_PATHS
    total = np.clip(_PATHS_PER_ROW * data.summary.effective_n, least, _MAX_PATHS)
    paths = options.paths or (int(total / users) if users else OWN_PATHS)
    return Simulation(problem.bins, paths, options.seed, problem.device)


@dataclass
class _State:
    """All that a resumed fit needs."""

    theta: list[float]
    sensitivities: dict[str, float] = field(default_factory=dict)
    step: list[float] | None = None
    level: int = 0
    rounds: int = 0
    paths: int = 0


def _metric(problem: Problem, theta: Floats, radii: dict[str, float]) -> Floats:
    """A quadratic form in the coefficients that is 1 where users leave the simulated region."""
    block, predictor = problem.data.pilot, problem.predictor
    design = block.take(np.arange(len(block))[every_nth(len(block), 1024)]).design
    values = predictor.values(design, theta, slopes=True)
    points, stretches = coordinates(values), predictor.stretches(values)
    out = np.zeros((len(theta), len(theta)))
    for axis, radius in radii.items():
        slopes = by_linear(points[axis].broadcast(design.n).slopes, stretches)
        jacobian = predictor.scores(design, slice(None), slopes)
        out += jacobian @ jacobian.T / design.n / (radius + points[axis].value.std() / 2) ** 2
    return out


def _region_penalty(centre: Floats, metric: Floats) -> Penalty:
    """Nothing within the simulated region, and a smooth, steep rise beyond it."""

    def penalty(theta: Floats) -> tuple[float, Floats]:
        pull = metric @ (theta - centre)
        excess = max(float(pull @ (theta - centre)) - 1, 0.0)
        return _PENALTY * excess**3, 6 * _PENALTY * excess**2 * pull

    return penalty


def _rounds(
    problem: Problem, plan: Simulation, count: int | None, start: Floats, checkpoint: Checkpoint
) -> tuple[_State, Smoothed, bool]:
    """The last state and local model, and whether the optimum lies well within its region.

    `count` is that of the users, or None for every row.
    """
    state = _State(**checkpoint.read("rounds") or {"theta": start.tolist()})
    block, n = problem.data.pilot, problem.pilot().effective_n
    weight = block.by_pattern(block.row_weight)
    while True:
        theta, (share, size, most) = np.array(state.theta), _LEVELS[state.level]
        last = state.level == len(_LEVELS) - 1
        everyone = problem.predictor.values(block.design, theta, slopes=True)
        if count is None and last:
            rows = np.repeat(block.pattern_of_row, np.ceil(block.count).astype(int))
            users = everyone.take(np.random.default_rng(0).permutation(rows))
        else:
            users = representatives(everyone, weight, count or USERS)
        if last:
            paths, tolerance = plan.paths, 0.05
            size *= float(np.clip((_MANY_ROWS / n) ** (1 / 6), 1, _MAX_WIDENING))
        else:  # There is no use in coming nearer than the local model's own error.
            total = plan.paths * (count or block.count.sum())
            paths = int(min(max(share * total, _LEAST_EARLY_PATHS), total) / users.n) + 1
            tolerance = 0.3 + 0.003 * np.sqrt(n) / share**0.25
        progress.stage(f"Simulating {users.n:,} x {paths:,} paths")
        radii = radii_for(users, problem.typical_time, size, state.sensitivities)
        times = Smoothed.around(users, radii, plan._replace(paths=paths), _BREADTH / share**0.2)
        progress.stage("Maximising the local model")
        metric = _metric(problem, theta, radii)
        local = replace(problem.pilot(times.law), penalty=_region_penalty(theta, metric))
        best = maximize(local, theta, tolerance, problem.optimizer).theta
        step = best - theta
        inside = bool(step @ metric @ step < (0.5 if last else 1.0))
        turned = state.step is not None and step @ metric @ state.step < 0
        state.theta, state.step, state.rounds = best.tolist(), step.tolist(), state.rounds + 1
        state.paths += paths * users.n
        if last and (inside or state.rounds == most):
            return state, times, inside
        state.sensitivities = times.sensitivities(users.take(slice(0, USERS)))
        if not last and (inside or turned or state.rounds == most):
            state.level, state.rounds, state.step = state.level + 1, 0, None
        checkpoint.write("rounds", asdict(state))


def _under_resampling(
    problem: Problem, times: Smoothed, theta: Floats, order: Order, seed: Sequence[int], count: int
) -> Floats:
    """How the value and gradient of all the rows would differ under other random numbers."""
    pilot, random = problem.pilot(times.law), np.random.default_rng(seed)
    laws = [times.law, *(times.resampled(random).law for _ in range(count))]
    sums = (replace(pilot, units=RowSum(problem.predictor, law))(theta, order) for law in laws)
    centre, *others = (np.append(each.value, each.gradient) for each in sums)
    return np.asarray((others - centre) * problem.data.summary.total_weight / pilot.total_weight)


def _final_value(
    problem: Problem, plan: Simulation, count: int | None, theta: Floats
) -> tuple[float, dict[str, float]]:
    """The log-likelihood from fresh paths at the estimate itself, in fine cells."""
    progress.stage("The log-likelihood at the estimate")
    block, seed = problem.data.pilot, plan.seed + 1
    everyone = problem.predictor.values(block.design, theta)
    if count is None:
        logs = own_paths_loglik(block, everyone, plan._replace(seed=seed))
        return float(logs @ block.row_weight), {"total_paths": plan.paths * len(block)}
    users = representatives(everyone, block.by_pattern(block.row_weight), count)
    paths = plan.paths // 2 + 1
    times = Smoothed.around(users, {}, plan._replace(paths=paths, seed=seed), FINE)
    shifts = _under_resampling(problem, times, theta, Order.VALUE, [seed], _VALUE_RESAMPLES)[:, 0]
    facts = {"total_paths": paths * users.n, "log_likelihood_mc_se": float(shifts.std(ddof=1))}
    objective = problem.full(times.law)
    return objective.without_prior(objective(theta, Order.VALUE).value, theta), facts


def simulated_mle(
    problem: Problem, options: MethodOptions, start: Floats, checkpoint: Checkpoint
) -> Estimation:
    plan, count = _planned(problem, options), options.representatives
    state, times, inside = _rounds(problem, plan, count, start, checkpoint)
    progress.stage("Standard errors")
    theta, pilot = np.array(state.theta), problem.pilot(times.law)
    objective = problem.full(times.law)
    if not inside:  # The local model says nothing of an optimum beyond its region.
        optimum = Optimum(theta, objective(theta, Order.HESSIAN), np.inf)
    elif problem.data.whole:
        optimum = pilot.refined(theta, _FINAL)
    else:
        optimum = problem.extend(pilot.refined(theta, _FINAL), times.law, _FINAL)
    optimum, theta = optimum._replace(sums=cap_information(optimum.sums)), optimum.theta
    diagnosis = diagnose(objective, optimum, problem.data)
    shifts = _under_resampling(problem, times, theta, Order.GRADIENT, [plan.seed, 2], _RESAMPLES)
    moves = shifts[:, 1:] @ diagnosis.bread
    value, facts = _final_value(problem, plan, count, theta)
    facts["total_paths"] += state.paths
    users = count or int(problem.data.summary.count)
    facts = {"users": users, "paths": plan.paths, "bin_width": plan.bins.width} | facts
    return Estimation(objective, optimum, diagnosis, value, moves.T @ moves / _RESAMPLES, facts)
