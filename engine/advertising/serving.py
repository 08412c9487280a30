"""From the rows that the model describes to all impressions served.

With a share s of the impressions described, and c clicks per impression that the model does not
count, a chance p by the model is s p + c per impression. The model says nothing of s and c, so they
are taken from the data. Each is a segment's own, times a factor that is linear between the lengths
in the data, and level beyond them.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ...data_schema.encoding.outcome import EXCLUDED, WITHOUT_RESPONSE
from ...data_schema.fit_file import FitRecord
from ...data_schema.rows import Floats, Ints
from .impressions import Impressions


@dataclass(frozen=True)
class Serving:
    by_segment: Floats = field(default_factory=lambda: np.array([[1.0], [0.0]]))
    """s and c, for everyone and then for each segment. One column serves all."""
    n: Floats = field(default_factory=lambda: np.zeros(1))
    """The impressions behind each column, where their outcomes were seen."""
    lengths: list[float] = field(default_factory=list)
    factors: Floats = field(default_factory=lambda: np.ones((2, 0)))

    @classmethod
    def of(cls, impressions: Impressions, segment: Ints, segments: int) -> Self:
        outcome, weight = impressions.outcome, impressions.block.row_weight
        kinds = outcome.modelled, outcome.unmodelled_click

        def shares(group: Ints, size: int) -> Floats:
            sums = [np.bincount(group, weight * x, size)[:size] for x in (*kinds, 1.0)]
            return np.asarray(np.array(sums[:-1]) / np.maximum(sums[-1], 1e-300))

        overall, arms = shares(np.zeros_like(segment), 1), len(impressions.lengths)
        counts = np.bincount(segment, impressions.stands_for, segments)[:segments]
        return cls(
            np.hstack([overall, shares(segment, segments)]),
            np.append(impressions.stands_for.sum(), counts),
            impressions.lengths if arms > 1 else [],
            shares(impressions.arm, arms) / np.maximum(overall, 1e-300),
        )

    @classmethod
    def as_fitted(cls, record: FitRecord) -> Self:
        """For data with no outcomes. A fit knows how many rows it left out, and not their choices.

        It does not know their counts either.
        """
        lost = sum(record.left_out.get(reason, 0) for reason in WITHOUT_RESPONSE)
        total = record.rows + sum(n for why, n in record.left_out.items() if why != EXCLUDED)
        return cls() if record.model.count else cls(np.array([[1 - lost / total], [0.0]]))

    @property
    def pooled(self) -> "Serving":
        return replace(self, by_segment=self.by_segment[:, :1], n=self.n[:1])

    def at(self, exposure: float | None) -> Floats:
        """s and c in each segment. With no exposure, at the lengths as served."""
        if exposure is None or not self.lengths:
            return self.by_segment
        factors = [[np.interp(exposure, self.lengths, each)] for each in self.factors]
        return np.asarray(np.minimum(self.by_segment * factors, 1.0))

    def notes(self) -> list[str]:
        described, clicks = self.by_segment[:, 0]
        if described == 1 and not clicks:
            return []
        text = (
            f"Rates and money are per impression served. The model describes {described:.1%} of "
            "them, and the others, such as timeouts and late rows, "
        )
        if self.n.any():
            return [f"{text}keep the outcomes that they had. Mean times leave them out."]
        return [f"{text}are taken not to click. Give the data with its outcomes to count them."]
