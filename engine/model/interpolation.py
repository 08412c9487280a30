"""From a few points of a lattice to every row.

A row's likelihood depends on its covariates only through the predictors, and smoothly. So a table
is computed on a Chebyshev lattice over the predictors that vary, and interpolated. The lattice
grows until its error is small. Outlying patterns get lattices of their own, and where patterns are
fewer than the lattice's points they are computed themselves.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...data_schema.notices import notice
from ...data_schema.rows import Floats, Ints, Mask
from ...kernels.rowwise.series import MAX_AXES, MAX_DEGREE
from ..numerics import autodiff as ad
from ..numerics import chebyshev
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import compact, every_nth
from ..numerics.autodiff import Dual
from ..runtime.device import Device
from .parameters import ParameterValues

Asked = tuple[Ints, Ints] | None
Tabulate = Callable[[ParameterValues, Ints, Asked], Floats]
"""(values, cells, asked) -> (channels, patterns, nodes within a cell, cells).

`asked` holds each row's pattern and place among the cells, or None if the values form a lattice.
"""
Spans = dict[str, tuple[float, float]]
_Cut = tuple[str, float]
"""A predictor, and the value at which patterns are parted along it."""

_MAX_ENTRIES = 3_000_000
"""In one channel of a table. A larger lattice is split, to bound the memory."""
_CHUNK = 128
"""Patterns that are computed at once where there is no lattice."""
_MANY_PATTERNS = 2000
"""Computing more than this many one by one takes seconds."""
_MANY_AXES, _LEAST_TOLERANCE = 3, 3e-8
"""With so many axes, each further digit is costly, and so is covering a few rare rows."""
_FIRST_NODES, _FIRST_NODES_OF_MANY = 8, 5
"""On each axis of a lattice that has not been tried before."""
_RARE_SHARE, _MAX_RARE = 1 / 300, 1000
"""How many rows, at most, are computed one by one to keep a lattice of many axes small."""
_NEGLIGIBLE_LOG = 25
"""Beyond a log probability of about minus this, the error allowed grows quickly."""
_VALUE_MARGIN, _SLOPE_MARGIN = 30, 3
"""A term is dropped only if it is this far under the tolerance, since dropped terms add up."""
_OUTLYING = 1.5
"""A pattern is an outlier if it lies this many widths beyond the central 96% of them."""


class Request(NamedTuple):
    """What each row asks for. Cells are numbered from 0 and fewer than `cells`."""

    pattern: Ints | None  # None where row i has pattern i.
    cell: Ints
    cells: int
    place: Floats | None = None  # Within the cell, in [-1, 1].
    nodes: int = 1  # Chebyshev nodes within a cell.

    def of_rows(self, rows: Ints, values: ParameterValues) -> tuple[ParameterValues, "Request"]:
        """The values that these rows have, and the rows' request of those values alone."""
        own, place = self.pattern, None if self.place is None else self.place[rows]
        used, pattern = (rows, None) if own is None else compact(own[rows], values.n)
        return values.take(used), Request(pattern, self.cell[rows], self.cells, place, self.nodes)

    def per_row(self, values: np.ndarray) -> np.ndarray:
        return values if self.pattern is None else values[self.pattern]


