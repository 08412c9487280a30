"""Rows that a fit bends around: accidental taps, or a phone left on a table."""

import numpy as np

from ...data_schema.fit_file import Note
from ...data_schema.rows import LOWER, UNDECIDED, UPPER, Floats
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.linalg import whitener
from .problem import Problem

_CHOICES = {LOWER: "lower", UPPER: "upper", UNDECIDED: "undecided"}
_DOMINANT = 3.0
"""Standard errors by which a row must move the fit to be named."""
_WILD, _WILD_BY_CHANCE = 0.02, 30
"""A row is not ordinary if its leverage exceeds 0.02 + 30 k / n, for k parameters and n rows."""
_PASSES = 4
"""One wild row can hide the next, so the ordinary rows are sought again without it."""
_ROWS_PER_PARAMETER = 30
"""With fewer, every row has a large influence."""
_SHOWN = 5


def _influence(scores: Floats, weight: Floats) -> Floats:
    """How far each row would move a fit of the ordinary rows, in that fit's standard errors."""
    ordinary = np.ones(len(weight), bool)
    for _ in range(_PASSES):
        basis = whitener(scores * (weight * ordinary) @ scores.T)
        distance = np.linalg.norm(basis.T @ scores, axis=0)
        wild = ordinary & (distance**2 > _WILD + _WILD_BY_CHANCE * len(scores) / weight.sum())
        if not wild.any():
            break
        ordinary &= ~wild
    return np.asarray(distance)


def dominant_rows(problem: Problem, theta: Floats) -> list[Note]:
    """A note on such rows. Scores are by parameter, so an unusual covariate does not count."""
    predictor, block, n = problem.predictor, problem.data.pilot, problem.data.summary.effective_n
    # Where the density sets in sharply, it is right that the earliest rows settle ndt.
    names = [name for name in predictor.slices if not (problem.observation.onset and name == "ndt")]
    few = n < _ROWS_PER_PARAMETER * len(predictor.slices)
    if predictor.model.uses("lapse") or few or not names:
        return []
    values, work = predictor.values(block.design, theta, slopes=True), Workspace(problem.device)
    loglik = problem.observation.exact.loglik(values, block.outcomes, work).rows
    influence = _influence(ad.channels(loglik, names)[1:], block.count * n / block.count.sum())
    if not len(rows := np.flatnonzero(influence > _DOMINANT)):
        return []
    shown = ", ".join(
        f"row {block.row[i] + 1:,} ({_CHOICES[block.choice[i]]}, {block.time[i]:.4g} s)"
        for i in rows[np.argsort(-influence[rows])][:_SHOWN]
    )
    text = (
        f"A few rows dominate the fit: {shown}{', and others' if len(rows) > _SHOWN else ''}. If "
        'they are accidents, add lapse = "~ 1", or leave them out with where or a window.'
    )
    return [Note("dominant_rows", text)]
