"""The answer to a counterfactual: plain records, and the forms in which they are shown."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...data_schema.io.output import TABLE_KINDS, check_output, write_tables, write_text
from ...data_schema.spec.model import Label, Model

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Record = dict[str, Any]
KINDS = (".json", *TABLE_KINDS)
"""The files that a counterfactual can be saved as."""


@dataclass(frozen=True)
class Curve:
    """Some users' figures at each exposure. None marks a figure or a limit that is unknown."""

    name: str
    share: float
    rows: list[Record]
    today: Record
    best: Record
    user: dict[str, float] = field(default_factory=dict)
    """A medoid's drifts and covariates."""


@dataclass(frozen=True, repr=False)
class Counterfactual:
    """docs/counterfactuals.md describes each field."""

    model: Model
    labels: tuple[Label, Label]
    everyone: Curve
    by: list[str]
    segments: list[Curve]
    medoids: list[Curve]
    targeting: dict[str, Record]
    sensitivity: list[Record]
    n: int | None
    method: str
    alpha: float
    cost: float
    converged: bool
    notes: list[str]

    def __repr__(self) -> str:
        return self.summary()

    @property
    def rows(self) -> list[Record]:
        return self.everyone.rows

    @property
    def today(self) -> Record:
        return self.everyone.today

    @property
    def best(self) -> Record:
        return self.everyone.best

    @property
    def goal(self) -> str:
        """The figure that the best exposure maximises."""
        return "cpm" if "cpm" in self.today else "p_upper"

    def table(self) -> pa.Table:
        """A row for each exposure: of everyone, and then of each segment and medoid."""
        curves = [self.everyone, *self.segments, *self.medoids]
        named = [("segment", pa.string()), ("share", pa.float64())] if len(curves) > 1 else []
        rows = [{"segment": c.name, "share": c.share, **row} for c in curves for row in c.rows]
        schema = pa.schema([*named, *((name, pa.float64()) for name in self.today)])
        return pa.Table.from_pylist(rows, schema)

    def tidy(self) -> pd.DataFrame:
        return self.table().to_pandas()

    def to_dict(self) -> Record:
        names = (
            *("rows", "today", "goal", "best", "targeting", "sensitivity", "by"),
            *("n", "method", "alpha", "cost", "converged", "notes"),
        )
        curves = {name: list(map(asdict, getattr(self, name))) for name in ("segments", "medoids")}
        return {name: getattr(self, name) for name in names} | curves

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n"

    def summary(self) -> str:
        from ..reporting.recommendation import Advice

        return Advice(self).text()

    def plots(self) -> dict[str, Figure]:
        """The report's figures of this result, by name."""
        from ..reporting.decision_plots import decision_plots

        return decision_plots(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As JSON, or as `table()` in the format that the name's ending gives."""
        if check_output(path, (), KINDS).suffix.lower() == ".json":
            write_text(path, self.to_json())
        else:
            write_tables(path, [self.table()])
