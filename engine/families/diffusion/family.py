"""The exact method: each row's log-likelihood, with its derivatives by the linear predictors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....data_schema.rows import UNDECIDED
from ....kernels.process import Care, Clock
from ...data.block import DEGREES, Block
from ...model.interpolation import Asked, Lattice, Request, compact
from ...model.parameters import DECISION, DELAYS, Users
from ...model.predictors import Observation
from ...numerics import autodiff as dual
from ...numerics import chebyshev
from ...numerics.autodiff import Dual, Floats, Ints
from ...observation.mixture import Scored, per_row, with_lapses
from ...observation.nondecision import delay_steps, soften
from ...observation.totals import log_undecided, log_within
from ...runtime.device import Cpu
from . import first_passage as passage

_PANELS = 400  # Of continuous time, at most.
_MIXED_ROWS = 2_000_000  # Rows times delays that are held at once.


@dataclass(frozen=True)
class _Cells:
    """Rows' places among the cells (choice, step) or (choice, panel of time)."""

    request: Request
    times: Floats  # (nodes within a cell, cells of one choice), ascending down each column
    stretch: float  # The derivative of a place by log time.

    @classmethod
    def of(
        cls, user: Ints | None, side: np.ndarray, time: Floats, clock: Clock, moving: bool
    ) -> _Cells:
        place, within, panels = None, np.ones((1, 1)), 0
        if step := clock.step:
            steps = np.rint(time / step).astype(np.int64)
            used, cell = compact(steps, int(steps.max()) + 1)
            edges = used * step
        else:
            # Between closing barriers a density falls ever faster, so the panels are narrower.
            panels, nodes = (4, 7) if moving else (1, 10)  # In a doubling of time; in a panel.
            rungs = panels if clock.care is Care.PRECISE else 4
            top = np.ceil(rungs * np.log2(time.max())) / rungs + 1e-9
            height = np.maximum((np.log2(time) - top) * panels + _PANELS, 0.0)
            level = height.astype(np.int64)
            used, cell = compact(level, _PANELS)
            edges, place = 2.0 ** ((used - _PANELS) / panels + top), 2 * (height - level) - 1
            within = 2 ** ((chebyshev.nodes(nodes)[:, None] + 1) / 2 / panels)
        request = Request(
            user, side.astype(np.int64) * len(used) + cell, 2 * len(used), place, len(within)
        )
        return cls(request, within * edges, 2 * panels / np.log(2))


