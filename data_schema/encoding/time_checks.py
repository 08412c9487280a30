"""The one check of units and signs, for every command that reads response times."""

from collections.abc import Mapping

import numpy as np

from ..errors import DataError, ModelError
from ..names import shown
from ..rows import Floats
from ..spec.model import Model
from .outcome import after

_NEARLY_ALL = 0.9
_MILLISECONDS = 100.0
"""Hardly any response is faster than this many milliseconds."""
_PATIENT, _ENDLESS = 60.0, 200.0
"""Seconds. No task has a median time over the second, and hardly a time under the first."""
_INSTANT = 0.02
"""Seconds. No task has a median time under this."""
_ENOUGH_TIMES = 5
"""Fewer odd times than this may just be those of idle people, or made up to try the model."""
_THOUSANDFOLD = (400, 2500)
"""Times that differ by a factor in this range could be the same ones in another unit."""
_APART, _FAR_APART = 20, 100
"""Rows in another unit lie over 100 times from the median, and few lie from 20 to 100 times."""
_BETWEEN = 0.05
"""How few, as a share of those in the other unit."""
_ENOUGH_APART = 10
_EARLY, _MIDDLE = 0.1, 0.5
"""The quantiles by which two sets of times are compared."""
SECONDS_KEYS = {
    **dict.fromkeys(("window", "deadline"), (500, 50.0)),
    **dict.fromkeys(("resolution", "ndt", "ndt_range"), (10, 1.0)),
    "exposure": (10, 1000.0),
}
"""A key was typed in milliseconds if it reaches both this multiple of the median time, and this."""
_CODES = 2
"""Up to this many distinct negative times are codes, such as -1 and -999."""


def check_unit(model: Model, times: Floats, duration: bool, usual: float | None) -> None:
    """Refuse ascending times, as the model would read them, that are in another unit.

    `duration` says that the column's type states its unit. `usual` is a typical time of the rows
    to which the model was fitted, if it has been.
    """
    if model.time_unit is None and not duration:
        _refuse_milliseconds(model, times, usual or 0.0)
    if len(times) < _ENOUGH_TIMES:
        return
    if model.time_unit != "s":
        _refuse_mixed_units(model, times)
    median = _quantile(times, _MIDDLE)
    if model.time_unit not in (None, "s") and not duration and median < _INSTANT:
        raise DataError(
            f"Read in {model.time_unit}, half of the times in column {shown(model.time)} are under "
            f"{median:.2g} s, which is too fast for a response. Set time_unit to their real unit."
        )
    if usual and median > _THOUSANDFOLD[0] * usual:
        raise DataError(
            f"The times in column {shown(model.time)} look like milliseconds: their median is "
            f"{median:g}, and the model was fitted to times of about {usual:.3g} s. Convert the "
            "column to the fit's unit, or give --time-unit."
        )


def _quantile(ascending: Floats, level: float) -> float:
    return float(ascending[int(level * len(ascending))])


def refuse_signs(model: Model, times: Floats, sizes: Floats) -> None:
    """A response before the stimulus is negative too, but by less than a response takes."""
    if len(np.unique(sizes)) > _CODES and np.median(sizes) > _quantile(times, _EARLY) / 2:
        raise DataError(
            f"The column {shown(model.time)} holds negative times of an ordinary size, such as "
            f"{-np.median(sizes):.3g} s. If the sign marks a choice or an error, put that in the "
            "choice column, and make all times positive. Otherwise empty those cells."
        )


def _refuse_milliseconds(model: Model, times: Floats, usual: float) -> None:
    median, limit = _quantile(times, _MIDDLE), model.limit or np.inf
    past_limit, past_patience = (int(after(times, x).sum()) for x in (limit, _PATIENT))
    if past_limit > _NEARLY_ALL * len(times) and median >= _MILLISECONDS:
        late, edge = past_limit, f"the {'deadline' if model.deadline else 'window'} of {limit:g}"
    elif past_patience > _NEARLY_ALL * len(times) >= _NEARLY_ALL * _ENOUGH_TIMES:
        if median < max(_ENDLESS, 2 * usual):
            return
        late, edge = past_patience, f"{_PATIENT:g}"
    else:
        return
    raise DataError(
        f"The times in column {shown(model.time)} look like milliseconds: {late:,} of "
        f'{len(times):,}, such as {median:g}, are past {edge} s. Set time_unit = "ms" '
        '(--time-unit ms), or "s" if they are seconds. For a fit in Python, convert the column '
        "to seconds."
    )


def _refuse_mixed_units(model: Model, times: Floats) -> None:
    """Two clumps of the same shape, a thousandfold apart. Idle people leave no such gap."""
    median = _quantile(times, _MIDDLE)
    for near, far in ((_APART, _FAR_APART), (1 / _APART, 1 / _FAR_APART)):
        inner, cut = np.searchsorted(times, [near * median, far * median])
        short, long = times[:cut], times[cut:]
        fewer = min(short, long, key=len)
        if len(fewer) < _ENOUGH_APART or abs(cut - inner) > _BETWEEN * len(fewer):
            continue
        ratios = [_quantile(long, level) / _quantile(short, level) for level in (_EARLY, _MIDDLE)]
        if (
            fewer[0] < fewer[-1]
            and _THOUSANDFOLD[0] < min(ratios) <= max(ratios) < _THOUSANDFOLD[1]
        ):
            raise DataError(
                f"The column {shown(model.time)} seems to mix units, such as seconds and "
                f"milliseconds: {len(short) / len(times):.0%} of its times are near "
                f"{_quantile(short, _MIDDLE):.3g} s, and the others a thousand times as long. "
                'Convert them to one unit. If all are seconds, say so with time_unit = "s".'
            )


def refuse_long_keys(model: Model, times: Floats, given: Mapping[str, object]) -> None:
    """Keys are in seconds, whatever the column's unit is."""
    median = _quantile(times, _MIDDLE)
    for key, value in given.items() if len(times) >= _ENOUGH_TIMES else ():
        multiple, least = SECONDS_KEYS[key]
        if isinstance(value, float) and max(multiple * median, least) <= value < np.inf:
            idle = " A limit that no response comes near can be left out."
            raise ModelError(
                f"{key} = {value:g} looks like milliseconds, since the median response time is "
                f"{median:.3g} s. It is in seconds, whatever time_unit says: write {value / 1e3:g}."
                + (idle if key in ("window", "deadline") else "")
            )
