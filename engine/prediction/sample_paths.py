"""Paths of the evidence for some rows of the data, by condition."""

import numpy as np

from ...data_schema.checks import as_list
from ...data_schema.errors import DataError
from ...data_schema.io.sources import Source
from ..estimation.cells import crossed
from ..families.diffusion.traces import Trace, trace
from ..likelihood.routing import Routing
from ..model.parameters import ParameterValues
from ..observation.outcomes import Draws
from .replica import PlotOptions, splits_by

_PATHS, _SAMPLED_ROWS = 12, 4096
_TRIAL_DRAWS, _MOST = 400, 0.98
"""Paths are followed up to this quantile of so many response times."""


def sample_paths(source: Source, routing: Routing, options: PlotOptions) -> dict[str, list[Trace]]:
    """By the name of each panel, the paths of rows that are drawn at random."""
    by = list(map(source.column, as_list(options.by or [])))
    names = list(dict.fromkeys([*routing.columns(source, "served"), *by]))
    table, _ = source.sample(names or source.names[:1], _SAMPLED_ROWS)
    model, random = routing.usual.model, np.random.default_rng(options.seed)
    rows: dict[int, tuple[ParameterValues, int]] = {}
    horizon = 0.0
    for specified, own, places, _ in routing.parts(table):
        encoded = specified.encoder.encode(own, "served")
        if len(kept := places[encoded.keep]):
            values = specified.values(encoded.design)
            rows |= {int(row): (values, place) for place, row in enumerate(kept)}
            few = random.integers(len(kept), size=_TRIAL_DRAWS // len(routing.models) + 1)
            draws = Draws(options.seed, np.arange(len(few)), options.open_device())
            _, times = specified.observation.exact.sample(values.take(few), draws)
            horizon = max(horizon, np.quantile(np.nan_to_num(times, nan=model.limit or 0.0), _MOST))
    if not rows:
        raise DataError("There are no usable rows to draw paths for.")
    used = np.array(list(rows))
    panels = crossed(splits_by(table, by, used, chosen=True, within=0), table.num_rows)

    def path_of(row: int) -> Trace:
        values, place = rows[row]
        return trace(model, values.take([place]), horizon or 1.0, random)

    drawn = {
        x: random.choice(used[panels.cell[used] == x], _PATHS) for x in np.unique(panels.cell[used])
    }
    return {panels.name(panel): list(map(path_of, own)) for panel, own in drawn.items()}
