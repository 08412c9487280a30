"""The one check of units and signs, for every command that reads response times."""

import numpy as np

from ..errors import DataError, ModelError
from ..names import shown
from ..rows import Floats
from ..spec.model import Model
from .outcome import after
from .selection import Filter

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
_APART, _FAR_APART, _BETWEEN = 20, 100, 0.05
"""Rows in another unit lie over 100 times from the median, and few lie from 20 to 100 times."""
_ENOUGH_APART = 10
_LIMITS = ("window", "deadline")
_LONG_KEYS, _LONG_FACTOR = (*_LIMITS, "exposure"), 500
_SHORT_KEYS, _SHORT_FACTOR = ("resolution", "ndt", "ndt_range"), 10
"""Keys that are in seconds, and the multiple of the median time that they never reach."""
_CODES = 2
"""Up to this many distinct negative times are codes, such as -1 and -999."""
_IN_SECONDS = 'If all are seconds, say so with time_unit = "s".'


def check_times(model: Model, written: Floats, duration: bool, usual: float | None = None) -> None:
    """Refuse times, as the model would read them, that are signed or in another unit.

    `duration` says that the column's type states its unit. `usual` is a typical time of the rows
    to which the model was fitted, if it has been.
    """
    times = np.sort(written[(written > 0) & np.isfinite(written)])
    if not len(times):
        return
    _refuse_signs(model, times, -written[written < 0])
    if model.time_unit is None and not duration:
        _refuse_milliseconds(model, times, usual or 0.0)
    if len(times) < _ENOUGH_TIMES:
        return
    if model.time_unit != "s":
        _refuse_mixed_units(model, times)
    median = _quantile(times, 0.5)
    if model.time_unit not in (None, "s") and not duration and median < _INSTANT:
        raise DataError(
            f"Read in {model.time_unit}, half of the times in column {shown(model.time)} are under "
            f"{median:.2g} s, which is too fast for a response. Set time_unit to their real unit."
        )
    if usual is None:
        _refuse_long_keys(model, times)
    elif median > _THOUSANDFOLD[0] * usual:
        raise DataError(
            f"The times in column {shown(model.time)} look like milliseconds: their median is "
            f"{median:g}, and the model was fitted to times of about {usual:.3g} s. Convert the "
            "column to the fit's unit, or give --time-unit."
        )


def _quantile(ascending: Floats, level: float) -> float:
    return float(ascending[int(level * len(ascending))])


def _refuse_signs(model: Model, times: Floats, sizes: Floats) -> None:
    """A response before the stimulus is negative too, but by less than a response takes."""
    if len(np.unique(sizes)) > _CODES and np.median(sizes) > _quantile(times, 0.05) / 2:
        raise DataError(
            f"The column {shown(model.time)} holds negative times of an ordinary size, such as "
            f"{-np.median(sizes):.3g} s. If the sign marks a choice or an error, put that in the "
            "choice column, and make all times positive. Otherwise empty those cells."
        )


def _refuse_milliseconds(model: Model, times: Floats, usual: float) -> None:
    median, limit = _quantile(times, 0.5), model.limit or np.inf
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
    median = _quantile(times, 0.5)
    for near, far in ((_APART, _FAR_APART), (1 / _APART, 1 / _FAR_APART)):
        inner, cut = np.searchsorted(times, [near * median, far * median])
        short, long = times[:cut], times[cut:]
        fewer = min(short, long, key=len)
        if len(fewer) < _ENOUGH_APART or abs(cut - inner) > _BETWEEN * len(fewer):
            continue
        ratios = [_quantile(long, level) / _quantile(short, level) for level in (0.1, 0.5)]
        if (
            fewer[0] < fewer[-1]
            and _THOUSANDFOLD[0] < min(ratios) <= max(ratios) < _THOUSANDFOLD[1]
        ):
            raise DataError(
                f"The column {shown(model.time)} seems to mix units, such as seconds and "
                f"milliseconds: {len(short) / len(times):.0%} of its times are near "
                f"{_quantile(short, 0.5):.3g} s, and the others a thousand times as long. Convert "
                f"them to one unit. {_IN_SECONDS}"
            )


def _refuse_long_keys(model: Model, times: Floats) -> None:
    """Keys are in seconds, whatever the column's unit is."""
    median, given = _quantile(times, 0.5), {k: getattr(model, k) for k in _LONG_KEYS + _SHORT_KEYS}
    given["window"] = None if Filter.of(model).time else model.window_ends[1]
    for key, value in given.items():
        factor = _LONG_FACTOR if key in _LONG_KEYS else _SHORT_FACTOR
        if isinstance(value, float) and factor * max(median, 1 / _SHORT_FACTOR) <= value < np.inf:
            raise ModelError(
                f"{key} = {value:g} looks like milliseconds, since the median response time is "
                f"{median:.3g} s. It is in seconds, whatever time_unit says: write {value / 1e3:g}."
                + (
                    " A limit that no response comes near can be left out."
                    if key in _LIMITS
                    else ""
                )
            )
