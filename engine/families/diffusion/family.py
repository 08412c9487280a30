"""The diffusion as a `Family`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ....data_schema.rows import UPPER, Floats, Ints
from ....data_schema.spec.model import Model
from ....kernels.paths.jobs import Paths, make_paths
from ....kernels.process import Clock, Process
from ...model.family import Decisions, TimeScales
from ...model.interpolation import Asked
from ...model.parameters import ParameterValues, Point
from ...model.workspace import Accuracy, Workspace
from ...numerics import autodiff as ad
from ...numerics import chebyshev
from ...numerics.autodiff import Dual
from . import first_passage
from .cells import Cells
from .process import each_column, process_of, process_table
from .solver import TableRequest
from .start_values import starting_values

_MOVING_TOLERANCE = 1e-7
"""Between continuously moving barriers, the solver is smooth in the parameters only to about this.
A lattice that aimed lower would be split until every row was solved alone."""
_LEAST_ROOM, _LEAST_ROOM_OF_RANGE = 1e-4, 0.02
"""A start nearer to a barrier than this share of the bound does not bring the onset forward. A
range of starts has few that are so near."""
_ROOM_ONSET, _SPREAD_ONSET = 40, 8
"""A density sets in at about room^2 / 40 from a point, or sd^2 / 8 from a Gaussian start."""


@dataclass(frozen=True)
class Diffusion:
    clock: Clock
    generic: Process[Dual]
    """A process whose columns are zero only where the model's are for all rows and estimates."""
    choices = 2

    @classmethod
    def of(cls, model: Model) -> Self:
        clock = Clock(model.step or 0.0, model.bound_shape == "hyperbolic")
        return cls(clock, process_of(ParameterValues.generic(model)))

    @property
    def step(self) -> float:
        return self.clock.step

    @property
    def sharp_onset(self) -> bool:
        return not (self.step or self.generic.start_sd.is_zero)

    def log_density(self, values: ParameterValues, rows: Decisions, work: Workspace) -> Dual:
        generic, time = self.generic, rows.time
        if first_passage.has_closed_form(generic, self.clock) and generic.start_range.is_zero:
            process = each_column(process_of(values), lambda x: x.take(rows.pattern))
            return first_passage.closed_form(process, 2.0 * rows.choice - 1, time, work.device)
        moving = not generic.collapse.is_zero
        precise = work.accuracy is Accuracy.PRECISE and not self.step
        cells = work.once(("cells", precise), lambda: Cells.of(rows, self.step, moving, precise))

        def table(points: ParameterValues, used: Ints, asked: Asked) -> Floats:
            """Where times carry slopes, a last channel holds the slope within each cell."""
            logs = self._tabulate(cells.times, points, used, asked, work)
            if not time.slopes:
                return logs
            return np.concatenate([logs, chebyshev.derivative(len(cells.times)) @ logs[:1]])

        least = _MOVING_TOLERANCE if moving and not self.step else 0.0
        lattice = work.lattice("rows", max(work.accuracy.tolerance(self.step), least))
        found = lattice.interpolate(table, values, cells.request)
        log = ad.from_channels(found, values.free)
        return log + time.chain(0.0, found[-1] * cells.stretch / time.value) if time.slopes else log

    def _tabulate(
        self, times: Floats, points: ParameterValues, used: Ints, asked: Asked, work: Workspace
    ) -> Floats:
        """The log masses in the cells that are `used`, as a lattice takes them."""
        nodes, count = times.shape
        columns, column = np.unique(used % count, return_inverse=True)
        times, latest = times[:, columns], None
        if asked is not None:
            latest = np.full(points.n, times[0, 0])
            np.maximum.at(latest, asked[0], times[-1, column[asked[1]]])
        masses = self.log_table(points, times.T.ravel(), work, latest)
        at = (used // count * len(columns) + column) * nodes + np.arange(nodes)[:, None]
        table = ad.channels(masses, points.free).reshape(-1, points.n, 2 * times.size)
        return np.asarray(table.take(at, 2))

    def log_table(
        self, values: ParameterValues, times: Floats, work: Workspace, latest: Floats | None = None
    ) -> Dual:
        process, request = process_of(values), TableRequest(times, self.clock, work, latest)
        masses = first_passage.log_masses(process, values.n, request)
        if not first_passage.starts_anywhere(process, self.clock):
            return masses
        return masses - first_passage.log_inside(process)[:, None, None]

    def log_immediate(self, values: ParameterValues) -> Dual | None:
        if not first_passage.starts_anywhere(self.generic, self.clock):
            return None
        process = process_of(values)
        return ad.log(first_passage.beyond(process)) - first_passage.log_inside(process)[:, None]

    def time_scales(self, values: ParameterValues) -> TimeScales:
        p = Process(*self.processes(values).T)
        least = np.where(p.start_range > 0, _LEAST_ROOM_OF_RANGE, _LEAST_ROOM)
        room = np.maximum(1 - abs(p.start) - p.start_range / 2, least)
        diffusing = np.maximum(room**2 / _ROOM_ONSET, p.start_sd**2 / _SPREAD_ONSET) * p.bound**2
        speed = abs(p.drift) + abs(p.gamma) * p.bound + 3 * p.drift_sd
        onset = 2 ** np.floor(np.log2(np.minimum(diffusing, 1 / speed**2).min()))
        return TimeScales(float(onset), float(p.bound.max() ** 2), not (p.collapse < 0).any())

    def processes(self, values: ParameterValues) -> Floats:
        return process_table(process_of(values), values.n)

    def paths(
        self, processes: Floats, tick: float, horizon: float, seed: int, count: int, first: int = 0
    ) -> Paths:
        return make_paths(processes, self.clock, tick, horizon, seed, count, first)

    def starting_values(self, fixed: Point, shares: Floats, time: float) -> list[Point]:
        return starting_values(fixed, float(shares[UPPER]), time)
