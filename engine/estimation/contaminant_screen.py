"""Roughly what a contaminant would gain, from one pass over the rows and with no new fit.

Clean data must not pay for a fit of the mixture. So the rows at one end of the times are given to
the contaminant, and two gains are added up: that of those rows themselves, and that of one Newton
step by which the decisions' parameters would move once they are rid of them.
"""

from typing import NamedTuple

import numpy as np

from ...data_schema.rows import UNDECIDED, UPPER, Floats, Ints
from ...data_schema.spec.parameters import CONTAMINANT_DEFAULTS, GUESS, IDLE, Contaminant
from ..data.block import Block
from ..model.parameters import ParameterValues, Point
from ..model.workspace import Workspace
from ..numerics.linalg import whitener
from ..observation.outcomes import Outcomes
from .contaminant_prior import LATEST_GUESS
from .influence import RowScores
from .problem import Problem

_END = 0.25
"""The share of the rows, at one end of the times, that may be given to a contaminant."""
_SCALES = {GUESS: (0.06, 0.12, 0.25, 0.45), IDLE: (3.5, 10.0, 50.0)}
"""The median times that are tried, in multiples of the data's."""
_FEW = (1, 2, 3, 4, 6, 9, 14, 22, 32)
"""So many of the most extreme rows are also given outright. A fit can bend so far toward a few
rows that they no longer look unlikely, and only their scores and the gap behind them show it."""
_NEWTON_STEPS = 5
_LARGEST_LOG_RATIO = 100.0
_RIDGE = 1e-3
"""A share of all rows' information that is kept in every direction."""


class ExpectedGain(NamedTuple):
    gain: float
    point: Point
    """Of the contaminant's parameters."""


def _end_rows(block: Block, kind: Contaminant) -> Ints:
    """The most extreme first."""
    sign = 1 if kind == GUESS else -1
    edge = block.time_quantiles([_END if kind == GUESS else 1 - _END])[0]
    rows = np.flatnonzero(sign * block.time <= sign * edge)
    first = np.argpartition(sign * block.time[rows], np.arange(min(_FEW[-1] + 1, len(rows))))
    return np.asarray(rows[first])


def _log_densities(problem: Problem, kind: Contaminant, rows: Outcomes, times: Floats) -> Floats:
    """The contaminant's, at each of these median times and with even choices: (times, rows)."""
    law, work = problem.observation.component(kind.share), Workspace(problem.device)
    usual = {kind.upper: np.zeros(1), kind.shape: np.log([CONTAMINANT_DEFAULTS[kind.shape]])}
    values = ParameterValues(usual | {kind.time: np.log(times)}, len(times))
    keys, place = np.unique(
        np.where(rows.choice == UNDECIDED, -rows.time, rows.time), return_inverse=True
    )
    pattern, key = np.indices((len(times), len(keys))).reshape(2, -1)
    choice = np.where(keys[key] < 0, UNDECIDED, UPPER).astype(np.int8)
    logs = law.loglik(values, Outcomes(pattern, choice, abs(keys[key])), work).rows.value
    return logs.reshape(len(times), -1)[:, place]


def _best_shares(ratios: Floats, weight: Floats, n: float) -> Floats:
    """For each row of `ratios`, the s that maximises sum(weight log(1 + s ratio)) - n s."""
    shares = np.full(len(ratios), 0.5 / n)
    for _ in range(_NEWTON_STEPS):
        slopes = ratios / (1 + shares[:, None] * ratios)
        step = (slopes @ weight - n) / np.maximum(slopes**2 @ weight, 1e-300)
        shares = np.clip(shares + step, 1e-3 / n, _END)
    return shares


