"""Whether lengths look randomly assigned and, if not, each user's chance of getting each one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data_schema.names import listed
from ...data_schema.rows import Floats, Ints, Mask
from ..estimation.estimates import critical_value
from ..numerics.arrays import every_nth
from .conditions import Traits
from .impressions import Impressions
from .sampling_error import Units

_ALPHA = 0.01
"""The chance that random lengths are taken for others, by Bonferroni's bound."""
_LEAST_CORRELATION = 0.01
"""Between a trait and a length. A weaker one biases nothing that could be noticed."""
_FIXES = 0.99
"""A trait fixes the length if this share of those who have it get the same one."""
_LEARNING_ROWS = 262_144
_RARE = 0.05
"""A user hardly ever gets a length if their chance of it is under this share of everyone's."""


@dataclass(frozen=True, eq=False)
class Assignment:
    traits: Traits
    """Those that measured figures are adjusted for."""
    chance: Floats
    """Of each row getting each length, as a multiple of everyone's: (arms, rows)."""
    varies_with: list[str]
    """The columns that go with the length by more than chance."""
    notes: list[str]

    @classmethod
    def of(cls, impressions: Impressions, known: Traits, others: Traits) -> Self:
        """`known` are the model's covariates and the segments' columns, and always adjusted for.

        `others` are only if the length varies with them, and they do not simply name it.
        """
        labels = _labels_of_lengths(impressions, others)
        uneven = [x for x in _uneven(impressions, known.plus(others)) if x not in labels]
        traits, notes = known.plus(others.of_columns(uneven)), []
        chance = np.broadcast_to(1.0, impressions.in_arm.shape)
        if labels:
            notes.append(
                f"Each value of {listed(labels, 4)} has one length, and is taken for the name of "
                "an arm. If it is a trait of users or ads, its effect passes for the length's."
            )
        if uneven:
            chance = _chances(impressions, traits)
            notes.append(
                f"Lengths do not look randomly assigned: they vary with {listed(uneven, 4)}. The "
                "observed figures adjust for that, but not for what the data does not hold. If "
                "such a column is known only after the ad, list it as after_response."
            )
        return cls(traits, chance, uneven, notes)

    @property
    def hardly_ever(self) -> Mask:
        """Where a row's kind of user hardly ever gets a length: (arms, rows)."""
        return self.chance < _RARE

    def weights(self, impressions: Impressions, rows: Ints | slice) -> Floats:
        """What makes the rows of each arm stand for all users: (arms, rows)."""
        return impressions.in_arm[:, rows] / np.maximum(self.chance[:, rows], _RARE)


def _labels_of_lengths(impressions: Impressions, traits: Traits) -> list[str]:
    """The columns, such as `variant`, each of whose values all but fixes the length."""
    fixes: dict[str, bool] = {}
    for condition, answer in zip(traits.conditions, traits.answers, strict=True):
        counts = np.bincount(impressions.arm[answer], minlength=len(impressions.lengths) + 1)
        if condition.test == "at most":  # The rows up to a cut hold each length wholly or not.
            shares = counts / np.maximum(np.bincount(impressions.arm, minlength=len(counts)), 1)
            fixed = (np.maximum(shares, 1 - shares) >= _FIXES).all()
        else:
            fixed = counts.max() >= _FIXES * counts.sum()
        fixes[condition.column] = fixes.get(condition.column, True) and bool(fixed)
    return [name for name, fixed in fixes.items() if fixed]


def _uneven(impressions: Impressions, traits: Traits) -> list[str]:
    """The columns of which some condition is correlated with some length."""
    block, units = impressions.block, Units.of(impressions.block)
    weight = block.row_weight / block.row_weight.sum()
    shares = impressions.in_arm @ weight
    arms = impressions.in_arm - shares[:, None]
    reach = critical_value(_ALPHA / max(len(traits.conditions) * len(arms), 1))
    found: list[str] = []
    for condition, answer in zip(traits.conditions, traits.answers, strict=True):
        held = answer @ weight
        covariance = arms @ (weight * answer)
        least = _LEAST_CORRELATION * np.sqrt(held * (1 - held) * shares * (1 - shares))
        if condition.column in found or not (large := abs(covariance) > least + 1e-12).any():
            continue
        influence = arms[large] * ((answer - held) * weight / block.count)
        if (covariance[large] ** 2 > reach**2 * np.diag(units.covariance(influence))).any():
            found.append(condition.column)
    return found


def _chances(impressions: Impressions, traits: Traits) -> Floats:
    """By a multinomial logit, whose slight ridge keeps it finite."""
    from sklearn.linear_model import LogisticRegression

    block, arms = impressions.block, len(impressions.lengths)
    some = np.arange(len(block))[every_nth(len(block), _LEARNING_ROWS)]
    rows = np.union1d(some, impressions.in_arm.argmax(1))  # No arm may be left out.
    weight = block.row_weight[rows] * (block.count[rows].sum() / block.row_weight[rows].sum())
    logit = LogisticRegression(tol=1e-6, max_iter=500)
    logit.fit(traits.answers[:, rows].T.astype(float), impressions.arm[rows], weight)
    parts = np.array_split(traits.answers.T, len(block) // _LEARNING_ROWS + 1)
    chance = np.vstack([logit.predict_proba(part) for part in parts]).T[:arms]
    return np.asarray(chance / np.average(chance, 1, block.row_weight)[:, None])
