"""The chance of the upper choice at several exposures, solved once for all users to come.

A solve takes a millisecond for each exposure, and a server has less for one user. So the log of the
chance is kept as a Chebyshev series over the predictors that vary, in a box that holds nearly all
of a sample. A user outside it is solved directly.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...data_schema.rows import EXPOSURE, Floats
from ...kernels.rowwise.series import MAX_AXES, Series
from ..model.interpolation import Spans, lattice_points
from ..model.parameters import ParameterValues
from ..numerics import chebyshev
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import every_nth
from ..observation.scheme import Observation
from ..runtime.device import Device
from .expected import forecast

_MOST_NODES, _MOST_POINTS = 20, 5000
_OUTSIDE, _MARGIN = 0.0005, 0.1
"""The box leaves out this share of the sample at each end, and is then widened by a tenth."""
_NEGLIGIBLE, _TOLERANCE = 1e-7, 1e-4
"""In the log of a chance: a term that is dropped, and the error that is allowed."""
_CHECKED_ROWS = 64
_LEAST_WIDTH = 1e-6


@dataclass(frozen=True)
class Surface:
    observation: Observation
    exposures: list[float]
    device: Device
    spans: Spans
    series: list[Series]
    """For each few exposures. With none, every user is solved directly."""

    @classmethod
    def over(
        cls,
        sample: ParameterValues,
        observation: Observation,
        exposures: list[float],
        device: Device,
    ) -> Self:
        direct = cls(observation, exposures, device, {}, [])
        spans = {k: _span(x) for k, x in sample.predictors.items() if len(x) > 1 and k != EXPOSURE}
        if not 0 < len(spans) < MAX_AXES:
            return direct
        degrees = [min(_MOST_NODES, int(_MOST_POINTS ** (1 / len(spans))))] * len(spans)
        try:
            logs = np.log(direct.chances(lattice_points(sample, spans, degrees)))
        except InfeasibleError:
            return direct
        terms = chebyshev.coefficients(logs.reshape(len(exposures), *degrees, 1))
        series = chebyshev.series_in_groups(terms, ~(abs(terms).max(0) < _NEGLIGIBLE))
        surface = replace(direct, spans=spans, series=series)
        some = sample.take(every_nth(sample.n, _CHECKED_ROWS))
        error = abs(np.log(surface.chances(some) / direct.chances(some))).max()
        return surface if error < _TOLERANCE else direct

    def _solved(self, values: ParameterValues) -> Floats:
        each = (values.at_exposure(exposure) for exposure in self.exposures)
        return np.array([forecast(x, self.observation, self.device).p_upper.value for x in each])

    def chances(self, values: ParameterValues) -> Floats:
        """Of shape (exposures, patterns)."""
        if not self.series:
            return self._solved(values)
        low, high = np.array(list(self.spans.values())).T[..., None]
        x = (2 * np.array([values.predictors[name] for name in self.spans]) - low - high) / (
            high - low
        )
        cell = np.zeros(values.n, np.int64)
        chances = np.exp(
            np.vstack([self.device.series(s, x.clip(-1, 1), cell) for s in self.series])
        )
        if len(outside := np.flatnonzero(abs(x).max(0) > 1)):
            chances[:, outside] = self._solved(values.take(outside))
        return chances


def _span(x: Floats) -> tuple[float, float]:
    low, high = np.quantile(x, [_OUTSIDE, 1 - _OUTSIDE])
    margin = max(_MARGIN * (high - low), _LEAST_WIDTH)
    return float(low - margin), float(high + margin)