class _Ends(NamedTuple):
    """The rows at one end of the times, the most extreme first."""

    rows: Outcomes
    weight: Floats
    log_ratios: Floats
    """Of the contaminant's density to the decisions', at each median time: (times, rows)."""
    scores: Floats
    """Whitened, so that all rows together have the identity for their information."""
    n: float
    """The weight of all rows."""

    def refit(self, given: Floats) -> Floats:
        """The gain of Newton's step for each row of `given`, which holds how far each of the
        first rows is given to the contaminant."""
        scores, weight = self.scores[:, : given.shape[1]], self.weight[: given.shape[1]]
        pull = -(given * weight) @ scores.T
        lost = (scores * (weight * given * (2 - given))[:, None]) @ scores.T
        step = np.linalg.solve((1 + _RIDGE) * np.eye(len(scores)) - lost, pull[..., None])[..., 0]
        return np.asarray((pull * step).sum(1) / 2)

    def shared(self) -> tuple[Floats, Floats]:
        """The gain and the share at each median time, if each row is shared between the laws.

        Each choice's contaminants have a share of their own.
        """
        odds, shares = 2 * np.exp(self.log_ratios), np.zeros(len(self.log_ratios))
        for own in (self.rows.choice == UPPER, self.rows.choice != UPPER):
            share = _best_shares(odds[:, own], self.weight[own], self.n)
            odds[:, own] *= share[:, None]
            shares += share
        gains = np.log1p(odds) @ self.weight - self.n * shares
        return gains + self.refit(odds / (1 + odds)), shares

    def outright(self, rates: Floats) -> float:
        """The best gain if a few of the most extreme rows are the contaminant's alone.

        Newton's step can overshoot. The other rows gain at most what the fit wastes on the stretch
        of those few: the rows that it expects there, by its `rates` per second at each row's time.
        """
        few = np.count_nonzero(np.cumsum(self.weight[: _FEW[-1]]) <= _FEW[-1])
        if not len(counts := np.array([k for k in _FEW if k <= few and k < len(self.weight)])):
            return 0.0
        given = (np.arange(counts[-1]) < counts[:, None]).astype(float)
        weights = given * self.weight[: counts[-1]]
        ratios = np.maximum(self.log_ratios[:, : counts[-1]], -_LARGEST_LOG_RATIO)
        ends = slice(counts[-1] + 1)
        in_gaps = abs(np.diff(self.rows.time[ends])) * np.maximum(rates[ends][1:], rates[ends][:-1])
        taken, refit = weights.sum(1), np.minimum(self.refit(given), np.cumsum(in_gaps)[counts - 1])
        gains = (ratios @ weights.T).max(0) + taken * (np.log(taken / self.n) - 1) + refit
        return float(gains.max())


def _rates(problem: Problem, fitted: RowScores, rows: Ints, n: float) -> Floats:
    """Roughly how many rows per second the fit expects at these rows' times, of either choice."""
    block, model = problem.data.pilot, problem.predictor.model
    grid, upper = model.recording.grid, np.average(block.choice == UPPER, weights=block.row_weight)
    own_choice = np.where(block.choice[rows] == UPPER, upper, 1 - upper)
    return np.asarray(
        n * np.exp(fitted.loglik[rows]) / own_choice / (grid.width if grid else model.step or 1.0)
    )


def expected_gain(problem: Problem, fitted: RowScores, kind: Contaminant) -> ExpectedGain:
    """What adding this contaminant to the pilot's fit might gain, in log-likelihood."""
    block, model, median = problem.data.pilot, problem.predictor.model, problem.typical_time
    times = median * np.array(_SCALES[kind])
    if kind == GUESS:  # Where a window hides nearly all of a law, the rest is a spike at its edge.
        if model.recording.after > LATEST_GUESS * median:
            return ExpectedGain(0.0, {kind.share: 0.0})
        times = np.unique(np.maximum(times, model.recording.after))
    weight, end = block.row_weight * problem.full().per_weight, _end_rows(block, kind)
    basis = whitener(fitted.scores * weight @ fitted.scores.T) if fitted.names else np.eye(0)
    rows = block.outcomes.take(end)
    logs = np.minimum(
        _log_densities(problem, kind, rows, times) - fitted.loglik[end], _LARGEST_LOG_RATIO
    )
    ends = _Ends(rows, weight[end], logs, basis.T @ fitted.scores[:, end], float(weight.sum()))
    gains, shares = ends.shared()
    best = int(gains.argmax())
    point = {kind.share: max(shares[best], 1 / ends.n), kind.time: times[best]}
    outright = ends.outright(_rates(problem, fitted, end[: _FEW[-1] + 1], ends.n))
    return ExpectedGain(max(float(gains[best]), outright), CONTAMINANT_DEFAULTS | point)
