"""`likelihood`: the exact log-likelihood as a function of the coefficients, for other tools."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.encoding.model_source import source_for
from ...data_schema.errors import ModelError
from ...data_schema.io.sources import Source
from ...data_schema.names import listed, no_usable_rows
from ...data_schema.rows import Floats, Ints
from ..data.block import Block
from ..data.population import Population
from ..data.storage import scaled
from ..estimation.options import require_free
from ..estimation.starting import starts
from ..families.registry import observation_of
from ..likelihood.objective import Order, RowSum, Sums
from ..model.family import Family
from ..model.predictors import LinearPredictor, Scaling
from ..model.workspace import Accuracy, Workspace
from ..numerics.arithmetic import InfeasibleError, arithmetic, computing
from ..runtime.device import Device, R
from ..runtime.options import DeviceOptions
from .inputs import ModelLike, as_model, open_model, specify_observed
from .results import Fit
from .signatures import takes


class _Part(NamedTuple):
    """One batch of the input."""

    block: Block
    work: Workspace
    rows: Ints
    """Where in the input the usable rows stand."""
    places: Ints
    """Where each of them stands in the block, which holds identical rows once."""


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood:
    """The log-likelihood of some rows, prepared once by `likelihood`.

    It is pure: the same coefficients give the same bits, whatever was called before and from any
    thread. It can be pickled.

    Attributes
    ----------
    names
        Of the coefficients, which are named and ordered as a fit's estimates are. All of them are
        on their links' scales: "bound" stands for the log of the bound, unlike in `Fit.params`.
    start
        Coefficients to start from: a fit's estimates, or else where `fit` would begin.
    left_out
        How many rows are not used, by reason.
    """

    names: tuple[str, ...]
    start: Floats
    left_out: dict[str, int]
    _units: RowSum
    _parts: list[_Part]
    _rows: int
    _device: Device

    def __repr__(self) -> str:
        return f"<Likelihood of {', '.join(self.names)}>"

    def value_and_grad(self, beta: ArrayLike) -> tuple[float, Floats]:
        """The log-likelihood, with each row's weight and count, and its gradient.

        Where the rows are impossible or the model cannot be computed, the value is -inf and the
        gradient is zero.

        Parameters
        ----------
        beta
            A coefficient for each of `names`, on its link's scale.

        Examples
        --------
        >>> like = ddm.likelihood(data, fit)
        >>> value, gradient = like.value_and_grad(like.start)
        >>> round(value - fit.llf, 3) == 0, gradient.shape == (len(like.names),)
        (True, True)
        """
        found = self._each(lambda at, *part: self._units(at, Order.GRADIENT, *part), beta)
        if found is None:
            return -np.inf, np.zeros(len(self.names))
        sums = reduce(Sums.plus, found)
        return sums.value, sums.gradient

    def pointwise(self, beta: ArrayLike) -> Floats:
        """Each row's log-likelihood, in the input's order, without its weight or count.

        It is NaN for a row that is left out, and -inf for one that is impossible.

        Parameters
        ----------
        beta
            A coefficient for each of `names`, on its link's scale.

        Examples
        --------
        >>> like = ddm.likelihood(data, fit)
        >>> like.pointwise(like.start).shape
        (5000,)
        """

        def loglik(at: Floats, block: Block, work: Workspace) -> Floats:
            values = self._units.predictor.values(block.design, at)
            logs = self._units.law.loglik(values, block.outcomes, work).rows.value
            return np.where(np.isfinite(logs), logs, -np.inf)

        found, out = self._each(loglik, beta), np.full(self._rows, np.nan)
        for i, part in enumerate(self._parts):
            out[part.rows] = -np.inf if found is None else found[i][part.places]
        return out

    def _each(self, task: Callable[..., R], beta: ArrayLike) -> list[R] | None:
        """`task(beta, block, workspace)` for each part, or None if the model cannot be computed."""
        if (at := np.array(beta, float)).shape != (len(self.names),):
            raise ModelError(f"beta needs one number for each of {listed(self.names)}.")
        if not np.isfinite(at).all():
            return None
        try:
            with arithmetic():
                return self._device.map(lambda x: task(at, x.block, x.work.detached()), self._parts)
        except InfeasibleError:
            return None


@takes(DeviceOptions)
def likelihood(data: Any, model: ModelLike, **options: Any) -> Likelihood:
    """Prepare the exact log-likelihood, for an optimiser or a sampler of your own.

    The rows are read once, and held in memory.

    Parameters
    ----------
    data
        A path or a table, with choices and times.
    model
        A `Model` with something to estimate, a built-in name or a model file. A fit also brings
        its factors' levels, its scaling and its lapses' span, so that its estimates apply.
    **options

    Examples
    --------
    >>> like = ddm.likelihood(data, ddm.Model(mu1="~ volume", step=0.25))
    >>> like.names
    ('mu1.Intercept', 'mu1.volume', 'bound')
    >>> value, gradient = like.value_and_grad([-0.8, 0.1, 1.0])
    """
    device, opened = DeviceOptions(**options).open_device(), open_model(model)
    require_free(as_model(opened))
    source, fitted = source_for(data, as_model(opened)), None
    if isinstance(opened, Fit):
        source, fitted = specify_observed(source, opened)
    encoder = fitted.encoder if fitted else Encoder.for_fit(source, as_model(opened))
    with computing():
        parts, left_out = _read(source, encoder, device)
        latest = fitted.latest if fitted else max(float(x.block.time.max()) for x in parts)
        observation = observation_of(encoder.model, latest)
        predictor = LinearPredictor(encoder.model, encoder.terms)
        start = fitted.beta.copy() if fitted else _start(observation.family, predictor, parts)
        units = RowSum(predictor, observation.exact)
        for part in parts:  # Every later call starts from the lattices that this one needs.
            with suppress(InfeasibleError):
                units(start, Order.VALUE, part.block, part.work)
    return Likelihood(tuple(predictor.names), start, left_out, units, parts, source.rows, device)


def _read(source: Source, encoder: Encoder, device: Device) -> tuple[list[_Part], dict[str, int]]:
    parts, left_out = [], Counter[str]()
    for batch in Population(source, encoder, "required").batches(left_out):
        block = batch.block.collapsed(encoder.model.step)
        order = np.argsort(keys := block.keys())
        places = order[np.searchsorted(keys, batch.block.keys(), sorter=order)]
        parts.append(_Part(block, Workspace(device, Accuracy.PRECISE), batch.block.row, places))
    if not parts:
        raise no_usable_rows(left_out)
    return parts, dict(left_out)


def _start(family: Family, predictor: LinearPredictor, parts: list[_Part]) -> Floats:
    block, earliest = parts[0].block, min(float(x.block.time.min()) for x in parts)
    scaling = Scaling.of(predictor, block.design)
    return scaling.matrix @ next(starts(family, scaling, scaled(block, scaling), earliest))
