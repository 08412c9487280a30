"""`fit` and `fit_by`: from data and a model to a `Fit`, or to one for each group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

from ...data_schema.checks import as_list
from ...data_schema.encoding.model_source import source_for
from ...data_schema.errors import DataError, ModelError
from ...data_schema.fit_file import FitRecord
from ...data_schema.spec.model import Model
from ..estimation.fitting import fit_rows
from ..estimation.groups import fit_groups
from ..estimation.options import FitOptions
from ..numerics.arithmetic import computing
from .group_fits import GroupFits
from .inputs import AnyModel, as_model, default_model
from .results import Fit
from .signatures import takes
from .simulate import or_example


@overload
def fit(
    data: Any = None, model: AnyModel | None = None, *, by: None = None, **options: Any
) -> Fit: ...
@overload
def fit(
    data: Any = None, model: AnyModel | None = None, *, by: str | Sequence[str], **options: Any
) -> GroupFits: ...
@takes(FitOptions)
def fit(
    data: Any = None, model: AnyModel | None = None, *, by: Any = None, **options: Any
) -> Fit | GroupFits:
    """Estimate a model by maximum likelihood. No starting values are needed.

    Parameters
    ----------
    data
        A path, a pattern, a list of those, or a pandas, Polars or Arrow table. Without it, the
        simulated example campaign is fitted.
    model
        A `Model`, a built-in name, a model file, or a fit whose model is meant. The default is
        "two-stage", or "campaign" without data.
    by
        A column or several. Each group of rows is then fitted alone, as by `fit_by`.
    **options

    Examples
    --------
    >>> fit = ddm.fit(data, ddm.Model(mu1="~ volume", step=0.25), se="sandwich")
    >>> list(fit.params.index)
    ['mu1.Intercept', 'mu1.volume', 'bound']
    """
    if by is not None:
        return fit_by(data, model, by, **options)
    model, chosen = _validated(data, model, options)
    device = chosen.open_device()
    with chosen.open_cluster() as cluster, computing():
        record = fit_rows(source_for(or_example(data), model), model, chosen, device, cluster)
    return _as_fit(record, data)


@takes(FitOptions)
def fit_by(data: Any, model: AnyModel | None, by: str | Sequence[str], **options: Any) -> GroupFits:
    """Fit each group of rows as `fit` would fit it alone (docs/scale.md).

    A group that cannot be fitted is listed among the result's `failures`. It is an error only if
    none can be.

    Parameters
    ----------
    data, model
        As for `fit`.
    by
        The column, or columns, whose distinct values make the groups.
    **options

    Examples
    --------
    >>> fits = ddm.fit_by(data, "leaky", by="ios")
    >>> list(fits), fits[1].converged
    ([0, 1], True)
    """
    model, chosen = _validated(data, model, options)
    if not (names := as_list(by)) or not all(isinstance(name, str) for name in names):
        raise ModelError("by must be the name of a column, or a list of names.")
    keys, records = fit_groups(source_for(or_example(data), model), model, names, chosen)
    fits = GroupFits.of(keys, [x if isinstance(x, str) else _as_fit(x, data) for x in records])
    if not fits.fits:
        key, error = next(iter(fits.failures.items()))
        raise DataError(f"No group could be fitted. The first is {key!r}: {error}")
    return fits


def _as_fit(record: FitRecord, data: Any) -> Fit:
    return Fit(replace(record, simulated_example=data is None))


def _validated(data: Any, model: AnyModel | None, options: Any) -> tuple[Model, FitOptions]:
    chosen, model = FitOptions(**options), as_model(model or default_model(data))
    if chosen.contaminants:
        model = model.replace(contaminants=chosen.contaminants)
    chosen.validate(model)
    return model, chosen
