"""`counterfactual`, and the forms in which its answer is shown."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, get_args, overload

import pyarrow as pa

from ...data_schema.errors import DataError, ModelError
from ...data_schema.io.output import PathLike, Record, json_text, write_json_or_table
from ...data_schema.names import matches
from ..advertising.answer import Answer, Evidence
from ..advertising.counterfactual import Adviser
from ..advertising.question import Question
from ..advertising.study import Study
from ..data.partition import partitioned
from ..estimation.options import FitOptions
from ..numerics.arithmetic import computing
from ..reporting.advice_tables import advice_text
from ..reporting.provenance import provenance
from ..reporting.recommendation import Advice
from ..reporting.tables import Table
from ..runtime import progress
from .group_fits import GroupFits
from .group_keys import by_key, group_records, key_text, key_values, with_keys
from .inputs import (
    AnyModel,
    ModelLike,
    adequacy_on,
    as_model,
    fits_in,
    open_any,
    open_model,
    route,
    specify,
)
from .results import Fit
from .signatures import takes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SAVED = (
    *("evidence", "rows", "today", "goal", "best", "experiment", "targeting"),
    *("sensitivity", "prior_lean", "uses_model", "randomised", "by"),
    *("n", "method", "alpha", "cost", "converged", "adequacy", "notes"),
)


class Counterfactual(Answer):
    """What other exposures would do. docs/counterfactuals.md describes each field.

    Examples
    --------
    >>> result = fit.counterfactual(data, exposure=[0, 30], by="ios")
    >>> result.today["exposure"], [segment.name for segment in result.segments]
    (30.0, ['0', '1'])
    """

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The text that the command prints."""
        return advice_text(self)

    def table(self) -> pa.Table:
        """A row for each exposure: of everyone, and then of each segment and medoid."""
        curves = [self.everyone, *self.segments, *self.medoids]
        named = [("segment", pa.string()), ("share", pa.float64())] if len(curves) > 1 else []
        rows = [{"segment": c.name, "share": c.share, **row} for c in curves for row in c.rows]
        schema = pa.schema([*named, *((name, pa.float64()) for name in self.today)])
        return pa.Table.from_pylist(rows, schema)

    def tidy(self) -> pd.DataFrame:
        """`table`, for pandas."""
        return self.table().to_pandas()

    def to_dict(self) -> Record:
        """Every field, as plain values."""
        curves = {name: list(map(asdict, getattr(self, name))) for name in ("segments", "medoids")}
        advice = Advice(self)
        words = {"headline": advice.headline(), "findings": advice.findings()}
        return words | {name: getattr(self, name) for name in _SAVED} | curves

    def to_json(self) -> str:
        """What the command prints with `--json`."""
        return json_text(self.to_dict())

    def plots(self) -> dict[str, Figure]:
        """The report's figures of this result, by name."""
        from ..reporting.decision_plots import decision_plots

        return decision_plots(self)

    def save(self, path: PathLike) -> None:
        """Write JSON, or `table` in the format that the name's ending gives."""
        write_json_or_table(path, self.to_json, self.table)


@dataclass(frozen=True, repr=False)
class GroupCounterfactuals:
    """What other exposures would do in each group, by its own fit and rows.

    Examples
    --------
    >>> ddm.fit_by(data, "two-stage", "ios").counterfactual(data).answers[0].today["exposure"]
    30.0
    """

    groups: pa.Table
    """A row for each group that has a fit."""
    results: tuple[Counterfactual | str, ...]
    """For each of those, its answer or why it has none."""

    def __repr__(self) -> str:
        return self.summary()

    @property
    def answers(self) -> dict[Any, Counterfactual]:
        """Each `Counterfactual`, by its group's key."""
        return by_key(self.groups, self.results, Counterfactual)

    @property
    def converged(self) -> bool:
        return all(not isinstance(x, str) and x.converged for x in self.results)

    @property
    def evidence(self) -> Evidence:
        """The strongest that any group has."""
        kinds = {answer.evidence for answer in self.answers.values()}
        return next((x for x in get_args(Evidence) if x in kinds), "withheld")

    def overview(self) -> Table:
        """Each group's headline."""
        body = [
            [*map(key_text, key), x if isinstance(x, str) else Advice(x).headline()]
            for key, x in zip(key_values(self.groups), self.results, strict=True)
        ]
        heading = [*self.groups.column_names, "advice"]
        note = "Each group is judged alone, so among many groups a few will seem to gain by chance."
        return Table(heading, body, left=len(heading), notes=[note])

    def summary(self) -> str:
        """The text that the command prints."""
        return self.overview().text()

    def table(self) -> pa.Table:
        """The tables of all groups, after their keys."""
        tables = {j: x.table() for j, x in enumerate(self.results) if not isinstance(x, str)}
        keys = self.groups.take([j for j, table in tables.items() for _ in range(table.num_rows)])
        return with_keys(keys, pa.concat_tables(tables.values(), promote_options="default"))

    def tidy(self) -> pd.DataFrame:
        """`table`, for pandas."""
        return self.table().to_pandas()

    def to_json(self) -> str:
        """Every group's key, with its answer or its error."""
        groups = group_records(self.groups, self.results, "answer", Counterfactual.to_dict)
        return json_text({"by": self.groups.column_names, "groups": groups})

    def save(self, path: PathLike) -> None:
        """Write JSON, or `table` in the format that the name's ending gives."""
        write_json_or_table(path, self.to_json, self.table)


