"""The columns that describe one user's process to every kernel.

Evidence is in units of sigma1, so the decision stage is dZ = (drift + leak Z) dt + dW.
"""

from enum import Enum
from typing import NamedTuple

COLUMNS = (
    "drift",  # mu1 / sigma1
    "leak",  # gamma1
    "bound",  # bound / sigma1
    "collapse",
    "start",  # mean of Z when the decision stage begins, as a fraction of bound
    "start_sd",  # its standard deviation, in the same unit
    "start_range",
    "drift_sd",  # mu1_sd / sigma1
    "ndt",
    "ndt_range",
)
DRIFT, LEAK, BOUND, COLLAPSE, START, START_SD, START_RANGE, DRIFT_SD, NDT, NDT_RANGE = range(10)


class Care(Enum):
    """How the exact method trades accuracy for speed."""

    ROUGH = "while a search is far from its end"
    USUAL = "the accuracy that the docs state"
    PRECISE = "in the last steps, so that how the rows are split leaves no trace in an estimate"


class Clock(NamedTuple):
    """How time passes: `step` is 0 on the continuous clock."""

    step: float
    hyperbolic: bool = False
    care: Care = Care.USUAL
