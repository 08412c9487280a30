"""From the diffusion's parameters to the process that they define.

The likelihood and the simulated paths read only the process, and never the name of one of the
diffusion's parameters. So a new parameter that changes these columns needs only a line here.
"""

from collections.abc import Callable

import numpy as np

from ....data_schema.rows import Floats
from ....kernels.process import Process
from ...model.parameters import ParameterValues
from ...numerics import autodiff as ad
from ...numerics.arithmetic import TOO_LARGE, InfeasibleError
from ...numerics.autodiff import Dual
from ...observation.nondecision import nondecision_time

_SMALLEST_BOUND, _WIDEST_START = 1e-9, 1e4
"""Beyond these, a path's float32 cannot tell the barriers apart."""
_STRONGEST_LEAK = 1e4
"""Per second. Ever stronger leaks between ever closer barriers all give the same exponential times,
and a search of a few rows could follow that ridge for minutes."""


def process_of(values: ParameterValues) -> Process[Dual]:
    p, exposure = values.natural, values.exposure
    per_noise, bound = p("sigma1") ** -1, p("bound")
    start, start_sd = p("start"), Dual(np.zeros(1))
    if exposure.any():  # Eq. 3: where the exposure leaves the evidence.
        total = p("gamma0") * exposure
        start = start + p("mu0") * (ad.growth(total) * exposure / bound)
        start_sd = p("sigma0") * ad.growth(2 * total) ** 0.5 * np.sqrt(exposure) / bound
    ndt, ndt_range = nondecision_time(values)
    return Process(
        drift=p("mu1") * per_noise,
        gamma=p("gamma1"),
        bound=bound * per_noise,
        collapse=p("collapse"),
        start=start,
        start_sd=start_sd,
        start_range=p("start_range"),
        drift_sd=p("mu1_sd") * per_noise,
        ndt=ndt,
        ndt_range=ndt_range,
    )


def each_column(process: Process[Dual], change: Callable[[Dual], Dual]) -> Process[Dual]:
    return Process(*map(change, process))


def process_table(process: Process[Dual], n: int) -> Floats:
    """The array that kernels take, if they can compute with it."""
    out = np.empty((n, len(process)))
    for j, column in enumerate(process):
        out[:, j] = column.value
    moderate = abs(out).max() < TOO_LARGE and process.start_sd.value.max() < _WIDEST_START
    moderate &= process.gamma.value.min() > -_STRONGEST_LEAK
    if not (moderate and process.bound.value.min() > _SMALLEST_BOUND):
        raise InfeasibleError("a parameter is too large or too small to compute with")
    return out
