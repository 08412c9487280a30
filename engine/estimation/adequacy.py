"""Whether a model reproduces its data: choice rates and time quantiles, within cells of the rows.

A pooled check passes a model that ignores the stimulus, since its errors cancel. A test alone
fails every model on enough data. So each cell is checked, and a miss counts only if it is both
too large to ignore and too large for chance.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ...data_schema.fit_file import UNCHECKED, Adequacy, Miss
from ...data_schema.io.sources import Source
from ...data_schema.names import matches
from ...data_schema.rows import (
    EDGE_TOLERANCE,
    LOWER,
    UNDECIDED,
    UNOBSERVED,
    UPPER,
    Floats,
    Ints,
    Mask,
)
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..data.population import rows_of
from ..likelihood.specified import Specified
from ..model.parameters import ParameterValues
from ..model.workspace import Accuracy, Workspace
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import every_nth, quantiles
from ..numerics.autodiff import Dual
from ..observation.outcomes import Outcomes
from ..runtime.device import Device
from .cells import Split, modelled_columns, other_columns, splits_of

_SAMPLED_ROWS = 65_536
_LEAST_ROWS, _LEAST_IN_CELL = 20, 5
_LEVELS = [0.1, 0.3, 0.5, 0.7, 0.9]
"""The quantiles of all response times, at which each cell's times are compared."""
_LARGE_MISS, _LARGE_RELATIVE_MISS = 0.05, 0.15
"""A share is missed by too much if by 5 points. A rate also is by 15% of its rarer side."""
_ALPHA = 0.01
"""The chance that a true model has any miss that passes for real, by Bonferroni's bound."""
_TOLERANCE = 2e-5
"""Of a fitted share."""
_INSTANT = 1e-12
_JUDGED, _SHOWN = 50, 5
_OUTCOMES: dict[int, Literal["upper", "lower", "undecided"]] = {
    LOWER: "lower", UPPER: "upper", UNDECIDED: "undecided"
}  # fmt: skip


class _Share(NamedTuple):
    """The rows of some kinds, as a share of those of more kinds.

    A kind is a choice and a stretch of time between two edges, or being undecided.
    """

    outcome: int
    by_time: float | None
    part: Mask
    whole: Mask


def _edges(model: Model, block: Block) -> Floats:
    """Near the quantiles, and between two of the times that rows can have."""
    decided = np.flatnonzero(block.choice != UNDECIDED)
    few = decided[every_nth(len(decided), 4096)]
    if not len(few):
        return np.zeros(0)
    times, (after, until, _, _, grid) = np.unique(block.time[few]), model.recording
    edges = np.unique(quantiles(block.time[few], block.row_weight[few], _LEVELS))
    edges = edges[edges < times[-1]]
    if grid:
        edges = grid.interval(grid.multiple(edges))[1]
    elif not model.step:
        edges = (edges + times[np.searchsorted(times, edges, "right")]) / 2
    return np.unique(edges[(edges > after) & (edges < (until or np.inf))])


def _shares(edges: Floats, model: Model) -> list[_Share]:
    choice = np.append(np.repeat([LOWER, UPPER], len(edges) + 1), UNDECIDED)
    stretch, everyone = np.arange(len(choice)) % (len(edges) + 1), np.ones(len(choice), bool)
    rates = [UPPER, UNDECIDED] if model.deadline else [UPPER]
    return [_Share(k, None, choice == k, everyone) for k in rates] + [
        _Share(k, float(edge), (choice == k) & (stretch <= j), choice == k)
        for k in (LOWER, UPPER)
        for j, edge in enumerate(edges)
    ]


