"""The law of choice and response time before any limit or mixture: where the two methods differ."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.rows import Choices, Floats, Ints, Mask
from ...data_schema.spec.recording import ON_EDGE
from ...kernels.paths.jobs import MAX_PATH_STEPS
from ...kernels.paths.path import NEVER
from ..model.family import Family
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from .nondecision import unsoften
from .outcomes import Chances, Draws, OfValues, Outcomes

_Streams = tuple[np.ndarray, int, int]
"""Some random streams, the first path to take from each, and how many."""
_MAX_TERMS = 250_000
"""Terms of all the rows' sums that are held at once."""
_MAX_ATTEMPTS = 20_000
_MAX_PATHS = 4_000_000
"""In one attempt to draw rows again, to bound the memory."""
_SHARED_STREAM = 1 << 63
"""The random stream of rows that are all alike, in which each row is one path."""
_TAIL = 20
"""The longest paths take about this many times the usual number of steps."""
_NONE_IN_TIME = "Almost no path of this model starts between the barriers and ends in time."
_ENDLESS = f"Paths of this model can run for over {MAX_PATH_STEPS:,} steps. Give it a deadline."


@dataclass(frozen=True)
class ResponseTimes(ABC):
    """The exact method solves for this law, and the simulated method estimates it from paths.

    These are `Responses`. As for a `Family`, chances are relative to starting undecided.
    """

    family: Family
    onset: float
    """Seconds over which the end of a non-decision time is rounded off; see `soften`."""

    @property
    def tick(self) -> float:
        """The law is known for whole cells of this length. 0: for any time."""
        return self.family.step

    @abstractmethod
    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual: ...

    @abstractmethod
    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual: ...

    @abstractmethod
    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances: ...

    @abstractmethod
    def log_immediate(self, values: ParameterValues) -> Dual | None:
        """The log chance of each choice at time 0, if there can be one."""

    def log_interval(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        """The sum over the cells that each interval covers."""
        tick, step, since = self.tick, self.family.step, rows.since
        assert since is not None
        cells = int((rows.time - since).max() / tick + ON_EDGE) + (0 if step else 2)

        def summed(at: Ints) -> Dual:
            edges = (np.floor(since[at] / tick + ON_EDGE) + np.arange(cells + 1)[:, None]) * tick
            edges = np.clip(edges, since[at], rows.time[at])
            widths = np.diff(edges, axis=0)
            terms = np.flatnonzero(widths > ON_EDGE * tick)
            times = edges[1:] if step else edges[1:] - widths / 2
            parts = rows.take(at[terms % len(at)])._replace(time=times.ravel()[terms], since=None)
            logs = self.log_density(values, parts, work.for_moving_rows("intervals"))
            return sum_by_row(logs, terms, Dual(widths / (step or 1.0)))

        return in_chunks(len(since), [(np.arange(len(since)), cells, summed)])

    def tolerance(self, work: Workspace) -> float:
        """The error allowed where this law is interpolated."""
        return work.accuracy.tolerance(self.family.step)

    def per_row(
        self, function: OfValues, values: ParameterValues, pattern: Ints | None, work: Workspace
    ) -> Dual:
        """A smooth function of the values, for each row. It is computed at a few points only."""
        lattice = work.lattice("patterns", self.tolerance(work))
        return lattice.per_pattern(lambda points: [function(points)], values)[0].take(pattern)

    def chances(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        """`between`, plus the decisions at time 0. With an ndt there are none: they are redrawn."""
        later = self.between(values, after, until, work)
        if after or values.uses("ndt") or (immediate := self.log_immediate(values)) is None:
            return later
        return later.plus(Chances(immediate, Dual(0.0)))

    def sample(
        self,
        values: ParameterValues,
        draws: Draws,
        horizon: float | None,
        left_out: Callable[[Choices, Floats], Mask],
    ) -> tuple[Choices, Floats]:
        """Draw from paths that run up to the horizon, and again wherever one is `left_out`.

        A path that is still running at the horizon has an infinite time.
        """
        rows = draws.rows
        processes = self.family.processes(values.take([0]) if values.shared else values)
        if values.shared and rows[-1] < 1 << 31:
            place = np.array([_SHARED_STREAM], np.uint64), int(rows[0]), len(rows)
        else:
            place = rows.astype(np.uint64), 0, 1
        choices, times = self._paths(processes, place, horizon, draws)
        choice, time = choices.ravel(), times.ravel()

        def rejected(choices: Choices, times: Floats) -> Mask:
            return np.asarray(left_out(choices, times) | ((times == 0) & values.uses("ndt")))

        todo, first = np.flatnonzero(rejected(choice, time)), 1
        while len(todo):
            if first > _MAX_ATTEMPTS:
                raise ModelError(_NONE_IN_TIME)
            count = min(first, _MAX_PATHS // len(todo) + 1)
            own = processes if values.shared else processes[todo]
            choices, times = self._paths(own, (rows[todo], first, count), horizon, draws)
            kept = np.arange(len(todo)), rejected(choices, times).argmin(1)
            choice[todo], time[todo] = choices[kept], times[kept]
            todo, first = todo[rejected(choices[kept], times[kept])], first + count
        if self.onset and not values.uses("ndt_range"):  # A range blurs far more by itself.
            ndt = values.natural("ndt").value
            time = ndt + unsoften(time - ndt, self.onset)
        return choice, time

    def _paths(
        self, processes: Floats, place: _Streams, horizon: float | None, draws: Draws
    ) -> tuple[Choices, Floats]:
        """Choices and times of shape (streams, count). One process may serve all the streams."""
        (streams, first, count), tick = place, self.family.step or 1.0
        job = self.family.paths(processes, tick, horizon or np.inf, draws.seed, count)
        if not horizon and _TAIL * job.length > MAX_PATH_STEPS:
            raise ModelError(_ENDLESS)
        rules = job.rules if len(job.rules) == len(streams) else job.rules.repeat(len(streams), 0)
        job = job._replace(rules=rules, users=streams.astype(np.uint64), first=first)
        choice, ticks, _ = draws.device.samples(job)
        time = ticks.astype(float) * tick
        if (running := ticks >= NEVER).any():
            if not horizon:
                raise ModelError(_ENDLESS)
            time[running] = np.inf
        return choice.astype(np.int8), time


def in_chunks(n: int, groups: Iterable[tuple[Ints, int, Callable[[Ints], Dual]]]) -> Dual:
    """A result for each of n rows, a bounded number at a time.

    A group is some of the rows, how many terms each of them needs, and their function.
    """
    parts = []
    for rows, terms, function in groups:
        for low in range(0, len(rows), size := _MAX_TERMS // terms + 1):
            parts.append((at := rows[low : low + size], function(at)))
    return parts[0][1] if len(parts) == 1 else ad.scatter(n, parts)


def sum_by_row(logs: Dual, places: Ints, weights: Dual) -> Dual:
    """The log of each row's weighted sum.

    `weights` has shape (terms, rows), and `logs` holds the terms at these places of it, flattened.
    """
    shape, size = weights.value.shape, weights.value.size
    logs = logs if len(places) == size else ad.scatter(size, [(places, logs)])
    return ad.log_sum(logs.linear(lambda x: x.reshape(shape)) + ad.log(weights), 0)
