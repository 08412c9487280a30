"""The check that a column of milliseconds is not read as seconds."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..io.sources import Source
from ..names import shown
from ..rows import Floats
from ..spec.model import Model
from .outcome import after

_NEARLY_ALL = 0.9
_MILLISECONDS = 100.0
"""Hardly any response is faster than this many milliseconds."""
_PATIENT, _ENDLESS = 60.0, 200.0
"""Seconds. No task has a median time over the second, and hardly a time under the first."""
_ENOUGH_TIMES = 5
"""Without a window or deadline, fewer long times than this may just be those of idle people."""


@dataclass
class TimeUnitSurvey:
    """Counts, batch by batch, the times that speak for and against milliseconds."""

    model: Model
    applies: bool
    """False where the model or the column's type states the unit."""
    endless: float
    """Without a window or deadline, a median time over this cannot be in seconds."""
    counts: Counter[str] = field(default_factory=Counter)
    example: float = 0.0

    @classmethod
    def of(cls, source: Source, model: Model, fitted: float = 0.0) -> Self:
        """`fitted` is the latest time of an earlier fit. Times up to it are taken as seconds."""
        duration = pa.types.is_duration(source.type(model.time))
        return cls(model, model.time_unit is None and not duration, max(_ENDLESS, fitted))

    def add(self, time: Floats) -> None:
        if self.applies and len(time := time[(time > 0) & np.isfinite(time)]):
            self.counts.update(
                timed=len(time),
                late=int(after(time, self.model.limit or _PATIENT).sum()),
                large=int((time >= (_MILLISECONDS if self.model.limit else self.endless)).sum()),
            )
            self.example = float(time[len(time) // 2])

    @property
    def in_doubt(self) -> bool:
        """Whether further batches must be read to tell."""
        return self.counts["late"] > _NEARLY_ALL * self.counts["timed"]

    def check(self) -> None:
        model, timed = self.model, self.counts["timed"]
        enough = model.limit or timed >= _ENOUGH_TIMES
        if self.in_doubt and 2 * self.counts["large"] > timed and enough:
            edge = "the window of " if model.window else "the deadline of " if model.limit else ""
            raise DataError(
                f"The times in column {shown(model.time)} look like milliseconds: "
                f"{self.counts['late']:,} of {timed:,}, such as {self.example:g}, are past "
                f'{edge}{model.limit or _PATIENT:g} s. Set time_unit = "ms" (--time-unit ms), '
                'or "s" if they are seconds. For a fit in Python, convert the column to seconds.'
            )
