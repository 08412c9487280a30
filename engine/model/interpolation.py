"""From a few representative users to every row.

A row's likelihood depends on its covariates only through the linear predictors, and smoothly. So
a table is computed on a Chebyshev lattice over the predictors that vary, and interpolated. The
lattice grows until its error is small. Outliers get lattices of their own, and where users are
fewer than the lattice's points they are computed themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from ...kernels.rowwise.series import MAX_AXES, MAX_CHANNELS, MAX_DEGREE
from ..numerics import chebyshev
from ..numerics.autodiff import Floats, Ints
from ..runtime import progress
from ..runtime.device import Cpu
from .parameters import InfeasibleError, Users

Asked = tuple[Ints, Ints] | None
Table = Callable[[Users, Ints, Asked], Floats]
"""(users, cells, asked) -> (channels, users, nodes within a cell, cells).

`asked` holds each row's user and place among the cells, or None if the users form a lattice.
"""

_MAX_ENTRIES = 3_000_000  # In one channel of a table.
_LEAST_TOLERANCE = 3e-8  # With three axes or more.
_MANY = 2000
_CHUNK = 128  # Users who are computed at once, when there is no lattice.


class Request(NamedTuple):
    """What each row asks for. Cells are numbered from 0 and fewer than `cells`."""

    user: Ints | None  # None: row i is user i.
    cell: Ints
    cells: int
    place: Floats | None = None  # Within the cell, in [-1, 1].
    nodes: int = 1  # Chebyshev nodes within a cell.

    def of_rows(self, rows: Ints, users: int) -> tuple[Ints, "Request"]:
        """The users that these rows have, and the rows' request of those users alone."""
        used, user = (rows, None) if self.user is None else compact(self.user[rows], users)
        place = None if self.place is None else self.place[rows]
        return used, Request(user, self.cell[rows], self.cells, place, self.nodes)

    def per_row(self, values: np.ndarray) -> np.ndarray:
        return values if self.user is None else values[self.user]


def compact(labels: Ints, size: int) -> tuple[Ints, Ints]:
    """The distinct labels among 0 to size - 1, and each label's place among them."""
    if size > 8 * len(labels) + 4096:
        return np.unique(labels, return_inverse=True)
    present = np.zeros(size, bool)
    present[labels] = True
    used = np.flatnonzero(present)
    return used, labels if len(used) == size else (np.cumsum(present) - 1)[labels]


