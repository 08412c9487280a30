"""`plot`: observed against fitted by condition, or sample paths."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...data_schema.checks import require_one_of
from ...data_schema.errors import DataError
from ..numerics.arithmetic import computing
from ..prediction.replica import PlotOptions, Replica
from ..prediction.sample_paths import sample_paths
from ..reporting.formatting import Words
from .inputs import AnyModel, route
from .signatures import takes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@takes(PlotOptions)
def plot(data: Any, model: AnyModel, kind: str = "quantiles", **options: Any) -> Figure:
    """Observed against fitted choices and times by condition, or sample paths.

    Parameters
    ----------
    data
        A path or a table, with choices and times. Paths need only the covariates, if any.
    model
        A fit, the fits of groups, or a model with a value for every parameter.
    kind
        "quantiles" for a quantile-probability plot, "cdf" for defective distribution functions,
        "accuracy" for conditional accuracy, "delta" for a delta plot, or "paths".
    **options

    Examples
    --------
    >>> ddm.plot(None, ddm.Model(mu1=1, bound=1), "paths").savefig("paths.png")
    """
    from ..reporting.condition_plots import KINDS, condition_plot
    from ..reporting.path_plots import paths_plot

    require_one_of("kind", kind, [*KINDS, "paths"])
    if data is None and kind != "paths":
        raise DataError(
            "This plot sets the fit beside observed choices and times, so give the data."
        )
    chosen = PlotOptions(**options)
    source, routing = route(data, model, observed=kind != "paths")
    with computing():
        if kind != "paths":
            return condition_plot(Replica.of(source, routing, chosen), kind)
        words = Words.of(routing.usual.model, routing.usual.encoder.labels)
        return paths_plot(sample_paths(source, routing, chosen), words)
