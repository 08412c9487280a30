"""What may stand for a model: a `Model`, a `Fit`, a built-in name, a model file or a fit file."""

import os
from dataclasses import replace
from typing import Any

from ...data_schema.encoding.model_source import source_for
from ...data_schema.encoding.outcome import Coding
from ...data_schema.encoding.outcome_survey import OutcomeSample
from ...data_schema.encoding.screening import has_outcomes
from ...data_schema.errors import DataError, ModelError
from ...data_schema.fit_file import UNCHECKED, Adequacy
from ...data_schema.io.sources import Source
from ...data_schema.names import shown
from ...data_schema.spec.model import Model
from ...data_schema.spec.model_file import read_model
from ..estimation.adequacy import assess
from ..likelihood.specified import Specified
from ..numerics.arithmetic import computing
from ..runtime.device import Device
from .example import ROWS, example_covariates
from .results import Fit, load

ModelLike = Model | Fit | str | os.PathLike[str]


def default_model(data: Any) -> str:
    return "campaign" if data is None else "two-stage"


def open_model(model: ModelLike) -> Model | Fit:
    if isinstance(model, Model | Fit):
        return model
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"A model is a Model, a Fit, a name or a path, not {shown(model)}.")
    return load(model) if os.fspath(model).lower().endswith(".json") else read_model(model)


def as_model(model: ModelLike) -> Model:
    """A fit stands for the model that was fitted."""
    opened = open_model(model)
    return opened.model if isinstance(opened, Fit) else opened


def specify(data: Any, model: ModelLike, example_rows: int = ROWS) -> tuple[Source, Specified]:
    """The rows to work on, and the model's values.

    Without data, the example's covariates serve, or one row if the model reads none.
    """
    opened = open_model(model)
    made_up = data is None
    if made_up:
        data = example_covariates(example_rows if as_model(opened).has_covariates else 1, 0)
        opened = with_columns(opened, where=None, weight=None, count=None, cluster=None)
    source = source_for(data, as_model(opened))
    if isinstance(opened, Model):
        return source, Specified.fixed(opened, source)
    if made_up and opened.model.has_covariates and not opened.record.simulated_example:
        raise DataError("This fit has covariates, so give the data whose rows it should describe.")
    return source, opened.specified


def specify_observed(data: Any, model: ModelLike) -> tuple[Source, Specified]:
    """`specify`, for work that reads the choices and times if the data has them.

    For a fixed model, the times are checked as its terms are learned. For a fit, they are here.
    """
    source, specified = specify(data, opened := open_model(model))
    if isinstance(opened, Fit) and has_outcomes(specified.model, source.names):
        usual = opened.record.median_time or opened.record.latest_time
        OutcomeSample(source, specified.model, "optional").check_times(usual)
    return source, specified


def adequacy_on(data: Any, model: Model | Fit, device: Device) -> Adequacy:
    """The verdict on the data's own outcomes. Where it has none, a fit's own verdict stands."""
    saved = model.record.adequacy if isinstance(model, Fit) else UNCHECKED
    source = None if data is None else source_for(data, as_model(model))
    if source is None or not has_outcomes(as_model(model), source.names):
        return saved
    with computing():
        source, specified = specify_observed(source, model)
        found = assess(source, specified.for_new_rows(), device)
    return saved if found == UNCHECKED else found


def with_columns(model: Model | Fit, **columns: Any) -> Model | Fit:
    """The same model or fit, for data that names its columns, choices or time unit otherwise."""
    if isinstance(model, Model):
        return model.replace(**columns)
    changed, design = model.model.replace(**columns), model.record.design
    if columns.keys() & {"choice", "upper", "lower"}:
        changed = changed.replace(**{"upper": None, "lower": None} | columns)
        design = replace(design, labels=Coding(changed.lower, changed.upper))
    return Fit(replace(model.record, model=changed, design=design))
