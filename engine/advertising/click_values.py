"""What each click in the data earned, and whether that varies with the ad's length."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data_schema.errors import DataError
from ...data_schema.formulas.expression import numbers
from ...data_schema.names import shown
from ...data_schema.rows import Floats, Ints, Mask
from ..data.block import Block
from .impressions import Impressions, arm_of
from .measurement import Outcome
from .question import Question
from .sampling_error import Units

_ALPHA = 0.01
"""The level of the test that a click is worth the same at every length."""
_MANY_EMPTY = 0.1
"""If every click is said to install, more empty payouts than this share may mean none."""
_LEAST_CLICKS = 20
"""A length with fewer has no worth of its own."""


class Amounts(NamedTuple):
    """The installs and the payout of each of some clicks. NaN is an empty cell."""

    install: Floats
    payout: Floats

    @classmethod
    def of(cls, question: Question, clicks: pa.Table) -> "Amounts":
        """A column of installs that holds only 1, as a join leaves it, is empty for none."""
        install = _amounts(clicks, question.install, 1, "0 or 1, or a share between them")
        payout = _amounts(clicks, question.payout, 1e30, "finite amounts of 0 or more")
        if (install == 1).any() and not (install < 1).any():
            install = np.nan_to_num(install)
        empty = np.isnan(payout).sum()
        if question.install == 1 and empty > _MANY_EMPTY * len(payout) and not (payout == 0).any():
            raise DataError(
                f"Column {shown(question.payout)} is empty for {empty:,} of {len(payout):,} "
                "clicks, and never 0. If those earned nothing, write 0. Otherwise give the true "
                "install rate."
            )
        return cls(install, payout)

    def completed(self, weight: Floats, arm: Ints) -> "Amounts":
        """With the empty cells filled in."""
        install = _completed(self.install, weight, arm)
        return Amounts(install, _completed(self.payout, weight * np.nan_to_num(self.install), arm))


def _amounts(clicks: pa.Table, given: float | str | None, most: float, rule: str) -> Floats:
    if not isinstance(given, str):
        return np.full(clicks.num_rows, given, float)
    values = numbers(clicks, given)
    if (wrong := (values < 0) | (values > most)).any():
        raise DataError(f"Column {shown(given)} must hold {rule}, not {values[wrong][0]:g}.")
    return values


def _completed(y: Floats, weight: Floats, arm: Ints) -> Floats:
    """An empty cell gets its arm's mean. The others move away from it, so that their mean has the
    variance of the fewer rows that it rests on."""
    known, out = ~np.isnan(y), np.zeros(len(y))
    for place in np.unique(arm):
        own = arm == place
        pool = own if weight[own & known].any() else np.ones(len(y), bool)
        if total := weight[pool & known].sum():
            mean = weight[pool & known] @ y[pool & known] / total
            out[own] = mean + np.nan_to_num(y[own] - mean) * weight[pool].sum() / total
    return out


def spread_among_copies(amounts: Amounts, question: Question, count: Floats) -> Floats:
    """A counted row's share of installs stands for that many zeros and ones."""
    if not (isinstance(question.install, str) and count.max(initial=0) > 1):
        return np.zeros(len(count))
    shares = amounts.install.clip(0, 1)
    return np.asarray(shares * (1 - shares) * amounts.payout**2)


def revenue_of(impressions: Impressions, question: Question) -> Outcome:
    """What each impression earned."""
    click: Mask = impressions.outcome.click
    clicks = impressions.batch.filter(click)
    amounts = Amounts.of(question, clicks.table)
    for given, values in zip((question.install, question.payout), amounts, strict=True):
        if click.any() and np.isnan(values).all():
            raise DataError(f"Too few clicks have a usable {shown(given)}: it is empty for all.")
    amounts = amounts.completed(clicks.block.row_weight, impressions.arm[click])
    revenue, spread = np.zeros((2, len(click)))
    revenue[click] = amounts.install * amounts.payout
    spread[click] = spread_among_copies(amounts, question, clicks.block.count)
    return Outcome(revenue, spread)


@dataclass(frozen=True)
class ByLength:
    """A click's worth at some lengths, as a multiple of what the user's traits would give.

    It is linear between them and level beyond. With no lengths, it is 1 for all.
    """

    lengths: list[float] = field(default_factory=list)
    factors: Floats = field(default_factory=lambda: np.ones(0))
    errors: Floats = field(default_factory=lambda: np.zeros(0))
    shares: Floats = field(default_factory=lambda: np.zeros(0))
    """Each length's share of the clicks."""

    @classmethod
    def of(
        cls, clicks: Block, exposure: Floats, lengths: list[float], earned: Outcome, usual: Floats
    ) -> "ByLength":
        """From what some clicks `earned` and would `usual`ly, if lengths differ beyond chance."""
        from scipy.special import chdtrc

        member = arm_of(exposure, lengths) == np.arange(len(lengths))[:, None]
        if (enough := member @ clicks.count >= _LEAST_CLICKS).sum() < 2 or not earned.y.any():
            return cls()
        shares = member[enough] * (clicks.row_weight / clicks.count)
        shares /= (shares @ (clicks.count * usual))[:, None]
        factors = shares @ (clicks.count * earned.y)
        covariance = Units.of(clicks).covariance(shares * (earned.y - factors[:, None] * usual))
        covariance += (shares * earned.spread * clicks.count) @ shares.T
        contrasts = np.diff(np.eye(len(factors)), axis=0)
        gaps = contrasts @ factors
        statistic = gaps @ np.linalg.pinv(contrasts @ covariance @ contrasts.T) @ gaps
        if not chdtrc(len(gaps), statistic) < _ALPHA:
            return cls()
        totals, errors = member[enough] @ clicks.row_weight, np.sqrt(np.diag(covariance))
        return cls(np.array(lengths)[enough].tolist(), factors, errors, totals / totals.sum())

    def at(self, exposure: Floats) -> Floats:
        return np.interp(exposure, self.lengths, self.factors) if self.lengths else np.ones(1)

    def relative_errors(self, exposure: float | None) -> Floats:
        """By what share each length's error moves the worth at this one, or at all as served."""
        parts = self.shares
        if exposure is not None:
            parts = np.array([np.interp(exposure, self.lengths, x) for x in np.eye(len(parts))])
        return np.asarray(parts * self.errors / max(float(parts @ self.factors), 1e-300))
