"""What `init` sees in the data, but no model file can mend."""

from collections.abc import Iterator

import numpy as np

from ..names import counted, shown
from .covariates import Covariates
from .roles import Roles
from .trials import Trials

_RUN, _COPIED = 8, 0.05
"""Rows are copies if this share of all runs of so many response times occurs twice."""
_VARIED_TIMES = 30
_NEARLY_ALL = 0.99


def cautions(covariates: Covariates) -> Iterator[str]:
    trials, roles = covariates.trials, covariates.roles
    if _has_copied_rows(trials):
        yield "Long runs of rows occur twice. Does a merged file lie beside its parts?"
    for look in (x for x in trials.looks if x.named_just("(impression|event|request) id")):
        if repeats := int((look.codes >= 0).sum()) - len(look.levels):
            yield f"{counted(repeats, 'row')} repeat an earlier {shown(look.name)}. All are used."
    if covariates.keys_are_counterbalanced:
        yield (
            "Which key goes with which stimulus differs between people, so their drifts cancel. "
            "Fit each person alone, or recode the choice as accuracy."
        )
    if not roles.person:
        for look in (x for x in roles.named_people if (x.codes[trials.responses] < 0).any()):
            yield f"Column {shown(look.name)} has empty cells. Fill them, and name it as cluster."
    if roles.is_ad_log and not roles.length:
        yield "The data does not say for how long the ad could not be skipped. Set exposure."


def _has_copied_rows(trials: Trials) -> bool:
    times = trials.seconds[trials.responses]
    if len(np.unique(times)) < _VARIED_TIMES:
        return False
    runs = np.lib.stride_tricks.sliding_window_view(times, _RUN)
    runs = runs[(np.diff(runs) < 0).any(1) & (np.diff(runs) > 0).any(1)]  # Rows may be sorted.
    return len(np.unique(runs, axis=0)) < (1 - _COPIED) * len(runs)


def includes_the_ad(trials: Trials, roles: Roles) -> bool:
    """Whether the times count from the ad's start, since each exceeds its ad's length."""
    if not (roles.length and trials.responses.any()):
        return False
    length, times = roles.length.numbers[trials.responses], trials.seconds[trials.responses]
    return bool(np.mean(times >= length) > _NEARLY_ALL and np.median(length) > np.median(times) / 2)