def _fitted(specified: Specified, block: Block, edges: Floats, device: Device) -> Floats:
    """Each pattern's chance of each kind: (patterns, kinds)."""
    model, law, work = (
        specified.model,
        specified.observation.exact,
        Workspace(device, Accuracy.ROUGH),
    )
    first = _INSTANT if model.decides_at_once else 0.0  # Data has no time of 0.
    starts = np.append(model.recording.after, edges)[:-1]

    def kinds(points: ParameterValues) -> list[Dual]:
        whole = law.chances(points, first, work)
        log_mass, _, log_undecided = whole.scaled(-whole.log_total)
        choice, stretch, pattern = np.indices((2, len(edges), points.n)).reshape(3, -1)
        rows = Outcomes(pattern, choice.astype(np.int8), edges[stretch], starts[stretch])
        logs = law.loglik(points, rows, work).rows.value if len(edges) else np.zeros(0)
        early = np.exp(logs) * model.recording.shows(rows.choice, rows.time)
        early = early.reshape(2, len(edges), points.n)
        late = np.exp(log_mass.value.T) - early.sum(1)
        masses = *early[LOWER], late[LOWER], *early[UPPER], late[UPPER], np.exp(log_undecided.value)
        return list(map(Dual, masses))

    lattice = work.lattice("adequacy", _TOLERANCE, checked=2 * len(edges) + 3)
    chances = lattice.per_pattern(kinds, specified.values(block.design))
    return np.array([x.broadcast(block.design.n).value for x in chances]).clip(0).T


@dataclass(frozen=True)
class _Comparison:
    block: Block
    shares: list[_Share]
    kind: Ints
    """That of each row."""
    fitted: Floats

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        """What adds the kinds up to each share's part, and to its whole: (kinds, shares)."""
        return np.array([x.part for x in self.shares], float).T, np.array(
            [x.whole for x in self.shares], float
        ).T

    def table(self, split: Split) -> Floats:
        """The effective rows, and the observed and the fitted share: (3, cells, shares)."""
        block, (part, whole), cells = self.block, self._sums, len(split.labels)

        def tally(inner: Ints, size: int, weight: Floats) -> Floats:
            sums = np.bincount(split.cell * size + inner, weight, cells * size)
            return np.asarray(sums, float).reshape(cells, size)

        seen = squares = tally(self.kind, len(part), block.row_weight)
        if block.weight is not None:
            squares = tally(self.kind, len(part), block.row_weight * block.weight)
        expected = tally(block.pattern_of_row, block.design.n, block.row_weight) @ self.fitted
        n = (seen @ whole) ** 2 / (squares @ whole)
        return np.array([n, seen @ part / (seen @ whole), expected @ part / (expected @ whole)])

    def clustered_p(self, rows: Mask, share: _Share) -> float:
        """The rows of a cluster may miss together, so this is a t test of the clusters' misses."""
        from scipy.special import stdtr

        block, rows = self.block, rows & share.whole[self.kind]
        assert block.cluster is not None
        chance = (self.fitted @ share.part / (self.fitted @ share.whole))[
            block.pattern_of_row[rows]
        ]
        cluster, weight = (
            np.unique(block.cluster[rows], return_inverse=True)[1],
            block.row_weight[rows],
        )
        misses = np.bincount(cluster, weight * np.nan_to_num(share.part[self.kind[rows]] - chance))
        sizes = np.bincount(cluster, weight)
        if (count := len(sizes)) < 2:
            return 1.0
        variance = ((misses - misses.sum() * sizes / sizes.sum()) ** 2).sum() * count / (count - 1)
        return float(2 * stdtr(count - 1, -abs(misses.sum()) / np.sqrt(variance)))


def _surprise(n: Floats, observed: Floats, fitted: Floats) -> Floats:
    """The root of the binomial deviance, corrected for continuity: about |N(0, 1)| by chance."""
    gap = np.sign(observed - fitted) * np.maximum(abs(observed - fitted) - 0.5 / n, 0)
    p, q = (np.clip(x, 1e-12, 1 - 1e-12) for x in (fitted + gap, fitted))
    return np.sqrt(2 * n * abs(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))))