def _of_groups(data: Any, fits: GroupFits, options: dict[str, Any]) -> GroupCounterfactuals:
    Question(**options).validate(fits.model)
    source, routing = route(data, fits)
    assert routing.keys is not None
    names = source.storing([*routing.columns(source, "served"), fits.model.time]).stored_names
    fitted = fits_in(fits)
    results: dict[int, Counterfactual | str] = {}
    with partitioned(source, routing.keys.column_names, names, FitOptions().budget) as groups:
        progress.stage("Trying exposures in each group")
        for part in routing.parts(groups.keys()):
            with progress.listening():
                rows = [groups.table(int(number)) for number in part.places]
                results[part.group] = _answer(rows, fitted[part.group], options)
            progress.tick(1 / len(routing.models))
    answers = tuple(
        results.get(j, "The data has no rows of this group.") for j in range(len(routing.models))
    )
    if all(isinstance(x, str) for x in answers):
        raise DataError(f"No group has an answer. {answers[0]}")
    return GroupCounterfactuals(routing.keys, answers)


def _answer(rows: list[pa.Table], fit: Fit, options: dict[str, Any]) -> Counterfactual | str:
    try:
        return counterfactual(rows, fit, **options)
    except (DataError, ModelError) as error:
        return str(error)


@overload
def counterfactual(data: Any, model: GroupFits, **options: Any) -> GroupCounterfactuals: ...
@overload
def counterfactual(data: Any, model: ModelLike, **options: Any) -> Counterfactual: ...
@takes(Question)
def counterfactual(data: Any, model: AnyModel, **options: Any) -> Any:
    """Click rates, response times and revenue at other exposures, and which one to use.

    The advice is measured where the data holds several lengths, and else projected by the model.
    Where a fit is poor and nothing is measured, it is withheld, and `best` is None.

    Parameters
    ----------
    data
        A path or a table, with the users' covariates. Without choices, nothing is measured. With
        None, a model that has covariates takes those of the example campaign.
    model
        A fit of a two-stage model, or such a model with a value for every parameter. With the
        fits of groups, each group gets an answer of its own.
    **options

    Examples
    --------
    >>> result = ddm.counterfactual(None, "paper-homogeneous", exposure=[0, 30])
    >>> [round(100 * row["p_upper"], 2) for row in result.rows]
    [3.37, 2.73]
    """
    if isinstance(opened := open_any(model), GroupFits):
        return _of_groups(data, opened, options)
    question = Question(**options)
    study = open_study(data, opened, question, new_rows=question.today is not None)
    progress.stage("Trying exposures")
    with computing():
        return with_provenance(Adviser(study).answer(), study, data)


def open_study(data: Any, model: ModelLike, question: Question, new_rows: bool) -> Study:
    """With `new_rows`, the data may lack a fit's column of exposures, as before any ad is shown."""
    opened = open_model(model)
    question.validate(as_model(opened))
    source, specified = specify(data, opened)
    column, alike = specified.model.exposure, not specified.model.has_covariates
    lacks_lengths = isinstance(column, str) and not matches(column, source.names)
    if new_rows and lacks_lengths and isinstance(opened, Fit):
        seen = opened.record.exposures
        if question.exposure is None and len(seen) > 1:
            question = replace(question, exposure=seen)
        if seen or question.exposure is not None:
            specified = specified.at_exposure(0.0)
            return Study.of(source, opened, specified, question, opened.record.adequacy)
    if data is None and (question.revenue_columns or (alike and question.columns)):
        raise DataError("Columns are named for segments or revenue, so give the data.")
    assessment = adequacy_on(None if data is None else source, opened, question.open_device())
    return Study.of(source, opened, specified, question, assessment)


def with_provenance(found: Answer, study: Study, data: Any) -> Counterfactual:
    alike = data is None and not study.specified.model.has_covariates
    notes = [*provenance(study.model, data is None and not alike), *found.notes]
    return Counterfactual(**vars(replace(found, n=None if alike else found.n, notes=notes)))
