"""What may stand for a model: a `Model`, a `Fit`, a built-in name, a model file or a fit file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...data_schema.encoding.model_source import source_for
from ...data_schema.encoding.outcome import Coding
from ...data_schema.encoding.outcome_survey import OutcomeSample
from ...data_schema.encoding.screening import has_outcomes
from ...data_schema.errors import DataError, ModelError
from ...data_schema.fit_file import UNCHECKED, Adequacy, FitRecord, read_fit
from ...data_schema.io.frames import as_table
from ...data_schema.io.output import TABLE_KINDS, PathLike
from ...data_schema.io.sources import Source
from ...data_schema.names import shown
from ...data_schema.spec.model import Model
from ...data_schema.spec.model_file import read_model
from ..estimation.adequacy import assess
from ..likelihood.routing import Routing
from ..likelihood.specified import Specified
from ..numerics.arithmetic import computing
from ..runtime.device import Device
from .example import ROWS, example_covariates
from .group_fits import GroupFits
from .results import Fit

ModelLike = Model | Fit | str | os.PathLike[str]
Opened = Model | Fit | GroupFits
AnyModel = ModelLike | GroupFits


def default_model(data: Any) -> str:
    return "campaign" if data is None else "two-stage"


def load(path: PathLike) -> Any:
    """Open a saved `Fit`, or `GroupFits`, of this version or an earlier one. No code in it is run.

    Parameters
    ----------
    path
        A .json file written by `save`, or by the command `fit --out`.

    Examples
    --------
    >>> fit.save("fit.json")
    >>> ddm.load("fit.json").llf == fit.llf
    True
    """
    if isinstance(saved := read_fit(path), FitRecord):
        return _checked(saved)
    results = [x if isinstance(x, str) else _checked(x) for x in saved.results]
    return GroupFits(as_table(saved.keys), tuple(results))


def _checked(record: FitRecord) -> Fit:
    _ = (fit := Fit(record)).specified  # A damaged file is refused now, and not at its first use.
    return fit


def open_any(model: AnyModel) -> Opened:
    if isinstance(model, Model | Fit | GroupFits):
        return model
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"A model is a Model, a Fit, a name or a path, not {shown(model)}.")
    if (ending := Path(model).suffix.lower()) in TABLE_KINDS:
        raise ModelError(f"{model} is a table. To use fits again, save them as .json.")
    opened: Opened = load(model) if ending == ".json" else read_model(model)
    return opened


def open_model(model: AnyModel) -> Model | Fit:
    if isinstance(opened := open_any(model), GroupFits):
        raise ModelError("This takes one fit, and not those of groups. In Python, use fits[key].")
    return opened


def as_model(model: AnyModel) -> Model:
    """A fit stands for the model that was fitted."""
    opened = open_any(model)
    return opened if isinstance(opened, Model) else opened.model


def fits_in(model: Opened) -> list[Fit]:
    if isinstance(model, GroupFits):
        return list(model.fits.values())
    return [model] if isinstance(model, Fit) else []


def route(
    data: Any, model: AnyModel, observed: bool = False, example_rows: int = ROWS
) -> tuple[Source, Routing]:
    """`specify`, or `specify_observed`, where each group of rows may have a fit of its own."""
    if not isinstance(opened := open_any(model), GroupFits):
        source, specified = (
            specify_observed(data, opened) if observed else specify(data, opened, example_rows)
        )
        return source, Routing((specified,))
    if data is None and opened.model.has_covariates:
        raise DataError("These fits have covariates, so give the data whose rows they describe.")
    slowest = max(opened.fits.values(), key=lambda fit: fit.record.median_time or 0.0)
    rows = opened.routing.keys if data is None else data
    return (specify_observed if observed else specify)(rows, slowest)[0], opened.routing


def specify(data: Any, model: ModelLike, example_rows: int = ROWS) -> tuple[Source, Specified]:
    """The rows to work on, and the model's values.

    Without data, the example's covariates serve, or one row if the model reads none.
    """
    opened = open_model(model)
    made_up = data is None
    if made_up:
        data = example_covariates(example_rows if as_model(opened).has_covariates else 1, 0)
        opened = _with_columns(opened, where=None, weight=None, count=None, cluster=None)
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
        found = assess(source, specified, device)
    return saved if found == UNCHECKED else found


def with_columns(model: Opened, **columns: Any) -> Opened:
    """The same model or fit, for data that names its columns, choices or time unit otherwise."""
    if not isinstance(model, GroupFits):
        return _with_columns(model, **columns)
    results: Any = (x if isinstance(x, str) else _with_columns(x, **columns) for x in model.results)
    return GroupFits(model.groups, tuple(results))


def _with_columns(model: Model | Fit, **columns: Any) -> Model | Fit:
    if isinstance(model, Model):
        return model.replace(**columns)
    changed, design = model.model.replace(**columns), model.record.design
    if columns.keys() & {"choice", "upper", "lower"}:
        changed = changed.replace(**{"upper": None, "lower": None} | columns)
        design = replace(design, labels=Coding(changed.lower, changed.upper))
    return Fit(replace(model.record, model=changed, design=design))