@dataclass
class Lattice:
    device: Device
    tolerance: float
    checked: int
    """The leading channels, whose error is held under the tolerance."""
    degrees: dict[str, dict[str, int]]
    """What sufficed last time, for each box of patterns."""

    def per_pattern(
        self, function: Callable[[ParameterValues], Sequence[Dual]], values: ParameterValues
    ) -> list[Dual]:
        """The `checked` results of a smooth function, each with an entry for each pattern."""
        if values.shared:
            return list(function(values.take([0])))

        def table(points: ParameterValues, *_: object) -> Floats:
            results = [ad.channels(x.broadcast(points.n), points.free) for x in function(points)]
            return np.stack(results, axis=1).reshape(-1, points.n, 1, 1)

        found = self.interpolate(table, values, Request(None, np.zeros(values.n, np.int64), 1))
        results = found.reshape(-1, self.checked, values.n).swapaxes(0, 1)
        return [ad.from_channels(channels, values.free) for channels in results]

    def interpolate(self, table: Tabulate, values: ParameterValues, request: Request) -> Floats:
        """Each row's channels, of shape (channels, rows)."""
        varied = [x for x in values.predictors.values() if len(x) > 1 and x.min() < x.max()]
        if len(varied) < _MANY_AXES or values.n < 4 * _MANY_PATTERNS:
            return self._box(table, values, request, "")
        wide = replace(self, tolerance=max(self.tolerance, _LEAST_TOLERANCE))
        rare, parts = _rare(varied, request), []
        for solve, chosen in ((partial(wide._box, box="bulk"), ~rare), (self._direct, rare)):
            if len(rows := np.flatnonzero(chosen)):
                parts.append((rows, solve(table, *request.of_rows(rows, values))))
        return _gather(parts, len(rare))

    def _box(self, table: Tabulate, values: ParameterValues, request: Request, box: str) -> Floats:
        """Interpolate within the box that holds these values, growing or splitting its lattice."""
        values, spans = _spans(values)
        if not spans and values.n > 1:
            values = values.take([0])
            request = request._replace(pattern=np.zeros_like(request.cell))
        known, cut = self.degrees.setdefault(box, {}), _natural_cut(values, spans)
        first = _FIRST_NODES if len(spans) < _MANY_AXES else _FIRST_NODES_OF_MANY
        while True:
            degrees = [known.setdefault(name, first) for name in spans]
            few = values.n <= max(math.prod(degrees), 1 if cut is None else _CHUNK)
            if few or len(spans) >= MAX_AXES:
                if values.n > _MANY_PATTERNS:
                    _warn_of_cost(len(spans))
                return self._direct(table, values, request)
            used, cell = compact(request.cell, request.cells)
            large = math.prod(degrees) * len(used) * request.nodes > _MAX_ENTRIES
            if cut is None and (large or max(degrees) > MAX_DEGREE - 4):
                widest = max(spans, key=known.__getitem__)
                cut = widest, sum(spans[widest]) / 2
                known[widest] = max(known[widest] - 3, 4)  # So that the whole box is tried again.
            if cut is not None:
                return self._split(table, values, request, box, cut)
            found = table(lattice_points(values, spans, degrees), used, None)
            found = found.reshape(len(found), *degrees, *_inner(request), len(used))
            if not np.isfinite(found).all():
                return self._direct(table, values, request)
            coefficients = chebyshev.coefficients(found)
            sizes = abs(coefficients)
            allowed = self._allowed(sizes)
            worst = (sizes[: self.checked] / allowed).max((0, -1))
            needed = [chebyshev.nodes_needed(worst, axis) for axis in range(len(spans))]
            for name, have, need in zip(spans, degrees, needed, strict=True):
                known[name] = min(need, 2 * have) if need > have else min(need + 1, have)
            if all(need <= have for have, need in zip(degrees, needed, strict=True)):
                kept = self._importance(sizes) > allowed.min(0)
                return self._evaluate(coefficients, kept, _places(values, spans, request), cell)

    def _allowed(self, sizes: Floats) -> Floats:
        """The error allowed in each checked channel and cell: more for a vanishing probability."""
        level = sizes.reshape(len(sizes), -1, sizes.shape[-1])[: self.checked, 0]
        allowed = self.tolerance * (1 + np.minimum((level / _NEGLIGIBLE_LOG) ** 8, 1e3 * level))
        return np.asarray(allowed.reshape(self.checked, *[1] * (sizes.ndim - 2), -1))

    def _importance(self, sizes: Floats) -> Floats:
        """How much each term counts. One is kept for a slope even where the value's own is nil."""
        values, slopes = sizes[: self.checked].max(0), sizes[self.checked :].max(0, initial=0)
        return np.asarray(np.maximum(_VALUE_MARGIN * values, _SLOPE_MARGIN * slopes))

    def _evaluate(self, coefficients: Floats, kept: Mask, x: Floats, cell: Ints) -> Floats:
        groups = chebyshev.series_in_groups(coefficients, kept)
        parts = [self.device.series(series, x, cell) for series in groups]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _split(
        self, table: Tabulate, values: ParameterValues, request: Request, box: str, cut: _Cut
    ) -> Floats:
        x, at, parts = values.predictors[cut[0]], cut[1], []
        low = x <= at if at < x.max() else x < at
        for label, chosen in (("<", low), (">", ~low)):
            if len(rows := np.flatnonzero(request.per_row(chosen))):
                parts.append((rows, self._box(table, *request.of_rows(rows, values), box + label)))
        return _gather(parts, len(request.cell))

    def _direct(self, table: Tabulate, values: ParameterValues, request: Request) -> Floats:
        pattern = np.arange(values.n) if request.pattern is None else request.pattern
        if values.n > _CHUNK:
            order = np.argsort(pattern, kind="stable")
            edges = np.searchsorted(pattern[order], np.arange(_CHUNK, values.n, _CHUNK))
            chunks = filter(len, np.split(order, edges))
            parts = [(rows, self._direct(table, *request.of_rows(rows, values))) for rows in chunks]
            return _gather(parts, len(pattern))
        used, cell = compact(request.cell, request.cells)
        found, place = table(values, used, (pattern, cell)), pattern * len(used) + cell
        if request.place is None:
            return found.reshape(len(found), -1).take(place, axis=1)
        by_node = found.swapaxes(1, 2).reshape(len(found), request.nodes, -1)
        kept = np.ones(by_node.shape[1:], bool)
        return self._evaluate(chebyshev.coefficients(by_node), kept, request.place[None], place)


