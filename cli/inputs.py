"""From a command's arguments to data, a model and a checked output path."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data_schema.io.output import check_output
from ..data_schema.io.sources import Source, open_source
from ..data_schema.spec.model import Model
from ..engine.api.fit import fit
from ..engine.api.inputs import open_model, with_columns
from ..engine.api.results import Fit
from ..engine.runtime import progress


@dataclass(frozen=True)
class Inputs:
    source: Source | None
    model: Model | Fit

    @classmethod
    def open(
        cls,
        data: list[str] | None,
        model: str | Model | None,
        out: Path | None,
        kinds: tuple[str, ...] | None,
        **columns: Any,
    ) -> "Inputs":
        """`columns` override the model's [data]. An unwritable output is refused now."""
        source = open_source(data) if data else None
        if out is not None:
            named = [model] if isinstance(model, str) else []
            check_output(out, [*named, *(source.paths if source else ())], kinds)
        opened = open_model(model or ("campaign" if source is None else "two-stage"))
        return cls(source, with_columns(opened, **columns))

    def fitted(self, **options: Any) -> Model | Fit:
        """The model with a value for every parameter, fitting it first if it has formulas."""
        if isinstance(self.model, Fit) or not self.model.free:
            return self.model
        progress.notice("Fitting the model first. To skip this, pass a fit saved by `fit --out`.")
        fitted: Fit = fit(self.source, self.model, **options)
        return fitted
