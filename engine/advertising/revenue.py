"""What a click is worth (Section 5.1): a constant, or learned for each user by random forests."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.names import shown
from ...data_schema.rows import EXPOSURE, UPPER, Floats, Ints, Mask
from ..data.block import Block
from ..data.population import Batch, Population
from ..runtime.device import Device
from .click_values import Amounts, ByLength, spread_among_copies
from .impressions import arm_of
from .measurement import Outcome
from .question import Question
from .sampling_error import FOLDS, folds_of
from .segments import Segments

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
    by_length: ByLength = field(default_factory=ByLength)

    def per_click(self, batch: Batch, segment: Ints, device: Device) -> Floats:
        """For each row, or one number for all, before any effect of the length."""
        if not self.forests:
            return np.array([self.constant])
        x, fold = _features(batch.block, segment), folds_of(batch.block)
        out = np.full(len(x), self.constant)

        def predict(k: int) -> None:
            for forests in self.forests:
                out[fold == k] *= forests[k].predict(x[fold == k])

        device.map(predict, np.unique(fold))
        return out


def _features(block: Block, segment: Ints) -> Floats:
    """The exposure is not among them: forests would blur its effect, which `ByLength` holds."""
    return np.vstack([*block.design.columns(without=EXPOSURE), segment]).T.astype(np.float32)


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
    question: Question,
    population: Population,
    segments: Segments,
    lengths: list[float],
    device: Device,
) -> Revenue:
    """Each of `install` and `payout` is a number, or a column to learn from the clicks."""
    install, payout, columns = question.install, question.payout, question.revenue_columns
    constant = float(math.prod(x for x in (install, payout) if not isinstance(x, str | None)))
    if not columns:
        return Revenue(constant)
    clickers = replace(population, outcome="required", extra=(*population.extra, *columns))
    drawn = clickers.sample(lambda batch: batch.block.choice == UPPER, _MAX_CLICKS)
    clicks, block = drawn.batch, drawn.batch.block
    amounts, targets, weight = Amounts.of(question, clicks.table), [], block.row_weight
    if isinstance(install, str):
        targets.append((install, amounts.install, weight, True))
        weight = weight * np.nan_to_num(amounts.install)
    if isinstance(payout, str):
        targets.append((payout, amounts.payout, weight, False))
    segment = segments.of(clicks)
    x, fold = _features(block, segment), folds_of(block)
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
    revenue = Revenue(constant, forests, variance**0.5, [note])
    if len(lengths) < 2:
        return revenue
    exposure = block.design[EXPOSURE][0]
    amounts = amounts.completed(block.row_weight, arm_of(exposure, lengths))
    spread = spread_among_copies(amounts, question, block.count)
    earned = Outcome(amounts.install * amounts.payout, spread)
    usual = revenue.per_click(clicks, segment, device)
    return _varying(revenue, ByLength.of(block, exposure, lengths, earned, usual))


def _varying(revenue: Revenue, by_length: ByLength) -> Revenue:
    if not by_length.lengths:
        return revenue
    pairs = zip(by_length.factors, by_length.lengths, strict=True)
    factors = ", ".join(f"{factor:.2f} at {length:g} s" for factor, length in pairs)
    note = (
        f"A click's worth varies with the length. As a multiple of the usual, it is {factors}. "
        "It is taken to be linear between those, and level beyond them."
    )
    return replace(revenue, notes=[*revenue.notes, note], by_length=by_length)
