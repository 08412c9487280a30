"""The bootstrap: each draw gives every row, or every cluster, a Poisson count, and fits again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.fit_file import Note
from ...data_schema.rows import Floats
from ..data.block import Block
from ..data.storage import InMemory, Storage, Task
from ..model.workspace import Workspace
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import uniforms
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Device, R
from ..runtime.processes import Local, Workers, resumable
from .diagnostics import Estimation
from .optimize import SETTLED, Optimum, maximize
from .problem import Fenced

DRAWS = 200
_POISSON = np.cumsum(np.exp(-1) / np.cumprod(np.maximum(np.arange(16), 1)))
"""The distribution function of a Poisson count of mean 1."""
_SENT_BYTES = 8e6
"""More rows than this take too long to send to a process for each draw."""


def _redraw(block: Block, seed: int, draw: int) -> Block:
    """A count depends on the row's place in the input, and not on the block that holds it."""
    keys = block.row if block.cluster is None else block.cluster
    count = block.count * np.searchsorted(_POISSON, uniforms(keys, [seed, draw, 1]))
    if block.cluster is None and len(repeated := np.flatnonzero(block.count > 1)):
        repeated = repeated[np.argsort(block.row[repeated])]
        random = np.random.default_rng([seed, draw, 2, int(block.row[repeated[0]])])
        count[repeated] = random.poisson(block.count[repeated])
    return replace(block, count=count)


def _on_redrawn(task: Task[R], seed: int, draw: int, block: Block, work: Workspace) -> R:
    """With a fresh workspace, so that no draw depends on those before it."""
    return task(_redraw(block, seed, draw), Workspace(work.device))


@dataclass(frozen=True)
class _Resampled:
    storage: Storage
    seed: int
    draw: int

    def map(self, task: Task[R]) -> Iterable[R]:
        return self.storage.map(partial(_on_redrawn, task, self.seed, self.draw))


def _refit(objective: Fenced, optimum: Optimum, seed: int, draw: int, on: Device) -> list[float]:
    """A draw's optimum is near the fit's, whose Hessian leads most of the way to it.

    A draw whose likelihood cannot be computed has no coefficients. One that runs off keeps those
    at which its search ended, since dropping it would make the errors look smaller.
    """
    storage = objective.storage
    if isinstance(storage, InMemory):
        storage = InMemory.of([_redraw(block, seed, draw) for block in storage.blocks], on)
    else:
        storage = _Resampled(storage, seed, draw)
    redrawn = replace(objective, storage=storage)
    try:
        found = maximize(redrawn, optimum.theta, SETTLED, known=optimum.sums)
    except InfeasibleError:
        return []
    return list(map(float, found.theta))


def workers_for(storage: Storage, device: Device, cluster: Workers | None) -> Workers:
    """Where the rows are not held here, draws take turns and each pass is shared out."""
    if not isinstance(storage, InMemory):
        return Local(device, processes=False)
    return cluster or Local(device, sum(block.bytes for block in storage.blocks) < _SENT_BYTES)


def bootstrap_covariance(
    found: Estimation, draws: int, seed: int, workers: Workers, checkpoint: Checkpoint
) -> tuple[Floats, list[Note]]:
    """Of the scaled coefficients, over the draws that could be fitted."""
    progress.stage(f"Bootstrap, {draws:,} draws")
    refit = partial(_refit, found.objective, found.optimum, seed)
    fitted = list(filter(None, resumable(refit, list(range(draws)), int, workers, checkpoint)))
    if len(fitted) < max(draws / 2, 2):
        raise DataError("Most bootstrap draws could not be fitted. Use sandwich standard errors.")
    text = f"{draws - len(fitted):,} of {draws:,} bootstrap draws could not be fitted."
    notes = [Note("failed_draws", text)] if len(fitted) < draws else []
    return np.atleast_2d(np.cov(np.transpose(fitted))), notes
