"""The check that times which were rounded are not taken for exact ones."""

import numpy as np

from ..errors import DataError
from ..names import shown
from ..rows import Floats
from ..spec.model import Model

_ENOUGH_TIMES, _TIES = 20, 3
"""Times show a grid if there are so many, and each distinct one occurs so often on average."""
_ON_GRID, _NEARLY_ALL = 0.02, 0.9
"""A time within this share of the spacing is on the grid, and so many of them must be."""
_ON_STATED_GRID = 0.25
"""A stated resolution may be rough, as 1/60 s is for times that are written in milliseconds."""
_MANY_ZEROS, _LIKE_NEXT = 0.05, 4
"""On any grid, zeros are early responses that were rounded down if they are 5% as many as the other
times, and at most 4 times as many as the next time on the grid."""
_FINE = 0.021
"""Seconds. Keyboards and screens are as coarse as this, and it becomes a part of ndt."""
_COARSE, _COARSE_FOR_NDT = 1 / 8, 0.6
"""A grid matters if its spacing is over 1/8 of the times' interquartile range. The bias of ndt
grows with the spacing's square, so with an ndt and n rows it matters from 0.6 / n^(1/4) on."""


def _spacing(times: Floats) -> float | None:
    """That of the grid on which nearly all times lie, if there is one."""
    values, counts = np.unique(times, return_counts=True)
    if len(times) < _ENOUGH_TIMES or not 1 < len(values) <= len(times) / _TIES:
        return None
    gaps = np.diff(values[np.sort(np.argsort(-counts)[: max(len(values) // 2, 2)])])
    spacing = float(gaps.min())
    return spacing if _lie_on(times - values[counts.argmax()], spacing, _ON_GRID) else None


def _lie_on(times: Floats, spacing: float, tolerance: float) -> bool:
    off = abs(times / spacing - np.rint(times / spacing))
    return bool(np.mean(off < tolerance) >= _NEARLY_ALL)


def check_rounding(model: Model, written: Floats, rows: float, zeros: float) -> None:
    """Ask for a `resolution` where it matters, since the data cannot tell how it was rounded.

    `written` are the times of some responses, and `rows` is the size of all the data. `zeros` is
    how many rows would be left out for a time of 0, for each of those responses.
    """
    if not len(written):
        return
    if (grid := model.recording.grid) and not _lie_on(written, grid.width, _ON_STATED_GRID):
        raise DataError(
            f"The times in column {shown(model.time)} are not multiples of the resolution, "
            f"{grid.width:g} s. It is in seconds, whatever time_unit says."
        )
    if model.resolution is not None or (spacing := _spacing(written)) is None:
        return
    low, high = np.quantile(written, [0.25, 0.75])
    coarse = min(_COARSE, _COARSE_FOR_NDT / rows**0.25) if model.uses("ndt") else _COARSE
    matters = spacing > max(coarse * (high - low), (model.step or 0.0) * (1 + _ON_GRID))
    rounded_down = _MANY_ZEROS < zeros < _LIKE_NEXT * np.mean(written < spacing * (1 + _ON_GRID))
    if spacing > _FINE and (matters or rounded_down):
        raise DataError(
            f"The times in column {shown(model.time)} are rounded to {spacing:.6g} s, which is "
            f"coarse enough to bias the fit. Set resolution = {spacing:.6g} under [data], with "
            'rounding = "nearest", "down" or "up". To take them as exact, set resolution = 0.'
        )
