"""The interface of a model family: all that is particular to one kind of decision process."""

from typing import NamedTuple, Protocol

from ...data_schema.rows import Choices, Floats, Ints
from ...kernels.paths.jobs import Paths
from ..numerics.autodiff import Dual
from .parameters import ParameterValues, Point
from .workspace import Workspace


class TimeScales(NamedTuple):
    """Where a quadrature over decision times must look."""

    onset: float
    """Before this time, the density is smooth in the square root of time."""
    crossing: float
    """About how long noise alone would take to bring a decision."""
    certain: bool
    """Whether every path ends in a decision sooner or later."""


class Decisions(NamedTuple):
    """Some choices and decision times, and the place of each among the `ParameterValues`."""

    pattern: Ints | None
    """None where decision i has pattern i."""
    choice: Choices
    time: Dual
    """It carries slopes where a non-decision time has been taken off."""


class Family(Protocol):
    """A law of choice and decision time. The wrappers of `observation` turn it into that of a row.

    A start beyond a barrier decides at time 0. Such rows are never in the data, so all chances
    here are conditional on starting inside. A mass is the probability of a step on the discrete
    clock, and a density on the continuous one.
    """

    @property
    def choices(self) -> int: ...

    @property
    def step(self) -> float:
        """In seconds, or 0 on the continuous clock."""

    @property
    def sharp_onset(self) -> bool:
        """Whether the density is infinite at decision time 0."""

    def log_density(self, values: ParameterValues, rows: Decisions, work: Workspace) -> Dual:
        """The log mass of each choice at its decision time."""

    def log_table(self, values: ParameterValues, times: Floats, work: Workspace) -> Dual:
        """The same for every choice at ascending times: (patterns, choices, times)."""

    def log_immediate(self, values: ParameterValues) -> Dual | None:
        """The log chance of each choice at time 0, (patterns, choices), if there can be one."""

    def time_scales(self, values: ParameterValues) -> TimeScales: ...

    def processes(self, values: ParameterValues) -> Floats:
        """Each pattern's row of the table that `paths` takes."""

    def paths(
        self, processes: Floats, tick: float, horizon: float, seed: int, count: int, first: int = 0
    ) -> Paths:
        """A job of `count` paths for each process. The kernels also draw the non-decision time."""

    def starting_values(self, fixed: Point, shares: Floats, time: float) -> list[Point]:
        """Plausible values of the family's parameters, the likeliest set first.

        They follow from the fixed parameters, each choice's share, and the mean decision time.
        """
