"""How much of a user's lean was there before the ad, which data of one length cannot tell.

The model takes all of the lean that it finds after L seconds, m = mu0 L g(gamma0 L), to be the ad's
doing. If a share of m was there beforehand, every row is exactly as likely. But a shorter ad then
takes less of the lean away, so the advice can reverse. With a share over 1, the ad moves a user
against their own lean.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data_schema.io.output import Record
from ...data_schema.rows import Floats, Ints
from ...kernels.paths.jobs import growth
from ..data.block import Block
from ..model.parameters import ParameterValues
from ..numerics.arrays import spread_evenly
from ..prediction.expected import forecast
from ..runtime.device import Device
from .answer import is_trivial
from .curves import Curves

SHARES = (0.0, 0.5, 1.0, 1.5)
"""Those that are computed. A rate's log is nearly linear in the share, so a cubic joins them."""
_FINE_SHARES = np.arange(1, 151) / 100
_USERS, _USERS_OF_SEGMENT = 8192, 256
"""Who stand for everyone, and the least for a segment. Only ratios are taken from them."""
_TOLERANCE = 1e-3
"""The relative error allowed in one user's chance."""
_FARTHEST_START = 0.99


def with_prior_lean(
    values: ParameterValues, share: Floats, length: float, exposure: float
) -> ParameterValues:
    """Values at this exposure, with the same start after `length` seconds whatever the share."""
    mu0, gamma0 = values.natural("mu0").value, values.natural("gamma0").value
    before = share * length * growth(gamma0 * length)  # As a multiple of mu0.
    if exposure:  # Another mu0 gives the same start, and adds no axis to the lattice.
        changed = {"mu0": mu0 * (1 - share + before / (exposure * growth(gamma0 * exposure)))}
    else:
        start = values.natural("start").value + mu0 * before / values.natural("bound").value
        start = np.arctanh(start.clip(-_FARTHEST_START, _FARTHEST_START))
        changed = {"start": start, "mu0": np.zeros(1)}
    return values.changed(changed).at_exposure(exposure)


def stand_ins(weight: Floats, segment: Ints, segments: int) -> tuple[Ints, Floats]:
    """A few rows, and their weights for everyone and then for each segment: (groups, rows)."""
    picked, masses = [], []
    for place in np.unique(segment):
        rows = np.flatnonzero(segment == place)
        total = weight[rows].sum()
        size = max(int(_USERS * total / weight.sum()), _USERS_OF_SEGMENT)
        few = len(rows) <= size
        picked.append(rows if few else rows[spread_evenly(weight[rows], size)])
        masses.append(weight[rows] if few else np.full(size, total / size))
    rows, mass = np.concatenate(picked), np.concatenate(masses)
    return rows, np.vstack([mass, mass * (segment[rows] == np.arange(segments)[:, None])])


@dataclass(frozen=True)
class PriorLean:
    curves: Curves
    logs: Floats
    """Of the factors of clicks and revenue at each of SHARES: (shares, 2, scenarios, segments)."""

    @classmethod
    def of(
        cls,
        curves: Curves,
        sample: Block,
        segment: Ints,
        worth: Floats,
        device: Device,
    ) -> "PriorLean":
        tally, specified = curves.tally, curves.tally.forecaster.specified
        rows, weights = stand_ins(sample.row_weight, segment, tally.segments)
        by_worth = np.array([weights, weights * np.broadcast_to(worth, len(sample))[rows]])
        # All shares go into one forecast, since they differ only in the start and so share solves.
        values = specified.values(sample.design.take(np.tile(rows, len(SHARES))))
        share, length = np.repeat(SHARES, len(rows)), tally.forecaster.longest

        def sums(exposure: float | None) -> Floats:
            chances = np.ones(values.n)
            if exposure is not None and exposure != length:
                leaning = with_prior_lean(values, share, length, exposure)
                found = forecast(leaning, specified.observation, device, tolerance=_TOLERANCE)
                chances = found.p_upper.value
            return np.asarray(by_worth @ chances.reshape(len(SHARES), -1).T)

        table = np.array(device.map(sums, [each.exposure for each in tally.scenarios]))
        table = table.transpose(3, 1, 0, 2)
        return cls(curves, np.nan_to_num(np.log(table / table[0])))

    def variants(self) -> list[Record]:
        pairs = zip(SHARES, np.exp(self.logs), strict=True)
        return [
            {"share": share, "assumed": not share, **self.curves.variant(factors)}
            for share, factors in pairs
        ]

    @cached_property
    def _goals(self) -> Floats:
        """At each of the fine shares: (shares, scenarios, segments)."""
        weights = np.vander(_FINE_SHARES, len(SHARES)) @ np.linalg.inv(np.vander(SHARES))
        factors = np.exp(np.tensordot(weights, self.logs, 1))
        return np.array([self.curves.goal_times(each) for each in factors])

    def reversal(self, group: int, best: Record) -> float | None:
        """The least share at which a change of length stops paying, or at which one starts to."""
        goals = self._goals[:, :, group]
        today, choices = goals[:, self.curves.today], goals[:, : self.curves.tally.choices]
        if not is_trivial(best["gain"], best["value"]):
            fails = choices[:, self.curves.exposures.index(best["exposure"])] <= today
        else:
            fails = ~is_trivial(choices.max(1) - today, choices.max(1))
        return float(_FINE_SHARES[fails.argmax()]) if fails.any() else None
