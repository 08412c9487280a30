"""The interface that all wrappers share: the law of a row, as the data shows it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ...data_schema.rows import Choices, Floats, Ints
from ...kernels.paths.random import philox
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..runtime.device import Device


class Outcomes(NamedTuple):
    """What happened in some rows, and each row's place among the `ParameterValues`."""

    pattern: Ints | None
    """None where row i has pattern i."""
    choice: Choices
    time: Floats
    since: Floats | None = None
    """If given, each response is known only to come after this, and no later than `time`."""

    def take(self, rows: Ints) -> "Outcomes":
        pattern = rows if self.pattern is None else self.pattern[rows]
        since = None if self.since is None else self.since[rows]
        return Outcomes(pattern, self.choice[rows], self.time[rows], since)


class RowLoglik(NamedTuple):
    rows: Dual
    """Of each row, with its slopes by the free parameters' predictors."""
    in_window: Floats | None = None
    """Under a window, each row's chance of deciding within it."""


class Chances(NamedTuple):
    """Unnormalised log probabilities, and mean times, of the outcomes that come after some time.

    The normaliser does not depend on that time. Shapes are (patterns, choices), and
    (patterns,) for the last.
    """

    log_mass: Dual
    mean_time: Dual
    log_undecided: Dual = Dual(np.full(1, -np.inf))

    @property
    def log_total(self) -> Dual:
        return ad.log_add(ad.log_sum(self.log_mass, 1), self.log_undecided)

    def scaled(self, log_factor: Dual) -> "Chances":
        log_mass = self.log_mass + log_factor[:, None]
        return Chances(log_mass, self.mean_time, self.log_undecided + log_factor)

    def plus(self, other: "Chances") -> "Chances":
        log_mass = ad.log_add(self.log_mass, other.log_mass)
        share = ad.exp(other.log_mass - log_mass)
        mean_time = self.mean_time * (1 - share) + other.mean_time * share
        return Chances(log_mass, mean_time, ad.log_add(self.log_undecided, other.log_undecided))


class Draws(NamedTuple):
    """The source of some rows' random numbers, which depend only on the seed and the row."""

    seed: int
    rows: Ints
    device: Device

    def uniforms(self, counter: int) -> list[Floats]:
        """Four numbers for each row, from a place in its stream that no path reads."""
        words = philox(np.uint64(self.seed), self.rows.astype(np.uint64), 0, counter)
        return [(word + 0.5) / 2.0**32 for word in words]


OfValues = Callable[[ParameterValues], Dual]


class Responses(Protocol):
    """A law of choice and response time, before any window or deadline."""

    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        """The log mass of each row's choice and time."""

    def log_interval(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        """The log chance of each row's choice, later than its `since` and up to its time."""

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        """Each pattern's log chance of no response by the limit."""

    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        """The responses that come later than `after`, and no later than `until`."""

    def chances(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        """`between`, with any decisions at time 0 if `after` is 0."""

    def per_row(
        self, function: OfValues, values: ParameterValues, pattern: Ints | None, work: Workspace
    ) -> Dual:
        """A smooth function of the values, for each row."""


class OutcomeModel(Protocol):
    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik: ...

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        """For a few patterns, which are all computed. `after` = 0 includes decisions at time 0."""

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        """A choice and a time for each pattern."""