@dataclass(frozen=True)
class Exact:
    observation: Observation

    def taking(self, care: Care) -> Exact:
        return Exact(replace(self.observation, clock=self.observation.clock._replace(care=care)))

    def _lattice(self, device: Cpu, memory: dict[str, Any], purpose: str) -> Lattice:
        clock = self.observation.clock
        tolerance = {
            Care.ROUGH: 3e-4,
            Care.USUAL: 2e-7 if clock.step else 4e-6,
            Care.PRECISE: 2e-9 if clock.step else 4e-10,
        }[clock.care]
        degrees = memory.setdefault(DEGREES, {}).setdefault((purpose, tolerance), {})
        return Lattice(device, tolerance, degrees=degrees)

    def score(self, block: Block, users: Users, device: Cpu) -> Scored:
        undecided = block.side == UNDECIDED
        if undecided.any():
            late, rows = np.flatnonzero(undecided), np.flatnonzero(~undecided)
            user = block.user_of_row
            survival = self._each_user(log_undecided, users, device, block.memory)
            parts = [
                (
                    late,
                    per_row(survival, user[late]).linear(lambda x: np.broadcast_to(x, len(late))),
                )
            ]
            if len(rows):
                outcome = (user[rows], block.side[rows], block.time[rows])
                parts.append((rows, self.log_observed(users, *outcome, device, block.memory)))
            log = dual.scatter(len(block), parts)
        else:
            log = self.log_observed(users, block.user, block.side, block.time, device, block.memory)
        decided = None
        if self.observation.window:
            within = per_row(self._each_user(log_within, users, device, block.memory), block.user)
            log, decided = log - within, np.exp(within.value)
        widths = self._lapse_widths(block) if users.uses("lapse") else 0.0
        return Scored(with_lapses(log, users, block, widths, self.observation), decided)

    def _lapse_widths(self, block: Block) -> Floats:
        """No lapse is undecided, or later than the span, as a new row may be."""
        within = block.time <= (self.observation.span or 0.0) * (1 + 1e-6)
        return np.where(within & (block.side != UNDECIDED), self.observation.clock.step or 1.0, 0.0)

    def log_observed(
        self,
        users: Users,
        user: Ints | None,
        side: np.ndarray,
        time: Floats,
        device: Cpu,
        memory: dict[str, Any],
    ) -> Dual:
        """Log mass of each (choice, response time), before any window or lapse."""
        if not users.uses("ndt"):
            deciders = users.only(DECISION)
            return self._log_decision(deciders, user, side, Dual(time), device, memory, fixed=True)
        user, step = np.arange(users.n) if user is None else user, self.observation.clock.step
        ndt, spread = (per_row(Dual(x.value), user).value for x in users.delay())
        if step or not users.uses("ndt_range"):
            kinds = {int(spread.max() / step) + 3 if step else 1: np.arange(len(time))}
        else:  # The density is smooth across the range, except where it sets in.
            near = time - ndt < 1.5 * spread
            kinds = {24: np.flatnonzero(near), 8: np.flatnonzero(~near)}
        most = _MIXED_ROWS // (8 if passage.is_plain(users, self.observation.clock) else 1)
        parts = []
        for delays, rows in kinds.items():
            own = {DEGREES: memory.setdefault(DEGREES, {}).setdefault(delays, {})}
            for low in range(0, len(rows), size := most // delays + 1):
                at = rows[low : low + size]
                outcome = (user[at], side[at], time[at])
                parts.append((at, self._log_delayed(users, outcome, delays, device, own)))
        return parts[0][1] if len(parts) == 1 else dual.scatter(len(time), parts)

    def _log_delayed(
        self,
        users: Users,
        outcome: tuple[Ints, np.ndarray, Floats],
        delays: int,
        device: Cpu,
        memory: dict[str, Any],
    ) -> Dual:
        """Sums over the decision times that could lie behind each response time."""
        (user, side, time), step, deciders = (
            outcome,
            self.observation.clock.step,
            users.only(DECISION),
        )
        times, weights = self._decision_times(*users.delay(), user, time, delays)
        possible = times.value > (step / 2)
        if weights is not None:
            possible &= weights.value > 0
        at = np.flatnonzero(possible)
        if not len(at):
            return Dual(np.full(len(time), -np.inf))
        row = at % len(time)
        log = self._log_decision(
            deciders, user[row], side[row], times.linear(np.ravel)[at], device, memory
        )
        log = log if len(at) == possible.size else dual.scatter(possible.size, [(at, log)])
        if weights is None:
            return log
        return dual.log_sum(log.linear(lambda x: x.reshape(possible.shape)) + dual.log(weights), 0)

    def _decision_times(
        self, ndt: Dual, spread: Dual, user: Ints, time: Floats, nodes: int
    ) -> tuple[Dual, Dual | None]:
        """The decision times behind each response time, and their weights: (delays, rows)."""
        if step := self.observation.clock.step:
            delays, chance = delay_steps(ndt, spread, step)
            user = user if delays.shape[1] > 1 else np.zeros_like(user)
            return Dual(time - delays[:, user] * step), chance[:, user]
        middle, spread = time - per_row(ndt, user), per_row(spread, user)
        onset = self.observation.onset
        if nodes == 1:
            return soften(middle[None], onset) if onset else (middle, None)
        places, weights = passage.gauss(nodes)
        # In the root of time, which is smooth even where a start can lie at a barrier.
        ends = (middle + half for half in (spread / 2, -spread / 2))
        high, low = ((soften(x, onset)[0] if onset else dual.clip(x, 1e-30)) ** 0.5 for x in ends)
        roots = low + (high - low) * places[:, None]
        return roots * roots, roots * ((high - low) / spread) * (2 * weights[:, None])

    def _log_decision(
        self,
        users: Users,
        user: Ints | None,
        side: np.ndarray,
        time: Dual,
        device: Cpu,
        memory: dict[str, Any],
        fixed: bool = False,
    ) -> Dual:
        """`fixed` times are the same in each evaluation, so their cells are kept."""
        clock = self.observation.clock
        if passage.is_plain(users, clock) and not users.uses("start_range"):
            process = users.process()
            rows = type(process)(*(per_row(x, user) for x in process))
            return passage.plain_density(rows, 2.0 * side - 1, time, device)
        key = "cells" if clock.step else f"cells {clock.care is Care.PRECISE}"
        if not fixed or key not in memory:
            memory[key] = _Cells.of(user, side, time.value, clock, users.uses("collapse"))
        cells: _Cells = memory[key] if fixed else memory.pop(key)
        nodes, count = cells.times.shape

        def table(points: Users, used: Ints, asked: Asked) -> Floats:
            columns, column = np.unique(used % count, return_inverse=True)
            times, latest = cells.times[:, columns], None
            if asked is not None:
                latest = np.full(points.n, times[0, 0])
                np.maximum.at(latest, asked[0], times[-1, column[asked[1]]])
            masses = passage.log_masses(points, times.T.ravel(), clock, device, latest)
            if not clock.step:
                masses = masses - passage.log_inside(points, clock)[:, None, None]
            at = (used // count * len(columns) + column) * nodes + np.arange(nodes)[:, None]
            values = dual.channels(masses, points.free).reshape(
                -1, points.n, 2 * len(columns) * nodes
            )
            values = values.take(at, axis=2)
            if time.slopes:
                values = np.concatenate([values, chebyshev.derivative(nodes) @ values[:1]])
            return values

        lattice = self._lattice(device, memory, "rows")
        values = lattice.interpolate(table, users, cells.request)
        log = dual.from_channels(values, users.free)
        if time.slopes:
            log.slopes |= time.chain(0.0, values[-1] * cells.stretch / time.value).slopes
        return log

    def _each_user(
        self,
        function: Callable[[Users, Observation, Cpu], Dual],
        users: Users,
        device: Cpu,
        memory: dict[str, Any],
    ) -> Dual:
        users = users.only((*DECISION, *DELAYS))
        if all(len(x) == 1 for x in users.predictors.values()):
            return function(users.take([0]), self.observation, device)
        lattice = self._lattice(device, memory, "users")
        values = lattice.interpolate(
            lambda points, *_: dual.channels(
                function(points, self.observation, device), points.free
            )[:, :, None, None],
            users,
            Request(None, np.zeros(users.n, np.int64), 1),
        )
        return dual.from_channels(values, users.free)
