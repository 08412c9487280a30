"""Whether a model reproduces its data: choice rates and time quantiles, within cells of the rows.

A pooled check passes a model that ignores the stimulus, since its errors cancel. A test alone
fails every model on enough data. So each cell is checked, and a miss counts only if it is both
too large to ignore and too large for chance.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ...data_schema.encoding.screening import sample_rows
from ...data_schema.encoding.survey import covariate_columns
from ...data_schema.fit_file import UNCHECKED, Adequacy, Miss
from ...data_schema.io.sources import Source
from ...data_schema.rows import (
    LOWER,
    UNDECIDED,
    UNOBSERVED,
    UPPER,
    Floats,
    Ints,
    Mask,
)
from ..data.block import Block
from ..data.population import rows_of
from ..likelihood.specified import Specified
from ..numerics.arithmetic import InfeasibleError
from ..runtime.device import Device
from .cells import Split, other_columns, splits_of
from .expected_shares import Kinds, Share
from .remedies import remedy

_SAMPLED_ROWS = 65_536
_LEAST_ROWS = 20
_LEAST_IN_CELL = 5
_LEAST_CLUSTERS = 5
"""A t test of fewer clusters than this could confirm no miss at all."""
_LARGE_MISS, _LARGE_RELATIVE_MISS = 0.05, 0.15
"""A share is missed by too much if by 5 points. A rate also is by 15% of its rarer side."""
_ALPHA = 0.01
"""The chance that a true model has any miss that passes for real, by Bonferroni's bound."""
_JUDGED = 50
"""The least likely misses that are looked at, at most."""
_SHOWN = 5
_OUTCOMES: dict[int, Literal["upper", "lower", "undecided"]] = {
    LOWER: "lower", UPPER: "upper", UNDECIDED: "undecided"
}  # fmt: skip


@dataclass(frozen=True)
class _Comparison:
    block: Block
    shares: list[Share]
    kind: Ints
    """That of each row."""
    fitted: Floats

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        """What adds the kinds up to each share's part, and to its whole: (kinds, shares)."""
        parts, wholes = np.array([(x.part, x.whole) for x in self.shares], float).swapaxes(0, 1)
        return parts.T, wholes.T

    @cached_property
    def has_clusters(self) -> bool:
        cluster = self.block.cluster
        return cluster is not None and len(np.unique(cluster)) >= _LEAST_CLUSTERS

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

    def clustered_p(self, rows: Mask, share: Share) -> float:
        """The rows of a cluster may miss together, so this is a t test of the clusters' misses."""
        from scipy.special import stdtr

        block, rows = self.block, rows & share.whole[self.kind]
        assert block.cluster is not None
        chance = self.fitted @ share.part / (self.fitted @ share.whole)
        residual = share.part[self.kind[rows]] - chance[block.pattern_of_row[rows]]
        cluster = np.unique(block.cluster[rows], return_inverse=True)[1]
        weight = block.row_weight[rows]
        misses = np.bincount(cluster, weight * np.nan_to_num(residual))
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
        if comparison.has_clusters:
            p = max(p, comparison.clustered_p(split.cell == cell, share))
        name = dict(zip(split.columns, split.labels[cell], strict=True))
        if p <= level and all(name != other.cell for other in misses):
            figures = float(n[at]), float(observed[at]), float(fitted[at]), p
            misses.append(Miss(name, _OUTCOMES[share.outcome], share.by_time, *figures))
    return misses[:_SHOWN]


def assess(source: Source, specified: Specified, device: Device) -> Adequacy:
    """The one rule by which a fit, a counterfactual and a report judge a model."""
    # A row with no outcome, such as a fixation's, may have a level that no fitted row has.
    model, encoder = specified.model, specified.for_new_rows().encoder
    covariates, others = (
        covariate_columns(source, model),
        other_columns(source, model, _SAMPLED_ROWS),
    )
    names = list(dict.fromkeys([*encoder.columns(source, "optional"), *others]))
    table, _ = sample_rows(source, model, names, min(_SAMPLED_ROWS, encoder.batch_rows))
    rows = encoder.encode(table, "optional")
    observed = rows.choice != UNOBSERVED
    block = Block.of(replace(rows, time=np.where(observed, rows.time, 1.0)), model.step)
    block = block if observed.all() else block.take(np.flatnonzero(observed))
    if block.count.sum() < _LEAST_ROWS:
        return UNCHECKED
    table = rows_of(rows_of(table, rows.keep), observed)
    block, kinds = block.with_distinct_patterns(), Kinds.of(model, block)
    try:
        fitted = kinds.expected(specified, block.design, device)
    except InfeasibleError:
        return UNCHECKED
    splits, skipped = splits_of(table, block, covariates, others)
    misses = _misses(_Comparison(block, kinds.shares(), kinds.of_rows(block), fitted), splits)
    return Adequacy(
        verdict="poor" if misses else "good",
        rows=len(block),
        cells=sum(len(split.labels) for split in splits),
        columns=list(dict.fromkeys(name for split in splits for name in split.columns)),
        skipped=skipped,
        worst=misses,
        remedy=remedy(misses[0], model, covariates) if misses else "",
    )
