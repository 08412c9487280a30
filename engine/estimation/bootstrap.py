"""The bootstrap: each draw gives every row, or every cluster, a Poisson count, and fits again."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from ...data_schema.errors import DataError
from ..data.block import Block, uniforms
from ..data.storage import Resident, Sample
from ..likelihood.objective import Depth
from ..model.parameters import InfeasibleError
from ..numerics.autodiff import Floats
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Cpu
from ..runtime.processes import Local, Workers, resumable
from .mle import Estimation
from .optimize import Objective, Summit, climb, newton_matrix

R = TypeVar("R")
DRAWS = 200
_POISSON = np.cumsum(np.exp(-1) / np.cumprod(np.maximum(np.arange(16), 1)))
_SENT_BYTES = 8e6  # More rows than this take too long to send to a process for each draw.


def _redraw(block: Block, seed: int, draw: int) -> Block:
    """A count depends on the row's place in the input, and not on the block that holds it."""
    keys = block.row if block.cluster is None else block.cluster
    count = block.count * np.searchsorted(_POISSON, uniforms(keys, [seed, draw, 1]))
    if block.cluster is None and len(repeated := np.flatnonzero(block.count > 1)):
        repeated = repeated[np.argsort(block.row[repeated])]
        random = np.random.default_rng([seed, draw, 2, int(block.row[repeated[0]])])
        count[repeated] = random.poisson(block.count[repeated])
    return replace(block, count=count, memory={})


@dataclass(frozen=True)
class _Redrawn(Generic[R]):
    """A task, on its block's rows as one draw counts them."""

    task: Callable[[Block, Cpu], R]
    seed: int
    draw: int

    def __call__(self, block: Block, device: Cpu) -> R:
        return self.task(_redraw(block, self.seed, self.draw), device)


@dataclass(frozen=True)
class _Resampled:
    sample: Sample
    seed: int
    draw: int

    def map(self, task: Callable[[Block, Cpu], R]) -> Iterable[R]:
        return self.sample.map(_Redrawn(task, self.seed, self.draw))


@dataclass(frozen=True)
class Refit:
    """Fits one draw. With rows that are held in memory, any process can run it."""

    objective: Objective
    summit: Summit
    seed: int

    def __call__(self, draw: int, device: Cpu) -> list[float] | None:
        sample = self.objective.sample
        if isinstance(sample, Resident):
            sample = Resident([_redraw(b, self.seed, draw) for b in sample.blocks], device)
        else:
            sample = _Resampled(sample, self.seed, draw)
        objective = replace(self.objective, sample=sample)
        try:
            theta = self._newton(objective)
            theta = climb(objective, self.summit.theta, "bfgs", 0.01) if theta is None else theta
        except InfeasibleError:
            return None
        return list(map(float, theta))

    def _newton(self, objective: Objective) -> Floats | None:
        """A draw's optimum is near the fit's, whose Hessian nearly always leads to it."""
        theta, inverse, last = self.summit.theta, newton_matrix(self.summit.sums), np.inf
        while sums := objective.attempt(theta, Depth.GRADIENT):
            step = inverse @ sums.gradient
            distance = float(np.sqrt(abs(step @ sums.gradient) * objective.size / objective.mass))
            if distance < 0.02:
                return theta + step
            if not distance < 0.8 * last:
                break
            theta, last = theta + step, distance
        return None


def _workers(sample: Sample, device: Cpu, cluster: Workers | None) -> Workers:
    """Where the rows are not held here, draws take turns and each pass is shared out."""
    if not isinstance(sample, Resident):
        return Local(device, processes=False)
    return cluster or Local(device, sum(block.bytes for block in sample.blocks) < _SENT_BYTES)


def bootstrap_covariance(
    found: Estimation,
    draws: int,
    seed: int,
    device: Cpu,
    cluster: Workers | None,
    checkpoint: Checkpoint,
    notes: list[str],
) -> Floats:
    """Of the standardised coefficients, over the draws that could be fitted."""
    progress.stage(f"Bootstrap, {draws:,} draws")
    refit = Refit(found.objective, found.summit, seed)
    workers = _workers(found.objective.sample, device, cluster)
    fitted = [theta for theta in resumable(refit, range(draws), int, workers, checkpoint) if theta]
    if len(fitted) < max(draws / 2, 2):
        raise DataError("Most bootstrap draws could not be fitted. Use sandwich standard errors.")
    if len(fitted) < draws:
        notes.append(f"{draws - len(fitted):,} of {draws:,} bootstrap draws could not be fitted.")
    return np.atleast_2d(np.cov(np.transpose(fitted)))
