"""`counterfactual`, and the forms in which its answer is shown."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...data_schema.errors import DataError
from ...data_schema.io.output import PathLike, Record, json_text, write_json_or_table
from ...data_schema.names import matches
from ..advertising.answer import Answer
from ..advertising.counterfactual import Adviser
from ..advertising.question import Question
from ..advertising.study import Study
from ..numerics.arithmetic import computing
from ..reporting.advice_tables import advice_text
from ..reporting.provenance import provenance
from ..reporting.recommendation import Advice
from ..runtime import progress
from .inputs import ModelLike, adequacy_on, as_model, open_model, specify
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


@takes(Question)
def counterfactual(data: Any, model: ModelLike, **options: Any) -> Counterfactual:
    """Click rates, response times and revenue at other exposures, and which one to use.

    The advice is measured where the data holds several lengths, and else projected by the model.
    Where a fit is poor and nothing is measured, it is withheld, and `best` is None.

    Parameters
    ----------
    data
        A path or a table, with the users' covariates. Without choices, nothing is measured. With
        None, a model that has covariates takes those of the example campaign.
    model
        A fit of a two-stage model, or such a model with a value for every parameter.
    **options

    Examples
    --------
    >>> result = ddm.counterfactual(None, "paper-homogeneous", exposure=[0, 30])
    >>> [round(100 * row["p_upper"], 2) for row in result.rows]
    [3.37, 2.73]
    """
    question = Question(**options)
    study = open_study(data, model, question, new_rows=question.today is not None)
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
