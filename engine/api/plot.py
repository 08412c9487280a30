"""`plot`: observed against fitted by condition, or sample paths."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...data_schema.checks import as_list, require_one_of
from ...data_schema.errors import DataError
from ...data_schema.io.sources import Source
from ...data_schema.rows import Ints
from ..estimation.cells import crossed
from ..families.diffusion.traces import Trace, trace
from ..likelihood.routing import Routing
from ..model.parameters import ParameterValues
from ..numerics.arithmetic import computing
from ..observation.outcomes import Draws
from ..prediction.replica import PlotOptions, Replica, splits_by
from ..reporting.formatting import Words
from .inputs import AnyModel, route
from .signatures import takes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("quantiles", "cdf", "accuracy", "delta", "paths")
_PATHS, _SAMPLED_ROWS = 12, 4096
_TRIAL_DRAWS, _MOST_TIMES = 400, 0.995
"""Paths are drawn up to this quantile of so many response times."""


def _traces(source: Source, routing: Routing, options: PlotOptions) -> dict[str, list[Trace]]:
    """For each panel, the paths of rows that are drawn at random."""
    by, random = (
        list(map(source.column, as_list(options.by or []))),
        np.random.default_rng(options.seed),
    )
    names = list(dict.fromkeys([*routing.columns(source, "served"), *by]))
    table, _ = source.sample(names or source.names[:1], _SAMPLED_ROWS)
    rows: dict[int, tuple[ParameterValues, int]] = {}
    times = []
    for specified, own, places, _ in routing.parts(table):
        encoded = specified.encoder.encode(own, "served")
        if len(kept := places[encoded.keep]):
            values = specified.values(encoded.design)
            rows |= {int(row): (values, place) for place, row in enumerate(kept)}
            few: Ints = random.integers(len(kept), size=_TRIAL_DRAWS // len(routing.models) + 1)
            draws = Draws(options.seed, np.arange(len(few)), options.open_device())
            times.append(specified.observation.exact.sample(values.take(few), draws)[1])
    if not rows:
        raise DataError("There are no usable rows to draw paths for.")
    used, model = np.array(list(rows)), routing.usual.model
    horizon = float(
        np.quantile(np.nan_to_num(np.hstack(times), nan=model.limit or 0.0), _MOST_TIMES)
    )
    panels = crossed(splits_by(table, by, used, chosen=True, within=0), table.num_rows)
    traces = {}
    for panel in np.unique(panels.cell[used]):
        drawn = (rows[row] for row in random.choice(used[panels.cell[used] == panel], _PATHS))
        traces[panels.name(panel)] = [
            trace(model, x.take([j]), horizon or 1.0, random) for x, j in drawn
        ]
    return traces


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
    from ..reporting.condition_plots import condition_plot
    from ..reporting.path_plots import paths_plot

    require_one_of("kind", kind, KINDS)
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
        return paths_plot(_traces(source, routing, chosen), words)
