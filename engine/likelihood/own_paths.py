"""The paper's estimator: the frequency of a row's cell among paths of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...data_schema.rows import Floats, Ints
from ..data.block import Block
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics.autodiff import Dual
from ..observation.outcomes import Chances, OfValues, Outcomes
from ..observation.response_times import ResponseTimes
from ..runtime import progress
from .histograms import CHUNK_CELLS, Bins, Simulation

_EMPTY = 0.5
"""An empty cell counts as this much of a path."""


def own_paths_loglik(block: Block, values: ParameterValues, simulation: Simulation) -> Floats:
    """Each row's log-likelihood."""
    bins, paths, _, device = simulation
    family, size = bins.observation.family, max(CHUNK_CELLS // bins.cells, 1)
    processes, parts = family.processes(values), []
    for low in range(0, len(block), size):
        rows = block.outcomes.take(np.arange(low, min(low + size, len(block))))
        with progress.part(len(rows.time) / len(block)):
            counts = simulation.counts(processes[rows.pattern], int(block.row[0]) + low)
        begun = np.maximum(paths - counts[:, bins.immediate].sum(1), 1)
        law = bins.observation.of(_Frequencies(family, 0.0, bins, counts, begun))
        own = values.take(rows.pattern), rows._replace(pattern=np.arange(len(counts)))
        parts.append(law.loglik(*own, Workspace(device)).rows.value)
    return np.concatenate(parts)


@dataclass(frozen=True)
class _Frequencies(ResponseTimes):
    """Serves the likelihood of the rows that were simulated, each with a pattern of its own."""

    bins: Bins
    counts: NDArray[np.uint32]
    begun: Floats
    """How many of each row's paths started between the barriers."""

    @property
    def tick(self) -> float:
        return self.bins.width

    def _log_frequency(self, counts: ArrayLike, pattern: Ints | None = None) -> Floats:
        return np.log(np.maximum(counts, _EMPTY) / self.begun[pattern].ravel())

    def _by_choice(self, after: float, until: float | None) -> Floats:
        by_cell = self.counts.reshape(len(self.counts), self.family.choices, -1)
        return np.asarray(by_cell @ self.bins.between(after, until)[0])

    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        same = self.counts[rows.pattern, self.bins.cell(rows.choice, rows.time)]
        return Dual(self._log_frequency(same, rows.pattern) + self.bins.log_share(rows.time))

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        later = self.counts[:, self.bins.later] + self._by_choice(limit, None).sum(1)
        return Dual(self._log_frequency(later))

    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        """No likelihood reads the mean times."""
        counts = self._by_choice(after, until)
        counts[~counts.any(1)] = _EMPTY / self.family.choices
        return Chances(Dual(np.log(counts / self.begun[:, None])), Dual(np.nan))

    def log_immediate(self, values: ParameterValues) -> Dual | None:
        return None

    def per_row(
        self, function: OfValues, values: ParameterValues, pattern: Ints | None, work: Workspace
    ) -> Dual:
        """Frequencies are not smooth, so they are not interpolated."""
        return function(values).take(pattern)
