"""What a click is worth (Section 5.1): a constant, or learned for each user by random forests."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.formulas.expression import numbers
from ...data_schema.names import shown
from ...data_schema.rows import EXPOSURE, UPPER, Floats, Ints, Mask
from ..data.block import Block
from ..data.population import Batch, Population
from ..numerics.arrays import fingerprints
from ..runtime.device import Device
from .question import Question
from .segments import Segments

FOLDS = 5
_TREES, _LEAF = 60, 50
"""A leaf averages enough clicks for an install rate to be known to about 0.07."""
_MAX_CLICKS = 50_000
"""More would hardly change a mean over users, and would take minutes to learn from."""
_MIN_ROWS = 4 * FOLDS


@dataclass(frozen=True)
class Revenue:
    """Revenue per click is the product of a constant and of each list of forests."""

    constant: float
    forests: list[list[Any]] = field(default_factory=list)
    """For the install rate, the payout or both: the forest that has not seen each fold."""
    relative_error: float = 0.0
    """The standard error of the mean revenue per click, as a share of that mean."""
    notes: list[str] = field(default_factory=list)

    def per_click(self, batch: Batch, segment: Ints, device: Device) -> Floats:
        """For each row, or one number for all."""
        if not self.forests:
            return np.array([self.constant])
        x, fold = _features(batch.block, segment), _folds(batch.block)
        out = np.full(len(x), self.constant)

        def predict(k: int) -> None:
            for forests in self.forests:
                out[fold == k] *= forests[k].predict(x[fold == k])

        device.map(predict, np.unique(fold))
        return out


def _folds(block: Block) -> Ints:
    """A cluster's rows share a fold."""
    keys = block.row if block.cluster is None else block.cluster
    return (fingerprints([keys], len(block)) % np.uint64(FOLDS)).astype(np.int64)


def _features(block: Block, segment: Ints) -> Floats:
    """A click's worth is taken not to depend on the exposure."""
    return np.vstack([*block.design.columns(without=EXPOSURE), segment]).T.astype(np.float32)


def _amounts(clicks: Batch, name: str, most: float, rule: str) -> Floats:
    values = numbers(clicks.table, name)
    if (wrong := (values < 0) | (values > most)).any():
        raise DataError(f"Column {shown(name)} must hold {rule}, not {values[wrong][0]:g}.")
    return values


def _cross_fit(x: Floats, y: Floats, weight: Floats, fold: Ints, device: Device) -> list[Any]:
    from sklearn.ensemble import RandomForestRegressor

    def without(k: int) -> Any:
        forest = RandomForestRegressor(_TREES, min_samples_leaf=_LEAF, random_state=k)
        return forest.fit(x[fold != k], y[fold != k], weight[fold != k])

    return device.map(without, range(FOLDS))


def _relative_variance(y: Floats, weight: Floats, count: Floats, share: bool) -> float:
    """Of a weighted mean. A row's `share` of installs stands for that many zeros and ones."""
    mean = np.average(y, weights=weight)
    squares = (y - mean) ** 2 + (y * (1 - y) * (count > 1) if share else 0)
    return float((weight**2 / count) @ squares / max(float(weight @ y), 1e-150) ** 2)


def learn_revenue(
    question: Question, population: Population, segments: Segments, device: Device
) -> Revenue:
    """Each of `install` and `payout` is a number, or a column to learn from the clicks."""
    install, payout, columns = question.install, question.payout, question.revenue_columns
    constant = float(math.prod(x for x in (install, payout) if not isinstance(x, str | None)))
    if not columns:
        return Revenue(constant)
    clickers = replace(population, outcome="required", extra=(*population.extra, *columns))
    drawn = clickers.sample(lambda block: block.choice == UPPER, _MAX_CLICKS)
    clicks, block = drawn.batch, drawn.batch.block
    targets, weight = [], block.row_weight
    if isinstance(install, str):
        installs = _amounts(clicks, install, 1, "0 or 1, or a share between them")
        targets.append((install, installs, weight, True))
        weight = weight * np.nan_to_num(installs)
    if isinstance(payout, str):
        paid = _amounts(clicks, payout, 1e30, "finite amounts of 0 or more")
        targets.append((payout, paid, weight, False))
    x, fold = _features(block, segments.of(clicks)), _folds(block)
    forests, variance, used = [], 0.0, []
    for name, y, weight, share in targets:
        known: Mask = ~np.isnan(y) & (weight > 0)
        if known.sum() < _MIN_ROWS or len(np.unique(fold[known])) < 2:
            raise DataError(
                f"Too few clicks have a usable {shown(name)} to learn from ({known.sum()} rows, "
                f"of {_MIN_ROWS} needed in several clusters). Give a number in its place."
            )
        forests.append(_cross_fit(x[known], y[known], weight[known], fold[known], device))
        variance += _relative_variance(y[known], weight[known], block.count[known], share)
        used.append(f"{name} from {known.sum():,} rows")
    sampled = "" if drawn.whole else f", in a random sample of the {drawn.usable:,} clicks"
    note = f"Random forests, cross-fitted in {FOLDS} folds, learned {' and '.join(used)}{sampled}."
    return Revenue(constant, forests, variance**0.5, [note])
