"""The bootstrap: each draw gives every row, or every cluster, a Poisson count, and fits again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from . import progress
from .blocks import Block, fingerprints
from .checkpoint import Checkpoint
from .device import Cpu
from .dual import Floats
from .sample import Resident, Sample
from .search import Objective, Summit, climb, newton_matrix
from .sums import Depth
from .users import InfeasibleError

R = TypeVar("R")
_POISSON = np.cumsum(np.exp(-1) / np.cumprod(np.maximum(np.arange(16), 1)))


@dataclass(frozen=True)
class _Redrawn(Generic[R]):
    """A task, on its block's rows as one draw counts them."""

    task: Callable[[Block, Cpu], R]
    seed: int
    draw: int

    def __call__(self, block: Block, device: Cpu) -> R:
        return self.task(_redraw(block, self.seed, self.draw), device)


def _redraw(block: Block, seed: int, draw: int) -> Block:
    if block.cluster is None:
        first = fingerprints([block.time[:64], block.row[:64]], min(len(block), 64))
        count = (
            np.random.default_rng([seed, draw, int(first.sum())]).poisson(block.count).astype(float)
        )
    else:
        salts = (
            np.random.default_rng([seed, draw]).integers(2**63, size=(2, 1)).repeat(len(block), 1)
        )
        luck = fingerprints([block.cluster, *salts], len(block)) / 2.0**64
        count = block.count * np.searchsorted(_POISSON, luck)
    return replace(block, count=count, memory={})


@dataclass(frozen=True)
class _Resampled:
    sample: Sample
    seed: int
    draw: int

    def map(self, task: Callable[[Block, Cpu], R]) -> Iterable[R]:
        return self.sample.map(_Redrawn(task, self.seed, self.draw))


@dataclass(frozen=True)
class Refit:
    """Fits one draw. It is self-contained, so that any process can run it."""

    objective: Objective
    summit: Summit
    seed: int

    def __call__(self, draw: int) -> list[float] | None:
        sample = self.objective.sample
        if isinstance(sample, Resident):
            sample = replace(sample, blocks=[_redraw(b, self.seed, draw) for b in sample.blocks])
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


Spread = Callable[[Refit, range], Iterator[list[float] | None]]
"""Runs the draws somewhere, and yields their results in order."""


def bootstrap(refit: Refit, draws: int, checkpoint: Checkpoint, spread: Spread) -> Floats:
    """The estimates of the draws that could be fitted: (draws, coefficients)."""
    done = checkpoint.read("bootstrap") or []
    progress.stage(f"Bootstrap, {draws:,} draws")
    progress.tick(len(done) / draws)
    for theta in spread(refit, range(len(done), draws)):
        done.append(theta)
        progress.tick(1 / draws)
        if len(done) % max(draws // 100, 1) == 0:
            checkpoint.write("bootstrap", done)
    return np.array([theta for theta in done if theta is not None])
