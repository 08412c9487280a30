"""What one pass over the usable rows finds, and whether a fit can be made of them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.formulas.formula import INTERCEPT
from ...data_schema.names import no_usable_rows
from ...data_schema.rows import UNDECIDED, Floats
from ..model.predictors import LinearPredictor
from ..numerics.arrays import fingerprints
from .block import Block

_UNDECIDED_IN_DIGEST = 2
"""Saved fits hold digests that were made with this code for an undecided row."""


@dataclass(frozen=True, repr=False)
class DataSummary:
    """The summaries of two parts of the data add up to that of both."""

    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    count: float = 0.0
    total_weight: float = 0.0
    squared_weight: float = 0.0
    undecided: float = 0.0
    """The part of `count` with no response by the deadline."""
    earliest: float = np.inf
    latest: float = 0.0
    digest: int = 0
    """Of the outcomes, whatever their order: fits can be compared only where it is the same."""
    content: int = 0
    """A digest of all that a fit reads, and of the rows' places."""
    ranges: dict[str, Floats] = field(default_factory=dict)
    """For each design matrix, its terms' least and greatest values."""

    @classmethod
    def of(cls, block: Block) -> "DataSummary":
        """`rows` and `left_out` are the reader's to fill in."""
        n, design, weight = len(block), block.design, block.weight
        total = float(block.row_weight.sum())
        codes = np.where(block.choice == UNDECIDED, _UNDECIDED_IN_DIGEST, block.choice)
        outcomes = fingerprints([block.time, codes.astype(np.int64)], n)
        others = [x for x in (block.count, block.row, block.weight, block.cluster) if x is not None]
        ranges = [np.array([x.min(1), x.max(1)]) for x in design.matrices]
        return cls(
            count=float(block.count.sum()),
            total_weight=total,
            squared_weight=total if weight is None else float(block.row_weight @ weight),
            undecided=float(block.count[block.choice == UNDECIDED].sum()),
            earliest=float(block.time.min()),
            latest=float(block.time.max()),
            digest=int(outcomes @ np.ceil(block.count).astype(np.uint64)),
            content=int(fingerprints([block.keys(), *others], n).sum()),
            ranges={name: ranges[place] for name, place in design.matrix_of.items()},
        )

    def __add__(self, other: "DataSummary") -> "DataSummary":
        ranges = self.ranges | other.ranges
        for name in self.ranges.keys() & other.ranges.keys():
            both = np.vstack([self.ranges[name], other.ranges[name]])
            ranges[name] = np.array([both.min(0), both.max(0)])
        return DataSummary(
            rows=self.rows + other.rows,
            left_out=self.left_out + other.left_out,
            count=self.count + other.count,
            total_weight=self.total_weight + other.total_weight,
            squared_weight=self.squared_weight + other.squared_weight,
            undecided=self.undecided + other.undecided,
            earliest=min(self.earliest, other.earliest),
            latest=max(self.latest, other.latest),
            digest=(self.digest + other.digest) % 2**64,
            content=(self.content + other.content) % 2**64,
            ranges=ranges,
        )

    def __repr__(self) -> str:
        """A checkpoint knows its data by this, so it holds no sum that rounding could change."""
        return f"DataSummary(rows={self.rows}, content={self.content:#x})"

    @property
    def effective_n(self) -> float:
        """Rows of equal weight that would be as informative."""
        return self.total_weight**2 / self.squared_weight

    def require_estimable(self, predictor: LinearPredictor) -> None:
        if not self.total_weight:
            raise no_usable_rows(self.left_out)
        if self.undecided == self.count:
            raise DataError(
                f"None of the {self.rows:,} usable rows holds a response by the deadline of "
                f"{predictor.model.deadline:g} s. Check the deadline, and the unit of the times."
            )
        for name in filter(self.ranges.__contains__, predictor.slices):
            self._require_varied(name, predictor.terms[name])
        if self.count <= (size := len(predictor.names)):
            raise DataError(f"{self.count:g} usable rows are too few for {size} estimates.")

    def _require_varied(self, name: str, terms: list[str]) -> None:
        for term, low, high in zip(terms, *self.ranges[name], strict=True):
            if low == high and term != INTERCEPT and (low == 0 or INTERCEPT in terms):
                raise DataError(
                    f"The covariate {term!r} is constant: it is {low:g} in all {self.rows:,} "
                    f"usable rows. Take it out of the formula of {name}."
                )
