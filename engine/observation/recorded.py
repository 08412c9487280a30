"""From responses to rows: a window hides some, a deadline ends others, and times are rounded."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data_schema.rows import UNDECIDED, Choices, Floats, Mask
from ...data_schema.spec.recording import Recording
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from .outcomes import Chances, Draws, Outcomes, Responses, RowLoglik
from .response_times import ResponseTimes


@dataclass(frozen=True)
class Recorded:
    """A row's likelihood is the chance of its outcome, over that of being in the data at all.

    With a density f and its distribution function F, it is f / (F(until) - F(after)) under a
    window. Under a deadline it is f, or 1 - F(deadline) for an undecided row.
    """

    inner: Responses
    recording: Recording

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        loglik = self._log_outcomes(values, rows, work)
        if not self.recording.selects:
            return RowLoglik(loglik)
        kept = self.inner.per_row(partial(self._log_kept, work=work), values, rows.pattern, work)
        return RowLoglik(loglik - kept, np.exp(kept.value))

    def _log_outcomes(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        undecided = rows.choice == UNDECIDED
        if not undecided.any():
            return self._log_responses(values, rows, work)
        late, decided = np.flatnonzero(undecided), np.flatnonzero(~undecided)
        log_undecided = partial(self._log_undecided, work=work)
        parts = [(late, self.inner.per_row(log_undecided, values, rows.take(late).pattern, work))]
        if len(decided):
            parts.append((decided, self._log_responses(values, rows.take(decided), work)))
        return ad.scatter(len(undecided), [(at, x.broadcast(len(at))) for at, x in parts])

    def _log_responses(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        if rows.since is None and (grid := self.recording.grid):
            since, end = grid.interval(grid.multiple(rows.time))
            rows = rows._replace(
                time=np.minimum(end, self.recording.deadline or np.inf), since=since
            )
        if rows.since is None:
            return self.inner.log_density(values, rows, work)
        return self.inner.log_interval(values, rows, work)

    def _log_undecided(self, values: ParameterValues, work: Workspace) -> Dual:
        """Of showing no response by the deadline: none was made, or it was the unseen one."""
        deadline, unseen = self.recording.deadline, self.recording.unseen
        assert deadline is not None
        waiting = self.inner.log_survival(values, deadline, work)
        if unseen is None:
            return waiting
        withheld = self.inner.between(values, 0.0, deadline, work).log_mass[:, unseen]
        return ad.log_add(waiting, withheld)

    def _log_kept(self, values: ParameterValues, work: Workspace) -> Dual:
        after, until = self.recording.after, self.recording.until
        if until == self.recording.deadline and self.recording.unseen is None:
            # Only early responses are left out.
            return self.inner.log_survival(values, after, work)
        return self._as_seen(self.inner.between(values, after, until, work), values, work).log_total

    def _as_seen(self, responses: Chances, values: ParameterValues, work: Workspace) -> Chances:
        if not self.recording.deadline:
            return responses
        seen = np.arange(responses.log_mass.value.shape[1]) != self.recording.unseen
        log_mass = ad.where(seen, responses.log_mass, -np.inf)
        return Chances(log_mass, responses.mean_time, self._log_undecided(values, work))

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        after, until = max(after, self.recording.after), self.recording.until
        return self._as_seen(self.inner.chances(values, after, until, work), values, work)

    def _left_out(self, choice: Choices, time: Floats) -> Mask:
        kept = self.recording.shows(choice, time) | self.recording.is_undecided(choice, time)
        return np.asarray(~kept)

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        """Times are not rounded here."""
        assert isinstance(self.inner, ResponseTimes), "Only paths can be drawn again."
        choice, time = self.inner.sample(values, draws, self.recording.limit, self._left_out)
        undecided = self.recording.is_undecided(choice, time)
        choice[undecided], time[undecided] = UNDECIDED, np.nan
        return choice, time
