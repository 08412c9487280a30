"""Which responses reach the data, and how finely their times are written. All is in seconds.

A model is made without importing NumPy, so this uses only operators, which arrays have too.
"""

import math
from typing import Any, NamedTuple

ROUNDINGS = {"nearest": 0.5, "down": 0.0, "up": 1.0}
"""How far into its interval a rounded time lies."""
ON_EDGE = 1e-6
"""A time within this share of an interval's or a step's width from its edge is on that edge."""
_SLACK = 1 + 1e-9
"""A whole number of steps can exceed an edge by rounding alone."""


class Grid(NamedTuple):
    """Times rounded to multiples of `width`. Each multiple stands for an interval of true times."""

    width: float
    rounding: str

    def interval(self, multiple: Any) -> tuple[Any, Any]:
        """The true times behind this many widths: after the first, and up to the second."""
        start = (multiple - ROUNDINGS[self.rounding]) * self.width
        return abs(start) * (start > 0), start + self.width

    def multiple(self, time: Any) -> Any:
        """The number of widths to which a true time is rounded."""
        return (time / self.width + ROUNDINGS[self.rounding] - ON_EDGE) // 1


class Recording(NamedTuple):
    """A response is in the data if it comes between `after` and `until`, and its choice is seen.

    Under a deadline, so is every row that has shown no response by then.
    """

    after: float = 0.0
    until: float | None = None
    deadline: float | None = None
    unseen: int | None = None
    """The choice that leaves no trace, as in a go/no-go task."""
    grid: Grid | None = None

    @classmethod
    def of(
        cls,
        ends: tuple[float, float],
        deadline: float | None,
        unseen: int | None,
        grid: Grid | None,
    ) -> "Recording":
        """`ends` are those of a window on the times as they are written."""
        after, until = ends
        if grid:
            after = grid.interval(math.ceil(after / grid.width - ON_EDGE))[0]
        if grid and until < math.inf:
            until = grid.interval(math.floor(until / grid.width + ON_EDGE))[1]
        until = min(until, deadline or math.inf)
        return cls(after, until if until < math.inf else None, deadline, unseen, grid)

    @property
    def selects(self) -> bool:
        """Whether some responses are left out for their time."""
        return self.after > 0 or self.until != self.deadline

    @property
    def limit(self) -> float | None:
        """No row has a later time."""
        return self.deadline or self.until

    def shows(self, choice: Any, time: Any) -> Any:
        """Whether a response of this choice, at this true time, is in the data as one."""
        after, until = self.after or -math.inf, self.until or math.inf
        return (time > after * _SLACK) & (time <= until * _SLACK) & (choice != self.unseen)

    def is_undecided(self, choice: Any, time: Any) -> Any:
        """Whether it is in the data as a row with no response."""
        return (time > (self.deadline or math.inf) * _SLACK) | (choice == self.unseen)