def _misses(comparison: _Comparison, splits: list[Split]) -> list[Miss]:
    """Those that are large and real, the least likely first."""
    n, observed, fitted = np.concatenate([comparison.table(split) for split in splits], axis=1)
    cells = [(split, place) for split in splits for place in range(len(split.labels))]
    rarer = np.maximum(np.minimum(observed, 1 - observed), np.minimum(fitted, 1 - fitted))
    is_rate = np.array([share.by_time is None for share in comparison.shares])
    large = np.where(is_rate, np.minimum(_LARGE_RELATIVE_MISS * rarer, _LARGE_MISS), _LARGE_MISS)
    tested = (n >= _LEAST_IN_CELL) & np.isfinite(fitted)
    surprise = np.where(
        tested & (abs(observed - fitted) > large), _surprise(n, observed, fitted), 0
    )
    level, misses = _ALPHA / max(tested.sum(), 1), list[Miss]()
    for place in np.argsort(-surprise, axis=None)[:_JUDGED]:
        at = divmod(int(place), len(is_rate))
        if (p := math.erfc(surprise[at] / math.sqrt(2))) > level:
            break
        (split, cell), share = cells[at[0]], comparison.shares[at[1]]
        if comparison.block.cluster is not None:
            p = max(p, comparison.clustered_p(split.cell == cell, share))
        name = dict(zip(split.columns, split.labels[cell], strict=True))
        if p <= level and all(name != other.cell for other in misses):
            figures = float(n[at]), float(observed[at]), float(fitted[at]), p
            misses.append(Miss(name, _OUTCOMES[share.outcome], share.by_time, *figures))
    return misses[:_SHOWN]


def _remedy(miss: Miss, model: Model, modelled: list[str]) -> str:
    """What a modeller would try first."""
    column, timing = next(iter(miss.cell), ""), miss.by_time is not None
    parameters = (
        "bound or ndt" if timing and model.uses("ndt") else "bound or mu1" if timing else "mu1"
    )
    if column and column not in modelled:
        return (
            f"Add {column} to the formula of {parameters}. If it is known only after the "
            "response, list it as after_response."
        )
    if len(miss.cell) > 1:
        return f"Let the terms of {parameters} interact, as in ~ {' * '.join(miss.cell)}."
    if column and isinstance(model.exposure, str) and matches(model.exposure, [column]):
        return 'Estimate sigma0 with "~ 1", or let mu1 depend on the exposure.'
    usual = ("ndt", "gamma1", "start", "ndt_range", "mu1_sd", "collapse")
    lacking = [name for name in usual if not model.uses(name)][:2]
    more = " or ".join(f'{name} = "~ 1"' for name in lacking) or "more covariates"
    if column:
        return f"Let {parameters} depend on {column} more freely, or try {more}."
    return f"Try {more}."


def assess(source: Source, specified: Specified, device: Device) -> Adequacy:
    """The one rule by which a fit, a counterfactual and a report judge a model."""
    model, encoder = specified.model, specified.encoder
    modelled, others = modelled_columns(source, model), other_columns(source, model, _SAMPLED_ROWS)
    names = list(dict.fromkeys([*encoder.columns(source, "optional"), *others]))
    table = source.sample(names, min(_SAMPLED_ROWS, encoder.batch_rows))
    rows = encoder.encode(table, "optional")
    observed = rows.choice != UNOBSERVED
    block = Block.of(replace(rows, time=np.where(observed, rows.time, 1.0)), model.step)
    block = block if observed.all() else block.take(np.flatnonzero(observed))
    if block.count.sum() < _LEAST_ROWS:
        return UNCHECKED
    table = rows_of(rows_of(table, rows.keep), observed)
    block, edges = block.with_distinct_patterns(), _edges(model, block)
    try:
        fitted = _fitted(specified, block, edges, device)
    except InfeasibleError:
        return UNCHECKED
    stretch = (block.time > edges[:, None] * (1 + EDGE_TOLERANCE)).sum(0)
    kind = np.where(
        block.choice == UNDECIDED, fitted.shape[1] - 1, block.choice * (len(edges) + 1) + stretch
    )
    splits = splits_of(table, block, modelled, others)
    misses = _misses(_Comparison(block, _shares(edges, model), kind, fitted), splits)
    return Adequacy(
        verdict="poor" if misses else "good",
        rows=len(block),
        cells=sum(len(split.labels) for split in splits),
        columns=list(dict.fromkeys(name for split in splits for name in split.columns)),
        worst=misses,
        remedy=_remedy(misses[0], model, modelled) if misses else "",
    )
