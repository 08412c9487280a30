"""The paper's estimator: the frequency of a row's cell among paths of its own."""

from dataclasses import dataclass

import numpy as np

from ...data_schema.rows import Floats, Ints
from ..data.block import Block
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics.autodiff import Dual
from ..observation.delayed import Delayed
from ..observation.outcomes import Outcomes
from ..observation.response_times import OfValues
from ..runtime import progress
from .histograms import CHUNK_CELLS, Bins, Simulation

_EMPTY = 0.5
"""An empty cell counts as this much of a path."""


def own_paths_loglik(block: Block, values: ParameterValues, simulation: Simulation) -> Floats:
    """Each row's log-likelihood."""
    bins, paths, _, device = simulation
    observation, cell = bins.observation, bins.cell(block.choice, block.time)
    processes, size = observation.family.processes(values), max(CHUNK_CELLS // bins.cells, 1)
    parts = []
    for low in range(0, len(block), size):
        rows, first = slice(low, low + size), int(block.row[0]) + low
        own = processes[block.pattern_of_row[rows]]
        with progress.part(len(own) / len(block)):
            counts = simulation.counts(own, first)
        begun = paths - counts[:, bins.immediate].sum(1)
        parts.append([counts[np.arange(len(counts)), cell[rows]], counts[:, bins.later], begun])
    same, later, begun = np.hstack(parts)
    shares = np.maximum([same, later, begun - later], _EMPTY) / np.maximum(begun, 1)
    times = _Frequencies(observation.family, 0.0, bins, *np.log(shares))
    each = values.take(block.pattern_of_row)
    outcomes = block.outcomes._replace(pattern=None)
    return observation.of(times).loglik(each, outcomes, Workspace(device)).rows.value


@dataclass(frozen=True)
class _Frequencies(Delayed):
    """Serves the likelihood of the rows that were simulated, each with a pattern of its own.

    It borrows `between` and `log_immediate` from the exact law, and no likelihood calls those.
    """

    bins: Bins
    log_own: Floats
    log_later: Floats
    log_decided: Floats

    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        return Dual(self.log_own).take(rows.pattern) + self.bins.log_share(rows.time)

    def log_within(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        return Dual(self.log_decided)

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        return Dual(self.log_later)

    def per_row(
        self, function: OfValues, values: ParameterValues, pattern: Ints | None, work: Workspace
    ) -> Dual:
        """Frequencies are not smooth, so they are not interpolated."""
        return function(values).take(pattern)
