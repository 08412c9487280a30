"""`counterfactual`, and the forms in which its answer is shown."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...data_schema.errors import DataError
from ...data_schema.io.output import PathLike, json_text, write_json_or_table
from ..advertising.answer import Answer
from ..advertising.counterfactual import answer
from ..advertising.question import Question
from ..numerics.arithmetic import computing
from ..prediction.holdout import Record
from ..reporting.provenance import provenance
from ..reporting.recommendation import Advice
from .inputs import ModelLike, adequacy_on, as_model, open_model, specify
from .signatures import takes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_SAVED = (
    *("rows", "today", "goal", "best", "targeting", "sensitivity", "by"),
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
        return Advice(self).text()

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
        return {name: getattr(self, name) for name in _SAVED} | curves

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
    """Click rates, response times and revenue at other exposures, with intervals.

    Parameters
    ----------
    data
        A path or a table, with the users' covariates. It needs no choices or times. With None, a
        model that has covariates takes those of the example campaign.
    model
        A fit of a two-stage model, or such a model with a value for every parameter.
    **options

    Examples
    --------
    >>> result = ddm.counterfactual(None, "paper-homogeneous", exposure=[0, 30])
    >>> [round(100 * row["p_upper"], 2) for row in result.rows]
    [3.37, 2.73]
    """
    opened, question = open_model(model), Question(**options)
    question.validate(as_model(opened))
    source, specified = specify(data, opened)
    alike = data is None and not specified.model.has_covariates
    if data is None and (question.revenue_columns or (alike and question.columns)):
        raise DataError("Columns are named for segments or revenue, so give the data.")
    assessment = adequacy_on(None if data is None else source, opened, question.open_device())
    with computing():
        found = answer(source, opened, specified, question)
    notes = [*provenance(opened, data is None and not alike), *found.notes]
    found = replace(found, n=None if alike else found.n, notes=notes, assessment=assessment)
    return Counterfactual(**vars(found))