@dataclass
class Lattice:
    device: Cpu
    tolerance: float
    checked: int = 1
    """The leading channels, whose error is held under the tolerance."""
    degrees: dict[str, dict[str, int]] = field(default_factory=dict)
    """What sufficed last time, for each box of users."""

    def interpolate(self, table: Table, users: Users, request: Request) -> Floats:
        """Each row's channels, of shape (channels, rows)."""
        varied = [x for x in users.predictors.values() if len(x) > 1 and x.min() < x.max()]
        if len(varied) < 3 or users.n < 4 * _MANY:
            return self._box(table, users, request, "")
        # A lattice this large costs more for a few rare rows than solving those rows does.
        wide = replace(self, tolerance=max(self.tolerance, _LEAST_TOLERANCE))
        rare, parts = _rare(varied, request), []
        for solve, chosen in ((partial(wide._box, box="bulk"), ~rare), (self._direct, rare)):
            if len(rows := np.flatnonzero(chosen)):
                used, part = request.of_rows(rows, users.n)
                parts.append((rows, solve(table, users.take(used), part)))
        return _gather(parts, len(rare))

    def _box(self, table: Table, users: Users, request: Request, box: str) -> Floats:
        spans = {
            name: (float(x.min()), float(x.max()))
            for name, x in users.predictors.items()
            if len(x) > 1
        }
        if not np.isfinite(list(spans.values())).all():
            raise InfeasibleError("a parameter is too large to compute with")
        shared = {name: np.array([low]) for name, (low, high) in spans.items() if low == high}
        users = users.changed(shared)
        spans = {name: span for name, span in spans.items() if name not in shared}
        if not spans and users.n > 1:
            users, request = users.take([0]), request._replace(user=np.zeros_like(request.cell))
        known = self.degrees.setdefault(box, {})
        cut = _natural_cut(users, spans)
        while True:
            degrees = [known.setdefault(name, 8 if len(spans) < 3 else 5) for name in spans]
            if (
                users.n <= max(prod(degrees), 1 if cut is None else _CHUNK)
                or len(spans) >= MAX_AXES
            ):
                if users.n > _MANY:
                    _warn_of_cost(len(spans))
                return self._direct(table, users, request)
            used, cell = compact(request.cell, request.cells)
            large = prod(degrees) * len(used) * request.nodes > _MAX_ENTRIES
            if cut is None and (large or max(degrees) > MAX_DEGREE - 4):
                widest = max(spans, key=known.__getitem__)
                cut = widest, sum(spans[widest]) / 2
                known[widest] = max(known[widest] - 3, 4)  # So that the whole box is tried again.
            if cut is not None:
                return self._split(table, users, request, box, *cut)
            values = table(_points(users, spans, degrees), used, None)
            values = values.reshape(len(values), *degrees, *_inner(request), len(used))
            if not np.isfinite(values).all():
                return self._direct(table, users, request)
            coefficients = chebyshev.coefficients(values)
            sizes = abs(coefficients)
            allowed = self._allowed(sizes)
            worst = (sizes[: self.checked] / allowed).max((0, -1))
            needed = [chebyshev.nodes_needed(worst, axis) for axis in range(len(spans))]
            for name, have, need in zip(spans, degrees, needed, strict=True):
                known[name] = min(need, 2 * have) if need > have else min(need + 1, have)
            if all(need <= have for have, need in zip(degrees, needed, strict=True)):
                x = _places(users, spans, request)
                return self._evaluate(
                    coefficients, _matter(sizes, self.checked) > allowed.min(0), x, cell
                )

    def _allowed(self, sizes: Floats) -> Floats:
        """The error allowed in each checked channel and cell: more for a vanishing probability."""
        level = sizes.reshape(len(sizes), -1, sizes.shape[-1])[: self.checked, 0]
        allowed = self.tolerance * (1 + np.minimum((level / 25) ** 8, 1e3 * level))
        return np.asarray(allowed.reshape(self.checked, *[1] * (sizes.ndim - 2), -1))

    def _evaluate(self, coefficients: Floats, kept: np.ndarray, x: Floats, cell: Ints) -> Floats:
        parts = [
            self.device.series(
                chebyshev.sparse_series(coefficients[c : c + MAX_CHANNELS], kept), x, cell
            )
            for c in range(0, len(coefficients), MAX_CHANNELS)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _split(
        self, table: Table, users: Users, request: Request, box: str, name: str, at: float
    ) -> Floats:
        x = users.predictors[name]
        low = x <= at if at < x.max() else x < at
        parts = []
        for label, chosen in (("<", low), (">", ~low)):
            if len(rows := np.flatnonzero(request.per_row(chosen))):
                used, part = request.of_rows(rows, users.n)
                parts.append((rows, self._box(table, users.take(used), part, box + label)))
        return _gather(parts, len(request.cell))

    def _direct(self, table: Table, users: Users, request: Request) -> Floats:
        user = np.arange(users.n) if request.user is None else request.user
        if users.n > _CHUNK:
            order = np.argsort(user, kind="stable")
            edges = np.searchsorted(user[order], np.arange(_CHUNK, users.n, _CHUNK))
            parts = []
            for rows in filter(len, np.split(order, edges)):
                used, part = request.of_rows(rows, users.n)
                parts.append((rows, self._direct(table, users.take(used), part)))
            return _gather(parts, len(user))
        used, cell = compact(request.cell, request.cells)
        values = table(users, used, (user, cell))
        if request.place is None:
            return values.reshape(len(values), -1).take(user * len(used) + cell, axis=1)
        coefficients = chebyshev.coefficients(
            values.swapaxes(1, 2).reshape(len(values), request.nodes, -1)
        )
        kept = np.ones(coefficients.shape[1:], bool)
        return self._evaluate(coefficients, kept, request.place[None], user * len(used) + cell)


def _matter(sizes: Floats, checked: int) -> Floats:
    """How much each term counts. One is kept for a slope even where the value's own is nil."""
    values, slopes = sizes[:checked].max(0), sizes[checked:].max(0, initial=0)
    return np.asarray(np.maximum(30 * values, 3 * slopes))


@cache
def _warn_of_cost(axes: int) -> None:
    progress.notice(
        f"{axes} parameters vary between rows, so thousands of users are solved one by one, at "
        "about a millisecond each for every evaluation. A sample or fewer formulas would be faster."
    )


def _rare(predictors: list[Floats], request: Request) -> np.ndarray:
    """A few hundred rows: those in the emptiest cells, and those at each predictor's extremes."""
    budget = min(len(request.cell) // 300, 1000)
    counts = np.bincount(request.cell, minlength=request.cells)
    order = np.argsort(counts, kind="stable")
    rare = np.isin(request.cell, order[np.cumsum(counts[order]) <= budget])
    k = budget // 16 + 1
    for values in map(request.per_row, predictors):
        low, high = np.partition(values, [k, -1 - k])[[k, -1 - k]]
        rare |= (values < low) | (values > high)
    return rare


def _inner(request: Request) -> list[int]:
    return [] if request.place is None else [request.nodes]


def _gather(parts: list[tuple[Ints, Floats]], n: int) -> Floats:
    out = np.empty((len(parts[0][1]), n))
    for rows, values in parts:
        out[:, rows] = values
    return out


def _natural_cut(users: Users, spans: dict[str, tuple[float, float]]) -> tuple[str, float] | None:
    """A place to part the users: between a predictor's few values, or before its outliers."""
    for name, (low, high) in spans.items():
        sample = np.sort(users.predictors[name][:: users.n // 512 + 1])
        inner_low, inner_high = sample[len(sample) // 50], sample[-1 - len(sample) // 50]
        width = inner_high - inner_low
        if np.count_nonzero(np.diff(sample)) < 3:
            return name, (low + high) / 2
        if high - inner_high > 1.5 * width:
            return name, inner_high + width / 2
        if inner_low - low > 1.5 * width:
            return name, inner_low - width / 2 if width else (low + inner_low) / 2
    return None


def _points(users: Users, spans: dict[str, tuple[float, float]], degrees: list[int]) -> Users:
    axes = [
        (low + high) / 2 + (high - low) / 2 * chebyshev.nodes(n)
        for (low, high), n in zip(spans.values(), degrees, strict=True)
    ]
    grid = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    return users.changed(dict(zip(spans, grid, strict=True)), prod(degrees))


def _places(users: Users, spans: dict[str, tuple[float, float]], request: Request) -> Floats:
    """Each row's place in [-1, 1] on each axis."""
    x = np.empty((len(spans) + len(_inner(request)), len(request.cell)))
    for row, (name, (low, high)) in zip(x, spans.items(), strict=False):
        values = users.predictors[name]
        np.subtract(request.per_row(values), (low + high) / 2, out=row)
        row *= 2 / (high - low)
    if request.place is not None:
        x[-1] = request.place
    return x
