"""What becomes of late responses: nothing, a window hides them, or a deadline ends them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data_schema.rows import UNDECIDED, Choices, Floats
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from .outcomes import Chances, Draws, Outcomes, RowLoglik
from .response_times import ResponseTimes

_SLACK = 1 + 1e-9
"""A whole number of steps can exceed a limit by rounding alone."""


@dataclass(frozen=True)
class Unlimited:
    """Every response is seen, however late."""

    inner: ResponseTimes

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        return RowLoglik(self.inner.log_density(values, rows, work))

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        return self.inner.chances(values, after, None, work)

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        return self.inner.sample(values, draws, None)


@dataclass(frozen=True)
class Truncated:
    """Only responses within the window are seen, so a row's likelihood is f / F(window)."""

    inner: ResponseTimes
    window: float

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        log_within = partial(self.inner.log_within, limit=self.window, work=work)
        within = self.inner.per_row(log_within, values, rows.pattern, work)
        loglik = self.inner.log_density(values, rows, work) - within
        return RowLoglik(loglik, np.exp(within.value))

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        return self.inner.chances(values, after, self.window, work)

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        return self.inner.sample(values, draws, self.window, latest=self.window * _SLACK)


@dataclass(frozen=True)
class Censored:
    """A row with no response by the deadline is undecided. Its likelihood is 1 - F(deadline)."""

    inner: ResponseTimes
    deadline: float

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        undecided = rows.choice == UNDECIDED
        if not undecided.any():
            return RowLoglik(self.inner.log_density(values, rows, work))
        late, decided = np.flatnonzero(undecided), np.flatnonzero(~undecided)
        log_survival = partial(self.inner.log_survival, limit=self.deadline, work=work)
        parts = [(late, self.inner.per_row(log_survival, values, rows.take(late).pattern, work))]
        if len(decided):
            parts.append((decided, self.inner.log_density(values, rows.take(decided), work)))
        return RowLoglik(ad.scatter(len(undecided), parts))

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        decided = self.inner.chances(values, after, self.deadline, work)
        return decided._replace(log_undecided=self.inner.log_survival(values, self.deadline, work))

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        choice, time = self.inner.sample(values, draws, self.deadline)
        late = time > self.deadline * _SLACK
        choice[late], time[late] = UNDECIDED, np.nan
        return choice, time
