"""Rows that a fit bends around: accidental taps, or a phone left on a table."""

import numpy as np

from ...data_schema.rows import LOWER, UNDECIDED, UPPER
from ..data.block import Block
from ..model.predictors import Observation
from ..numerics import autodiff as dual
from ..numerics.autodiff import Floats
from ..runtime.device import Cpu
from .optimize import Objective, whitener

_SIDES = {LOWER: "lower", UPPER: "upper", UNDECIDED: "undecided"}
_DOMINANT = 3.0  # Standard errors.


def _influence(scores: Floats, mass: Floats) -> Floats:
    """How far each row would move a fit of the ordinary rows, in that fit's standard errors."""
    ordinary = np.ones(len(mass), bool)
    for _ in range(4):
        basis = whitener(scores * (mass * ordinary) @ scores.T, 0.0)
        distance = np.linalg.norm(basis.T @ scores, axis=0)
        wild = ordinary & (distance**2 > 0.02 + 30 * len(scores) / mass.sum())
        if not wild.any():
            break
        ordinary &= ~wild
    return np.asarray(distance)


def dominant_rows(objective: Objective, theta: Floats, block: Block, device: Cpu) -> list[str]:
    """A note on such rows. Scores are by parameter, so an unusual covariate does not count."""
    layout = objective.layout
    if layout.model.uses("lapse") or objective.size < 30 * len(layout.slices):
        return []
    users = layout.users(block, block.users, theta, slopes=True)
    # Where the density sets in sharply, it is right that the earliest rows settle ndt.
    sharp = Observation.of(layout.model, None).onset
    if not (names := [name for name in users.free if not (sharp and name == "ndt")]):
        return []
    scores = dual.channels(objective.law.score(block, users, device).log, names)[1:]
    influence = _influence(scores, block.count * objective.size / block.count.sum())
    rows = np.flatnonzero(influence > _DOMINANT)
    if not len(rows):
        return []
    shown = ", ".join(
        f"row {block.row[i] + 1:,} ({_SIDES[block.side[i]]}, {block.time[i]:.4g} s)"
        for i in rows[np.argsort(-influence[rows])][:5]
    )
    return [
        f"A few rows dominate the fit: {shown}{', and others' * (len(rows) > 5)}. If they are "
        'accidents, add lapse = "~ 1" to the model, or leave them out with where or a window.'
    ]
