"""Where rows lie in a table by choice and time."""

from typing import NamedTuple

import numpy as np

from ....data_schema.rows import Floats
from ...model.family import Decisions
from ...model.interpolation import Request
from ...numerics import chebyshev
from ...numerics.arrays import compact

_PANELS = 400
"""Of continuous time, at most."""
_STILL, _MOVING = (1, 10), (4, 7)
"""Panels in each doubling of time, and Chebyshev nodes in each panel. Between closing barriers a
density falls ever faster, so its panels are narrower."""
_TOP_RUNGS = 4
"""The last panel ends within a quarter of a doubling of the latest time, which saves solving far
beyond it. A precise result ends on a whole panel, so that all batches share their panels."""


class Cells(NamedTuple):
    """A cell is a choice and a step, or a choice and a panel of continuous time."""

    request: Request
    times: Floats
    """Of shape (nodes within a cell, cells of one choice), ascending down each column."""
    stretch: float
    """The derivative of a place within a cell by log time."""

    @classmethod
    def of(cls, rows: Decisions, step: float, moving: bool, precise: bool) -> "Cells":
        time, place, within, panels = rows.time.value, None, np.ones((1, 1)), 0
        if step:
            steps = np.rint(time / step).astype(np.int64)
            used, cell = compact(steps, int(steps.max()) + 1)
            edges = used * step
        else:
            panels, nodes = _MOVING if moving else _STILL
            rungs = panels if precise else _TOP_RUNGS
            top = np.ceil(rungs * np.log2(time.max())) / rungs + 1e-9
            height = np.maximum((np.log2(time) - top) * panels + _PANELS, 0.0)
            level = height.astype(np.int64)
            used, cell = compact(level, _PANELS)
            edges, place = 2.0 ** ((used - _PANELS) / panels + top), 2 * (height - level) - 1
            within = 2 ** ((chebyshev.nodes(nodes)[:, None] + 1) / 2 / panels)
        cell = rows.choice.astype(np.int64) * len(used) + cell
        request = Request(rows.pattern, cell, 2 * len(used), place, len(within))
        return cls(request, within * edges, 2 * panels / np.log(2))
