"""The columns that describe one diffusion to every kernel.

Evidence is in units of sigma1, so the decision stage (Eq. 4) is dZ = (drift + gamma Z) dt + dW.
A table of processes is an array with one row for each, and these columns in this order.
"""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Process(NamedTuple, Generic[T]):
    drift: T  # mu1 / sigma1
    gamma: T  # gamma1: a positive one amplifies evidence, and a negative one lets it leak away.
    bound: T  # bound / sigma1
    collapse: T
    start: T  # The mean of Z when the decision stage begins, as a fraction of the bound.
    start_sd: T  # Its Gaussian spread, in the same unit.
    start_range: T
    drift_sd: T  # mu1_sd / sigma1
    ndt: T
    ndt_range: T


COLUMN = Process(*range(len(Process._fields)))
"""The place of each column."""
SOLVED = COLUMN.start_range
"""The exact solver reads, and differentiates by, this many of the first columns."""


class Clock(NamedTuple):
    """How time passes, and how collapsing barriers close with it."""

    step: float
    """In seconds, or 0 on the continuous clock."""
    hyperbolic: bool = False
