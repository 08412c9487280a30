"""What single rows do to a fit: accidental taps, or a phone left on a table."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ...data_schema.fit_file import Note
from ...data_schema.rows import LOWER, UNDECIDED, UPPER, Floats
from ...data_schema.spec.parameters import owned_by
from ..data.block import Block
from ..model.workspace import Accuracy, Workspace
from ..numerics import autodiff as ad
from ..numerics.linalg import whitener
from .diagnostics import Estimation
from .problem import Problem

_CHOICES = {LOWER: "lower", UPPER: "upper", UNDECIDED: "undecided"}
_DOMINANT, _DOMINANT_BY_CHANCE = 3.0, 75
"""A row is named if it moves a fit of n rows by 3 + 75 / n standard errors."""
_WILD, _WILD_BY_CHANCE, _MOST_ORDINARY = 0.02, 30, 0.9
"""A row is not ordinary if its leverage exceeds 0.02 + 30 k / n, for k parameters and n rows.
However few the rows, none is ordinary that holds 0.9 of all the information in some direction."""
_PASSES = 4
"""One wild row can hide the next, so the ordinary rows are sought again without it."""
_SHOWN = 5


class RowScores(NamedTuple):
    """The pilot's rows at an estimate.

    Scores are by parameter and not by coefficient, so an unusual covariate does not count. A
    mixture's parameters have none, and nor has a spread that ran off to zero.
    """

    loglik: Floats
    names: list[str]
    scores: Floats

    @classmethod
    def of(cls, problem: Problem, found: Estimation) -> Self:
        """`found` is an optimum of the pilot, whose workspace this shares."""
        predictor, law = problem.predictor, problem.observation.exact
        absent = [k for k, at in predictor.slices.items() if found.diagnosis.at_zero[at].all()]
        skipped = {*absent, *owned_by("mixture")} - {"ndt"}
        names = [name for name in predictor.slices if name not in skipped]

        values = predictor.values(problem.data.pilot.design, found.optimum.theta, slopes=True)

        def channels(block: Block, work: Workspace) -> Floats:
            rows = law.loglik(values, block.outcomes, replace(work, accuracy=Accuracy.ROUGH)).rows
            return ad.channels(rows, names)

        [table] = found.objective.storage.map(channels)
        return cls(table[0], names, table[1:])


def _influence(scores: Floats, weight: Floats) -> Floats:
    """How far each row would move a fit of the ordinary rows, in that fit's standard errors."""
    ordinary = np.ones(len(weight), bool)
    most = min(_WILD + _WILD_BY_CHANCE * len(scores) / weight.sum(), _MOST_ORDINARY)
    for _ in range(_PASSES):
        basis = whitener(scores * (weight * ordinary) @ scores.T)
        distance = np.linalg.norm(basis.T @ scores, axis=0)
        if not (wild := ordinary & (distance**2 > most)).any():
            break
        ordinary &= ~wild
    return np.asarray(distance)


def dominant_rows(problem: Problem, rows: RowScores) -> list[Note]:
    """A note on the rows that a fit bends around."""
    block, n = problem.data.pilot, problem.data.summary.effective_n
    # Where the density sets in sharply, it is right that the earliest rows settle ndt.
    judged = [not (problem.observation.onset and name == "ndt") for name in rows.names]
    if not any(judged):
        return []
    influence = _influence(rows.scores[judged], block.count * n / block.count.sum())
    if not len(found := np.flatnonzero(influence > _DOMINANT + _DOMINANT_BY_CHANCE / n)):
        return []
    shown = ", ".join(
        f"row {block.row[i] + 1:,} ({_CHOICES[block.choice[i]]}, {block.time[i]:.4g} s)"
        for i in found[np.argsort(-influence[found])][:_SHOWN]
    )
    text = (
        f"A few rows dominate the fit: {shown}{', and others' if len(found) > _SHOWN else ''}. If "
        'they are accidents, add guess = "~ 1" or idle = "~ 1", or leave them out with a window.'
    )
    return [Note("dominant_rows", text)]
