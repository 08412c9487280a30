"""What an evaluation may use beside its rows and parameters. The rows themselves hold no cache."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, cast

from ..runtime.device import Device, T
from .interpolation import Lattice


class Accuracy(Enum):
    """How the exact method trades accuracy for speed.

    A value is the error allowed in a row's log-likelihood, on the discrete and continuous clocks.
    """

    ROUGH = (3e-4, 3e-4)
    """While a search is far from its end."""
    USUAL = (2e-7, 4e-6)
    """This gives the accuracy that the docs state."""
    PRECISE = (2e-9, 4e-10)
    """In a search's last steps, so that how rows are split leaves no trace in an estimate."""

    def tolerance(self, step: float) -> float:
        return float(self.value[0 if step else 1])


@dataclass(frozen=True)
class Workspace:
    """The device, and what evaluations of one block of rows may keep for each other."""

    device: Device
    accuracy: Accuracy = Accuracy.USUAL
    sizes: dict[Hashable, Any] = field(default_factory=dict)
    """The sizes of lattice that sufficed last time. They move a result within its tolerance."""
    derived: dict[Hashable, Any] = field(default_factory=dict)
    """What follows from the rows alone, and so cannot change a result."""

    def lattice(self, purpose: str, tolerance: float, checked: int = 1) -> Lattice:
        degrees = self.sizes.setdefault((purpose, tolerance), {})
        return Lattice(self.device, tolerance, checked, degrees)

    def once(self, key: Hashable, derive: Callable[[], T]) -> T:
        """A key must always be asked about the same rows. For others, use `for_moving_rows`."""
        if key not in self.derived:
            self.derived[key] = derive()
        return cast(T, self.derived[key])

    def for_moving_rows(self, key: Hashable) -> "Workspace":
        """For rows that are made anew from the parameters, such as decision times."""
        return replace(self, sizes=self.sizes.setdefault(key, {}), derived={})

    def detached(self) -> "Workspace":
        """A workspace whose use has no effect on any later result of this one."""
        return replace(self, sizes=deepcopy(self.sizes))
