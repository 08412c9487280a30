"""The simulated fit: simulate around the estimate, maximise the local model, and repeat."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace

import numpy as np

from ..data.block import Block
from ..likelihood.histograms import Bins
from ..likelihood.objective import Depth
from ..likelihood.simulated import USERS, Smoothed, coordinates, radii_for, representatives
from ..numerics.autodiff import Floats
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Cpu
from .optimize import Objective, Penalty, climb

OWN_PATHS = 5000
"""For each row, when every row is simulated: the paper's number."""
_LEVELS = ((1 / 80, 0.4, 30), (1 / 8, 0.25, 10), (1.0, 0.11, 7))
"""Share of the paths, radius in standard deviations of one row's score, and most rounds."""
_BREADTH = 0.08  # Of a pool of cells.
_SHAKES = 32


@dataclass(frozen=True)
class Plan:
    bins: Bins
    users: int | None
    """None: every row."""
    paths: int
    seed: int

    @classmethod
    def of(
        cls, bins: Bins, users: int | None, paths: int | None, seed: int, size: float, alike: bool
    ) -> Plan:
        total = np.clip(1000 * size, 6e7 if alike else 2.4e8, 3.2e8)
        return cls(bins, users, paths or (int(total / users) if users else OWN_PATHS), seed)


@dataclass
class Progress:
    """All that a resumed fit needs."""

    theta: list[float]
    sensitivities: dict[str, float] = field(default_factory=dict)
    step: list[float] | None = None
    level: int = 0
    rounds: int = 0
    paths: int = 0


@dataclass(frozen=True)
class Ending:
    theta: Floats
    law: Smoothed
    inside: bool
    """Whether the optimum lies well within the region that was simulated."""
    paths: int


def _metric(objective: Objective, block: Block, theta: Floats, radii: dict[str, float]) -> Floats:
    """A quadratic form in the coefficients that is 1 where users leave the simulated region."""
    few = block.take(np.arange(0, len(block), len(block) // 1024 + 1))
    points = coordinates(objective.layout.users(few, few.users, theta, slopes=True))
    out = np.zeros((len(theta), len(theta)))
    for axis, radius in radii.items():
        jacobian = np.zeros((len(theta), few.users))
        for name, slope in points[axis].slopes.items():
            jacobian[objective.layout.slices[name]] = few.design.get(name, 1.0) * slope
        out += jacobian @ jacobian.T / few.users / (radius + points[axis].value.std() / 2) ** 2
    return out


def _fence(centre: Floats, metric: Floats) -> Penalty:
    def penalty(theta: Floats) -> tuple[float, Floats]:
        pull = metric @ (theta - centre)
        excess = max(float(pull @ (theta - centre)) - 1, 0.0)
        return 0.01 * excess**3, 0.06 * excess**2 * pull

    return penalty


def search(
    objective: Objective,
    block: Block,
    start: Floats,
    plan: Plan,
    typical: float,
    optimizer: str,
    device: Cpu,
    checkpoint: Checkpoint,
) -> Ending:
    """`objective` is over `block`. Early rounds take long strides on few paths."""
    state = Progress(**checkpoint.read("rounds") or {"theta": start.tolist()})
    while True:
        block.memory.clear()  # A resumed fit remembers nothing either.
        theta, (share, size, most) = np.array(state.theta), _LEVELS[state.level]
        last = state.level == len(_LEVELS) - 1
        everyone = objective.layout.users(block, block.users, theta, slopes=True)
        total = plan.paths * (plan.users or block.count.sum())
        if plan.users is None and last:
            rows = np.repeat(block.user_of_row, np.ceil(block.count).astype(int))
            users = everyone.take(np.random.default_rng(0).permutation(rows))
        else:
            users = representatives(everyone, block.by_user(block.mass), plan.users or USERS)
        paths = plan.paths if last else int(min(max(share * total, 2e6), total) / users.n) + 1
        progress.stage(f"Simulating {users.n:,} users x {paths:,} paths")
        if last:  # Few rows can bear more of a polynomial's bias, and less of its noise.
            size *= float(np.clip((1e5 / objective.size) ** (1 / 6), 1, 2.2))
        radii = radii_for(users, typical, size, state.sensitivities)
        law = Smoothed.around(
            users, radii, plan.bins, paths, plan.seed, device, _BREADTH / share**0.2
        )
        progress.stage("Maximising the local model")
        metric = _metric(objective, block, theta, radii)
        local = replace(objective, law=law, penalty=_fence(theta, metric))
        best = climb(
            local,
            theta,
            optimizer,
            0.05 if last else 0.3 + 0.003 * np.sqrt(objective.size) / share**0.25,
        )
        step = best - theta
        inside = bool(step @ metric @ step < (0.5 if last else 1.0))
        turned = state.step is not None and step @ metric @ state.step < 0
        state.paths += paths * users.n
        if last and (inside or state.rounds + 1 == most):
            return Ending(best, law, inside, state.paths)
        state.theta, state.step, state.rounds = best.tolist(), step.tolist(), state.rounds + 1
        state.sensitivities = law.sensitivities(users.take(slice(0, USERS)))
        if not last and (inside or turned or state.rounds == most):
            state.level, state.rounds, state.step = state.level + 1, 0, None
        checkpoint.write("rounds", asdict(state))


def monte_carlo_meat(objective: Objective, law: Smoothed, theta: Floats, seed: int) -> Floats:
    """The covariance of the gradient over the random numbers that the simulation might have had."""
    random = np.random.default_rng([seed, 2])
    centre = objective(theta, Depth.GRADIENT).gradient
    shaken = (replace(objective, law=law.shaken(random)) for _ in range(_SHAKES))
    shifts = np.array([other(theta, Depth.GRADIENT).gradient - centre for other in shaken])
    return shifts.T @ shifts / _SHAKES
