"""From a command's arguments to data, a model and a checked output path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data_schema.encoding.model_source import source_for
from ..data_schema.io.output import check_output
from ..data_schema.io.sources import Source, open_source
from ..data_schema.notices import notice
from ..data_schema.spec.model import Model
from ..engine.advertising.question import Question
from ..engine.api.inputs import Opened, as_model, default_model, open_any, with_columns
from .options import Given


@dataclass(frozen=True)
class Inputs:
    source: Source | None
    model: Opened

    @classmethod
    def open(
        cls,
        data: list[str] | None,
        model: str | Model | None,
        out: Path | None,
        kinds: tuple[str, ...],
        columns: Given,
    ) -> "Inputs":
        """`columns` override the model's [data]. An unwritable output is refused now."""
        source = open_source(data) if data else None
        if out is not None:
            named = [model] if isinstance(model, str) else []
            check_output(out, [*named, *(source.paths if source else ())], kinds)
        opened = with_columns(open_any(model or default_model(source)), **columns)
        return cls(source and source_for(source, as_model(opened)), opened)

    def with_by_split(self, options: Given) -> Given:
        """`--by` lists columns with commas, unless one column's own name holds them."""
        if "by" not in options or (self.source and options["by"] in self.source.names):
            return options
        return options | {"by": options["by"].split(",")}

    def checked(self, options: Given, optional: bool) -> Given:
        """The options of a counterfactual, checked before a model is fitted for it."""
        question = Question(**(options := self.with_by_split(options)))
        question.validate(as_model(self.model), optional)
        if self.source:
            for name in (*question.columns, *question.revenue_columns):
                self.source.column(name)
        return options

    def fitted(self, options: Given) -> Any:
        """The model with a value for every parameter, fitting it first if it has formulas."""
        if not isinstance(self.model, Model) or not self.model.free:
            return self.model
        notice("Fitting the model first. To skip this, pass a fit saved by `fit --out`.")
        from .. import fit

        return fit(self.source, self.model, **options)
