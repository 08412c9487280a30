"""What one fit and the fits of groups can both do.

The functions behind these methods take either, so they are imported only when they are called.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..likelihood.options import MethodOptions
from ..prediction.replica import PlotOptions
from ..runtime.options import DeviceOptions
from .signatures import takes

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

    from .conditions import Conditions
    from .recover import Recovery

_Fitted: TypeAlias = Any
"""A `Fit` or a `GroupFits`."""


class Uses:
    @takes(MethodOptions)
    def predict(
        self: _Fitted,
        data: Any,
        *,
        after: float = 0.0,
        exposure: float | None = None,
        **options: Any,
    ) -> pa.Table:
        """Each row's chance of the upper choice, mean times and log-likelihood, by this fit.

        Parameters
        ----------
        data
            A path or a table, with the model's covariates.
        after
            Predict for rows with no response after this many seconds.
        exposure
            Predict as if every row had this one, in seconds.
        **options

        Examples
        --------
        >>> fit.predict(data, after=3).num_rows
        5000
        """
        from .predict import predict

        return predict(data, self, after=after, exposure=exposure, **options)

    @takes(DeviceOptions)
    def simulate(
        self: _Fitted,
        data: Any = None,
        *,
        rows: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> pa.Table:
        """The rows of `data`, with a choice and a time drawn for each from this fit.

        Parameters
        ----------
        data
            A path or a table, with the model's covariates if it has any.
        rows
            Spread this many rows evenly over those of `data`.
        seed
            By default a fresh one, which the table's metadata keeps.
        **options

        Examples
        --------
        >>> fit.simulate(data, rows=100, seed=1).num_rows
        100
        """
        from .simulate import simulate

        return simulate(data, self, rows=rows, seed=seed, **options)

    def conditions(
        self: _Fitted,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        person: str | Sequence[str] | None = None,
        notation: str | None = None,
        alpha: float = 0.05,
    ) -> Conditions:
        """Each parameter on its own scale in each condition, with contrasts.

        Parameters
        ----------
        by, at, person, notation, alpha
            As for `conditions`.

        Examples
        --------
        >>> fit.conditions("wifi").tidy().condition.tolist()[:2]
        ['wifi = 0', 'wifi = 1']
        """
        from .conditions import conditions

        return conditions(self, by, at=at, person=person, notation=notation, alpha=alpha)

    @takes(PlotOptions)
    def plot(self: _Fitted, data: Any = None, kind: str = "quantiles", **options: Any) -> Figure:
        """Observed against fitted choices and times, or sample paths.

        Parameters
        ----------
        data, kind
            As for `plot`.
        **options

        Examples
        --------
        >>> fit.plot(data, "cdf", by="wifi").savefig("cdf.png")
        """
        from .plot import plot

        return plot(data, self, kind, **options)

    def recover(self: _Fitted, data: Any = None, **options: Any) -> Recovery:
        """Simulate from these estimates and fit again, to see how well they can be recovered.

        Parameters
        ----------
        data, options
            As for `recover`.

        Examples
        --------
        >>> fit.recover(data, runs=2).runs
        2
        """
        from .recover import recover

        return recover(data, self, **options)
