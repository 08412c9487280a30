"""How far a model may be trusted to advise. Counterfactuals, plans and policies all ask here."""

from dataclasses import dataclass
from functools import cached_property

from .answer import EVERYONE, Gap, Obstacle
from .projection import Projection
from .study import Study

_MISS_AMONG_LENGTHS, _MISS = 0.05, 0.15
"""By what share a model may miss an observed figure. Lengths differ by little, so it must be close
to fill in between them. The other is the share at which a fit's own check calls it poor."""


@dataclass(frozen=True)
class Standing:
    projection: Projection
    """It is computed only if the fit is sound, and there are observed figures to set it beside."""

    def _missed(self, large: float) -> set[int]:
        """The groups whose observed figures the model misses by this share."""
        if not (observed := self.projection.study.observed):
            return set()
        curves = self.projection.by_group
        return {
            j
            for j in observed.keys() & curves.keys()
            if observed[j].is_missed_by([*curves[j].rows, curves[j].today], len(observed), large)
        }

    @cached_property
    def obstacle(self) -> Obstacle | None:
        study = self.projection.study
        if not study.converged:
            return "unconverged"
        if study.assessment.verdict == "poor":
            return "poor"
        if len(study.arms) > 1:
            return "misses" if self._missed(_MISS_AMONG_LENGTHS) else None
        return "misses" if EVERYONE in self._missed(_MISS) else None

    @cached_property
    def missed_segments(self) -> set[int]:
        """A fit's own check may not have seen the segments. Given values answer for none."""
        return set() if self.obstacle or self.projection.study.is_given else self._missed(_MISS)


def gap_in(study: Study) -> Gap | None:
    """Why the data's own rows choose none of the lengths that were asked for, if they do not."""
    if len(study.arms) < 2:
        return "one length"
    if not study.observed[EVERYONE].candidates(study.arms):
        return "not comparable"
    return None if study.observed[EVERYONE].candidates(study.exposures) else "not asked"
