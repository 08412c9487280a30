"""What one pass over the usable rows finds, and whether a fit can be made of them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.rows import LOWER, UPPER
from ..model.predictors import INTERCEPT, Layout
from ..numerics.autodiff import Floats
from .block import Block, each_design, fingerprints


@dataclass(frozen=True, repr=False)
class Census:
    """The censuses of two parts of the data add up to that of both."""

    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    count: float = 0.0
    mass: float = 0.0
    squared_mass: float = 0.0
    sides: Floats = field(default_factory=lambda: np.zeros(3))
    earliest: float = np.inf
    latest: float = 0.0
    digest: int = 0
    """Of the outcomes, whatever their order: fits can be compared only where it is the same."""
    content: int = 0
    """A digest of all that a fit reads, and of the rows' places."""
    ranges: dict[str, Floats] = field(default_factory=dict)
    """For each design, its columns' least and greatest values."""

    @classmethod
    def of(cls, block: Block) -> Census:
        """`rows` and `left_out` are the reader's to fill in."""
        n = len(block)
        outcomes = fingerprints([block.time, block.side.astype(np.int64)], n)
        users = fingerprints(block.covariates, block.users)[block.user_of_row]
        others = [x for x in (block.count, block.row, block.weight, block.cluster) if x is not None]
        mass = float(block.mass.sum())
        ranges = each_design(block.design, lambda x: np.array([x.min(1), x.max(1)]))
        return cls(
            count=float(block.count.sum()),
            mass=mass,
            squared_mass=mass if block.weight is None else float(block.mass @ block.weight),
            sides=np.bincount(block.side, block.mass, 3).astype(float),
            earliest=float(block.time.min()),
            latest=float(block.time.max()),
            digest=int(outcomes @ np.ceil(block.count).astype(np.uint64)),
            content=int(fingerprints([outcomes, users, *others], n).sum()),
            ranges=ranges,
        )

    def __add__(self, other: Census) -> Census:
        ranges = self.ranges | other.ranges
        for name in self.ranges.keys() & other.ranges.keys():
            both = np.vstack([self.ranges[name], other.ranges[name]])
            ranges[name] = np.array([both.min(0), both.max(0)])
        return Census(
            rows=self.rows + other.rows,
            left_out=self.left_out + other.left_out,
            count=self.count + other.count,
            mass=self.mass + other.mass,
            squared_mass=self.squared_mass + other.squared_mass,
            sides=self.sides + other.sides,
            earliest=min(self.earliest, other.earliest),
            latest=max(self.latest, other.latest),
            digest=(self.digest + other.digest) % 2**64,
            content=(self.content + other.content) % 2**64,
            ranges=ranges,
        )

    def __repr__(self) -> str:
        """A checkpoint knows its data by this, so it holds no sum that rounding could change."""
        return f"Census(rows={self.rows}, content={self.content:#x})"

    @property
    def size(self) -> float:
        """Rows of equal weight that would be as informative."""
        return self.mass**2 / self.squared_mass

    def check(self, layout: Layout) -> None:
        if not self.mass:
            reasons = "; ".join(f"{count:,} where {why}" for why, count in self.left_out.items())
            raise DataError(
                f"There are no usable rows. Left out: {reasons or 'none; the data is empty'}."
            )
        for side, name in ((UPPER, "upper"), (LOWER, "lower")):
            if not self.sides[side]:
                raise DataError(
                    f"Only one choice is present: none of the {self.rows:,} usable rows has the "
                    f"{name} choice in the column {layout.model.choice!r}. A fit needs both."
                )
        for name in filter(self.ranges.__contains__, layout.slices):
            self._check_varied(name, layout.terms[name])
        if self.count <= len(layout.names):
            raise DataError(
                f"{self.count:g} usable rows are too few for {len(layout.names)} estimates."
            )

    def _check_varied(self, name: str, terms: list[str]) -> None:
        for term, low, high in zip(terms, *self.ranges[name], strict=True):
            if low == high and term != INTERCEPT and (low == 0 or INTERCEPT in terms):
                raise DataError(
                    f"The covariate {term!r} is constant: it is {low:g} in all {self.rows:,} "
                    f"usable rows. Take it out of the formula of {name}."
                )
