"""What a model expects of each pattern: the chance of each choice in each stretch of time.

A row's kind is its choice with its stretch, or else being undecided. The kinds of the lower choice
come first, then those of the upper one, and the undecided last.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...data_schema.rows import (
    EDGE_TOLERANCE,
    LOWER,
    UNDECIDED,
    UPPER,
    Covariates,
    Floats,
    Ints,
    Mask,
)
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..likelihood.specified import Specified
from ..model.parameters import ParameterValues
from ..model.workspace import Accuracy, Workspace
from ..numerics.arrays import every_nth, quantiles
from ..numerics.autodiff import Dual
from ..observation.outcomes import OutcomeModel, Outcomes
from ..runtime.device import Device

JUST_AFTER_ZERO = 1e-12
"""Data has no decision at time 0, so a model that can make one is asked about later ones."""
_LEVELS = [0.1, 0.3, 0.5, 0.7, 0.9]
"""The quantiles of all response times that part the stretches."""
_QUANTILE_ROWS = 4096
_TOLERANCE = 2e-5
"""Of an expected share."""


class Share(NamedTuple):
    """The rows of some kinds, as a share of those of more kinds."""

    outcome: int
    by_time: float | None
    part: Mask
    whole: Mask


class Kinds(NamedTuple):
    model: Model
    edges: Floats

    @classmethod
    def of(cls, model: Model, block: Block) -> "Kinds":
        """With edges near the quantiles, and between two of the times that rows can have."""
        decided, recording = np.flatnonzero(block.choice != UNDECIDED), model.recording
        if not len(few := decided[every_nth(len(decided), _QUANTILE_ROWS)]):
            return cls(model, np.zeros(0))
        times = np.unique(block.time[few])
        edges = quantiles(block.time[few], block.row_weight[few], _LEVELS)
        edges = edges[edges < times[-1]]
        if grid := recording.grid:
            edges = grid.interval(grid.multiple(edges))[1]
        elif not model.step:
            edges = (edges + times[np.searchsorted(times, edges, "right")]) / 2
        inside = (edges > recording.after) & (edges < (recording.until or np.inf))
        return cls(model, np.unique(edges[inside]))

    @property
    def stretches(self) -> int:
        return len(self.edges) + 1

    def of_rows(self, block: Block) -> Ints:
        stretch = (block.time > self.edges[:, None] * (1 + EDGE_TOLERANCE)).sum(0)
        decided = block.choice * self.stretches + stretch
        return np.where(block.choice == UNDECIDED, 2 * self.stretches, decided)

    def shares(self) -> list[Share]:
        """The rates, and for each choice the share of its times up to each edge."""
        choice = np.append(np.repeat([LOWER, UPPER], self.stretches), UNDECIDED)
        stretch = np.arange(len(choice)) % self.stretches
        rates = [UPPER, UNDECIDED] if self.model.deadline else [UPPER]
        return [Share(k, None, choice == k, np.ones(len(choice), bool)) for k in rates] + [
            Share(k, float(edge), (choice == k) & (stretch <= j), choice == k)
            for k in (LOWER, UPPER)
            for j, edge in enumerate(self.edges)
        ]

    def expected(self, specified: Specified, design: Covariates, device: Device) -> Floats:
        """Of shape (patterns, kinds)."""
        work = Workspace(device, Accuracy.ROUGH)
        lattice = work.lattice("kinds", _TOLERANCE, checked=2 * self.stretches + 1)
        at_points = partial(self._chances, specified.observation.exact, work)
        chances = lattice.per_pattern(at_points, specified.values(design))
        return np.array([x.broadcast(design.n).value for x in chances]).clip(0).T

    def _chances(self, law: OutcomeModel, work: Workspace, points: ParameterValues) -> list[Dual]:
        """The last stretch of each choice has what the earlier ones leave."""
        edges, recording = self.edges, self.model.recording
        whole = law.chances(points, JUST_AFTER_ZERO if self.model.decides_at_once else 0.0, work)
        log_mass, _, log_undecided = whole.scaled(-whole.log_total)
        choice, stretch, pattern = np.indices((2, len(edges), points.n)).reshape(3, -1)
        since = np.append(recording.after, edges)[stretch]
        rows = Outcomes(pattern, choice.astype(np.int8), edges[stretch], since)
        logs = law.loglik(points, rows, work).rows.value if len(edges) else np.zeros(0)
        early = np.exp(logs) * recording.shows(rows.choice, rows.time)
        early = early.reshape(2, len(edges), points.n)
        late = np.exp(log_mass.value.T) - early.sum(1)
        masses = *early[LOWER], late[LOWER], *early[UPPER], late[UPPER], np.exp(log_undecided.value)
        return list(map(Dual, masses))