def _spans(values: ParameterValues) -> tuple[ParameterValues, Spans]:
    """The values with each constant predictor as one number, and the range of each other one."""
    ends = {k: (float(x.min()), float(x.max())) for k, x in values.predictors.items() if len(x) > 1}
    if not np.isfinite(list(ends.values())).all():
        raise InfeasibleError("a parameter is too large to compute with")
    shared = {name: np.array([low]) for name, (low, high) in ends.items() if low == high}
    return values.changed(shared), {name: ends[name] for name in ends if name not in shared}


@cache
def _warn_of_cost(axes: int) -> None:
    notice(
        f"{axes} parameters vary between rows, so thousands of rows are solved one by one, at "
        "about a millisecond each for every evaluation. A sample or fewer formulas would be faster."
    )


def _rare(predictors: list[Floats], request: Request) -> Mask:
    """A few hundred rows: those in the emptiest cells, and those at each predictor's extremes."""
    budget = min(int(len(request.cell) * _RARE_SHARE), _MAX_RARE)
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


def _natural_cut(values: ParameterValues, spans: Spans) -> _Cut | None:
    """A place to part the patterns: between a predictor's few values, or before its outliers."""
    for name, (low, high) in spans.items():
        sample = np.sort(values.predictors[name][every_nth(values.n, 512)])
        inner_low, inner_high = sample[len(sample) // 50], sample[-1 - len(sample) // 50]
        width = inner_high - inner_low
        if np.count_nonzero(np.diff(sample)) < 3:
            return name, (low + high) / 2
        if high - inner_high > _OUTLYING * width:
            return name, inner_high + width / 2
        if inner_low - low > _OUTLYING * width:
            return name, inner_low - width / 2 if width else (low + inner_low) / 2
    return None


def lattice_points(values: ParameterValues, spans: Spans, degrees: list[int]) -> ParameterValues:
    sized = zip(spans.values(), degrees, strict=True)
    axes = [(low + high) / 2 + (high - low) / 2 * chebyshev.nodes(n) for (low, high), n in sized]
    grid = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    return values.changed(dict(zip(spans, grid, strict=True)), math.prod(degrees))


def _places(values: ParameterValues, spans: Spans, request: Request) -> Floats:
    """Each row's place in [-1, 1] on each axis."""
    x = np.empty((len(spans) + len(_inner(request)), len(request.cell)))
    for row, (name, (low, high)) in zip(x, spans.items(), strict=False):
        np.subtract(request.per_row(values.predictors[name]), (low + high) / 2, out=row)
        row *= 2 / (high - low)
    if request.place is not None:
        x[-1] = request.place
    return x
