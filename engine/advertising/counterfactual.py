"""Advice on the ad's length: measured where it can be, and else projected or withheld."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data_schema.encoding.outcome_columns import named_as_length
from ...data_schema.io.output import Record
from ...data_schema.names import listed, shown
from .answer import EVERYONE, Answer, Curve, Evidence, segments_to_change
from .curves import figure_names
from .experiment import Designer, experiment_on_all
from .measurement import AS_SERVED
from .observed import gain_by_segment
from .projection import Projection
from .standing import Standing, gap_in
from .study import Study

_ENDS = ("", "_low", "_high")
_OBSERVED = ("p_upper", "cpm", "p_accidental", "p_deliberate")


@dataclass(frozen=True)
class Adviser:
    """Joins each group's observed figures with the model's, and picks the evidence to go by."""

    study: Study

    @cached_property
    def _candidates(self) -> dict[int, list[int]]:
        """The places of the lengths among which each group's own rows can choose."""
        observed = self.study.observed
        return {j: each.candidates(self.study.exposures) for j, each in observed.items()}

    @cached_property
    def standing(self) -> Standing:
        return Standing(Projection(self.study, self.study.exposures))

    @property
    def projection(self) -> Projection | None:
        """Given values are the user's own premise, and have their curve whatever the data says."""
        stands = self.study.is_given or not self.standing.obstacle
        return self.standing.projection if stands else None

    @cached_property
    def _projected(self) -> dict[int, Curve]:
        curves = self.projection.by_group if self.projection else {}
        return {j: curve for j, curve in curves.items() if j not in self.standing.missed_segments}

    @cached_property
    def _blank(self) -> Record:
        study = self.study
        money, taps = study.question.goal == "cpm", study.tap_time is not None
        names = figure_names(study.specified.model, money, taps)
        own = [f"{name}{kind}{end}" for name in names for kind in ("", "_change") for end in _ENDS]
        seen = [name for name in _OBSERVED if name in (*names, "cpm")]
        observed = [f"observed_{name}{end}" for name in seen for end in _ENDS]
        return dict.fromkeys(["exposure", *own, "observed_n", *observed])

    def _row(self, group: int, exposure: float | None, projected: Record | None) -> Record:
        """Where the model gives no figures, the measured ones stand in their place."""
        row = self._blank | {"exposure": exposure} | (projected or {})
        if observed := self.study.observed.get(group):
            row |= observed.fields(exposure) | ({} if projected else observed.figures(exposure))
        return row

    def _best(self, group: int, projected: Curve | None) -> tuple[Evidence, Record | None]:
        if candidates := self._candidates.get(group):
            best = self.study.observed[group].best(candidates, len(self.study.observed))
            return "measured", best | {"reverses_at": None}
        return ("projected", projected.best) if projected else ("withheld", None)

    def _curve(self, group: int, projected: Curve | None) -> Curve:
        study, observed = self.study, self.study.observed.get(group)
        rows = projected.rows if projected else [None] * len(study.exposures)
        today = self._row(group, study.today, projected.today if projected else None)
        evidence, best = self._best(group, projected)
        return Curve(
            ["everyone", *study.segments.names][group],
            observed.group.share if observed else projected.share if projected else 1.0,
            [self._row(group, x, row) for x, row in zip(study.exposures, rows, strict=True)],
            today,
            best,
            evidence,
        )

    @cached_property
    def _unplanned(self) -> dict[int, Curve]:
        groups = sorted({EVERYONE, *self._projected, *self.study.observed})
        return {j: self._curve(j, self._projected.get(j)) for j in groups}

    @cached_property
    def designer(self) -> Designer:
        trusted = set() if self.standing.obstacle else set(self._projected)
        return Designer(self.study, self._unplanned, trusted)

    @cached_property
    def curves(self) -> dict[int, Curve]:
        tests = {j: self.designer.of_projection(j) for j in self._unplanned}
        return {
            j: replace(self._unplanned[j], experiment=test.record() if test else None)
            for j, test in tests.items()
        }

    def _targeting(self) -> dict[str, Record]:
        projected = [j for j in self._projected if j != EVERYONE]
        targeting = self.projection.curves.targeting(projected) if self.projection else {}
        everyone, groups = self.curves[EVERYONE], [j for j in self.study.observed if j != EVERYONE]
        if everyone.evidence == "measured" and everyone.best and groups:
            segments = [self.study.observed[j] for j in groups]
            shares = np.array([each.group.share for each in segments])
            common = everyone.best["exposure"]
            targeting["segment"] = gain_by_segment(segments, shares, self.study.exposures, common)
        return targeting

    def _notes(self) -> list[str]:
        study, notes = self.study, list[str]()
        if measurement := study.measurement:
            notes += [*measurement.assignment.notes, *measurement.impressions.notes]
            comparable = study.observed[EVERYONE].group.comparable[:AS_SERVED]
            if len(study.arms) > 1 and not comparable.all():
                lengths = ", ".join(f"{x:g}" for x in np.array(study.arms)[~comparable])
                notes.append(
                    f"The rows at {lengths} s cannot be compared with the others: some kinds of "
                    "user hardly ever got that length, or its rows are nearly all of one cluster."
                )
            if len(study.arms) > 1 and (unasked := sorted({*study.arms} - {*study.exposures})):
                lengths = ", ".join(f"{x:g}" for x in unasked)
                notes.append(f"The data also measures {lengths} s, which exposure leaves out.")
            if not study.arms and len(study.exposures_in_data) > 1:
                notes.append("No lengths are common enough to be measured. Round them to a few.")
            if "p_accidental" in measurement.outcomes:
                notes.append(f"Observed clicks within {study.tap_time:.2g} s count as accidental.")
        unused = [] if isinstance(study.written.exposure, str) else study.source.names
        if lengths_in := next(filter(named_as_length, unused), None):
            notes.append(
                f"Every row is taken to have had {study.longest:g} s. If {shown(lengths_in)} holds "
                "each one's length, name it as the model's exposure, and it will be measured."
            )
        if self.standing.obstacle == "misses":
            notes.append("The model misses the figures that were measured at the data's lengths.")
        if self.projection and (bare := [c.name for c in self.curves.values() if not c.best]):
            notes.append(
                f"There is no advice for {listed(bare, 4)}, whose rows the model misses or cannot "
                f"describe. Put {listed(study.question.columns)} in its formulas."
            )
        return notes + (self.projection.notes() if self.projection else [])

    def answer(self) -> Answer:
        study, question, projection = self.study, self.study.question, self.projection
        (everyone, *segments), targeting = self.curves.values(), self._targeting()
        changing = segments_to_change(everyone, segments, targeting)
        lean = projection.prior_lean if projection else None
        measurement = study.measurement if len(study.arms) > 1 else None
        return Answer(
            model=study.written,
            labels=study.specified.encoder.labels,
            everyone=everyone,
            by=list(question.columns),
            segments=segments,
            medoids=self._medoids(),
            targeting=targeting,
            sensitivity=projection.sensitivity() if projection else [],
            prior_lean=lean.variants() if lean else [],
            experiment=experiment_on_all(everyone, changing),
            uses_model=projection is not None,
            obstacle=self.standing.obstacle,
            gap=gap_in(study),
            randomised=measurement.assignment.is_random if measurement else None,
            current=study.current,
            n=study.drawn.usable,
            method=question.method,
            alpha=question.alpha,
            cost=question.cost,
            converged=study.converged,
            notes=self._notes(),
            assessment=study.assessment,
        )

    def _medoids(self) -> list[Curve]:
        count = self.study.question.medoids
        return [
            replace(x, rows=[self._blank | row for row in x.rows], today=self._blank | x.today)
            for x in (self.projection.medoids(count) if count and self.projection else [])
        ]
