"""Whether lengths look randomly assigned and, if not, each user's chance of getting each one."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...data_schema.names import listed, words_of
from ...data_schema.rows import Floats, Ints, Mask
from ..estimation.estimates import critical_value
from ..numerics.arrays import every_nth, fingerprints
from .conditions import Traits
from .impressions import Impressions

_ALPHA = 0.01
"""The chance that random lengths are taken for others, by Bonferroni's bound."""
_LEAST_CORRELATION = 0.01
"""A weaker correlation of a trait with a length biases nothing that could be noticed."""
MOST_UNREACHED = 0.05
"""A length cannot be compared if more than this share of the users hardly ever get it."""
_ARM_NAME = re.compile(
    r"\b(arm|variant|variation|group|treatment|treated|control|holdout|bucket|cell|condition|test"
    r"|experiment|ab|length|len|long|short|duration|exposure|skippable|ms|secs?|seconds)\b"
)
"""A column that fixes the length is taken for the name of an arm if it has one of these words."""
_LEARNING_ROWS = 262_144
_RARE = 0.05
"""A user hardly ever gets a length if their chance of it is under this share of everyone's."""


@dataclass(frozen=True, eq=False)
class Assignment:
    traits: Traits
    """Those that measured figures are adjusted for."""
    chance: Floats
    """Each row's chance of getting each length, as a multiple of everyone's: (arms, rows)."""
    varies_with: list[str]
    """The columns that go with the length by more than chance."""
    notes: list[str]

    @classmethod
    def of(cls, impressions: Impressions, known: Traits, others: Traits) -> Self:
        """`known` are the model's covariates and the segments' columns, and always adjusted for.

        `others` are only if the length varies with them, also among those who responded and did
        not click. A column that follows from the response goes with the length through that alone.
        """
        weight = impressions.block.row_weight
        uneven = _uneven(impressions, known, weight)
        suspects = others.of_columns(_uneven(impressions, others, weight))
        closed = impressions.outcome.modelled & ~impressions.outcome.click
        suspected = _uneven(impressions, suspects, weight * closed)
        fixing = _fixing_lengths(impressions, others.of_columns(suspected))
        uneven += [name for name in suspected if name not in fixing]
        traits, notes = known.plus(others.of_columns(uneven)), []
        chance = np.broadcast_to(1.0, impressions.in_arm.shape)
        if tied := [name for name in fixing if not _ARM_NAME.search(words_of(name))]:
            notes.append(
                f"Lengths do not look randomly assigned: {listed(tied, 4)} all but fixes the "
                "length, so its effect passes for the length's. If lengths were drawn at random "
                "for each of its many values, name it as cluster. If it only describes the arms, "
                "list it as after_response."
            )
        if uneven:
            chance = _chances(impressions, traits)
            notes.append(
                f"Lengths do not look randomly assigned: they vary with {listed(uneven, 4)}. The "
                "observed figures adjust for that, but not for what the data does not hold. If "
                "such a column is known only after the ad, list it as after_response. Unadjusted, "
                f"the rates are {_plain_rates(impressions)}."
            )
        return cls(traits, chance, [*uneven, *tied], notes)

    @property
    def is_random(self) -> bool:
        return not self.varies_with

    @cached_property
    def hardly_ever(self) -> Mask:
        """Where a row's kind of user hardly ever gets a length: (arms, rows)."""
        return self.chance < _RARE

    def weights(self, impressions: Impressions, rows: Ints | slice) -> Floats:
        """What makes the rows of each arm stand for all users: (arms, rows)."""
        return impressions.in_arm[:, rows] / np.maximum(self.chance[:, rows], _RARE)


def _plain_rates(impressions: Impressions) -> str:
    weights = impressions.in_arm * impressions.block.row_weight
    rates = weights @ impressions.outcome.click / weights.sum(1)
    return ", ".join(f"{x:.2%} at {t:g} s" for x, t in zip(rates, impressions.lengths, strict=True))


def _fixing_lengths(impressions: Impressions, traits: Traits) -> list[str]:
    """The columns by whose values many users hardly ever get some length. No adjustment can undo
    that, since there is nobody to compare those users with."""
    weight, found = impressions.block.row_weight / impressions.block.row_weight.sum(), []
    for name in dict.fromkeys(condition.column for condition in traits.conditions):
        answers = traits.of_columns([name]).answers
        keys = fingerprints((answer.astype(np.int64) for answer in answers), len(weight))
        cell = np.unique(keys, return_inverse=True)[1]
        sizes = np.bincount(cell, weight)
        by_arm = np.array([np.bincount(cell, weight * own) for own in impressions.in_arm])
        rare = by_arm < _RARE * by_arm.sum(1, keepdims=True) * sizes
        if (rare @ sizes > MOST_UNREACHED).any():
            found.append(name)
    return found


def _uneven(impressions: Impressions, traits: Traits, weight: Floats) -> list[str]:
    """The columns of which some condition is correlated with some length, under these weights."""
    if not (traits.conditions and weight.any()):
        return []
    block, units, weight = impressions.block, impressions.units, weight / weight.sum()
    shares = impressions.in_arm @ weight
    arms = impressions.in_arm - shares[:, None]
    reach = critical_value(_ALPHA / max(len(traits.conditions) * len(arms), 1))
    # The correlation that independent rows would exceed by chance. Clusters can only raise it.
    least = max(_LEAST_CORRELATION, reach * float(weight @ (weight / block.count)) ** 0.5)
    found: list[str] = []
    for condition, answer in zip(traits.conditions, traits.answers, strict=True):
        held = answer @ weight
        covariance = arms @ (weight * answer)
        spread = np.sqrt(abs(held * (1 - held) * shares * (1 - shares)))
        large = abs(covariance) > least * spread + 1e-12
        if condition.column in found or not large.any():
            continue
        influence = arms[large] * ((answer - held) * weight / block.count)
        if (covariance[large] ** 2 > reach**2 * np.diag(units.covariance(influence))).any():
            found.append(condition.column)
    return found


def _chances(impressions: Impressions, traits: Traits) -> Floats:
    """Each row's chance of each length, by a multinomial logit with a slight ridge."""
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
