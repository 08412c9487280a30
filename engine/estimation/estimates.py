"""What can be read from the record of a fit alone: estimates, intervals, criteria and tests."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ...data_schema.errors import ModelError
from ...data_schema.fit_file import FitRecord, Status
from ...data_schema.names import shown
from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import is_positive
from ..likelihood.specified import Specified
from ..model.predictors import LinearPredictor
from .hypotheses import ChiSquareTest, likelihood_ratio, rank, wald

if TYPE_CHECKING:
    import pandas as pd


def critical_value(alpha: float) -> float:
    """Standard errors on each side of an interval that misses with chance `alpha`."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ModelError(f"alpha must be between 0 and 1, not {alpha!r}.")
    return -NormalDist().inv_cdf(alpha / 2)


@dataclass(frozen=True, repr=False)
class Estimates:
    record: FitRecord
    """Every field of the fit file (docs/fit-file.md)."""

    @property
    def model(self) -> Model:
        """The model that was fitted, with any window or contaminants that the fit gave it."""
        return self.record.model

    @property
    def converged(self) -> bool:
        """Whether the search reached an optimum, and any check of it passed."""
        return self.record.converged

    @property
    def status(self) -> Status:
        """How the fit ended, as a string such as "converged" or "runs_off"."""
        return self.record.status

    @property
    def adequacy(self) -> dict[str, Any]:
        """Whether the model reproduces its data: a `verdict`, and the `worst` cells."""
        return asdict(self.record.adequacy)

    @property
    def contaminants(self) -> dict[str, Any]:
        """The contaminants that were `added`, their `gain`, and the estimates `as_written`."""
        return asdict(self.record.contaminants)

    @property
    def notes(self) -> list[str]:
        """What a reader should know about this fit. `record.note_codes` has a code for each."""
        return list(self.record.notes)

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows were not used, by reason."""
        return dict(self.record.left_out)

    @property
    def nobs(self) -> float:
        """How many rows were used, each as often as its count says."""
        return self.record.n

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates."""
        return self.record.log_likelihood

    @property
    def rank(self) -> int:
        """How many parameters the fit could move freely."""
        return rank(self.record)

    @property
    def aic(self) -> float | None:
        """Akaike's criterion. None for a weighted fit, whose objective is not a likelihood."""
        return None if self.record.weighted else 2 * self.rank - 2 * self.llf

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion. None for a weighted fit."""
        return None if self.record.weighted else self.rank * math.log(self.nobs) - 2 * self.llf

    def _column(self, name: str) -> Floats:
        return np.array([getattr(e, name) for e in self.record.estimates.values()], float)

    def _series(self, name: str) -> pd.Series:
        import pandas as pd

        return pd.Series(self._column(name), list(self.record.estimates), name=name)

    @property
    def params(self) -> pd.Series:
        """The estimates, by name. One without covariates is on its parameter's own scale."""
        return self._series("value")

    @property
    def bse(self) -> pd.Series:
        """Standard errors: NaN where the data does not pin an estimate down."""
        return self._series("se")

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates, with NaN for one that has no standard error."""
        import pandas as pd

        unsure, names = np.isnan(self._column("se")), list(self.record.estimates)
        return pd.DataFrame(self.record.covariance, names, names).mask(unsure | unsure[:, None])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals, as the columns `low` and `high`.

        They are symmetric on each link's scale, so that they stay within a parameter's range.

        Parameters
        ----------
        alpha
            The chance that an interval misses.

        Examples
        --------
        >>> list(fit.conf_int(alpha=0.1).columns)
        ['low', 'high']
        """
        return self.tidy(alpha).set_index("term").rename_axis(None)[["low", "high"]]

    def columns(self, alpha: float = 0.05) -> dict[str, Any]:
        """The columns of `tidy`, as plain arrays."""
        predictor, beta = self.specified.predictor, self.specified.beta
        value, se = self._column("value"), self._column("se")
        with np.errstate(all="ignore"):
            z = np.where(list(map(is_positive, predictor.names)), np.nan, value / se)
            reach = critical_value(alpha) * se / predictor.reported(beta)[1]
            low, high = (predictor.reported(beta + sign * reach)[0] for sign in (-1, 1))
        p = np.array([math.erfc(abs(x) / math.sqrt(2)) for x in z])
        noise = {"mc_se": self._column("mc_se")} if self.record.method == "simulated" else {}
        columns = {"term": list(self.record.estimates), "estimate": value, "se": se}
        return columns | noise | {"z": z, "p": p, "low": low, "high": high}

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each estimate, with its error, its test against zero, and its interval.

        A parameter that is positive by its link, such as `bound`, has no such test.

        Parameters
        ----------
        alpha
            The chance that an interval misses.

        Examples
        --------
        >>> list(fit.tidy().columns)
        ['term', 'estimate', 'se', 'z', 'p', 'low', 'high']
        """
        import pandas as pd

        return pd.DataFrame(self.columns(alpha))

    def wald_test(
        self, null: str | Sequence[str] | Mapping[str, float], contrast: ArrayLike | None = None
    ) -> ChiSquareTest:
        """Test a linear hypothesis on the estimates. The result states it, as `null`.

        Parameters
        ----------
        null
            Estimates that are zero, or a dict of their values. The name of a parameter that has
            covariates says that it does not vary with them, however its formula is coded.
        contrast
            A matrix with a column for each estimate that is named; the test is then of those
            combinations. A parameter's name here stands for all its terms but the intercept.

        Examples
        --------
        >>> fit.wald_test("mu1").null
        'mu1.volume = 0, mu1.wifi = 0'
        >>> fit.wald_test(["mu1.volume", "mu1.wifi"], contrast=[1, -1]).null
        'mu1.volume - mu1.wifi = 0'
        """
        return wald(self.record, null, contrast)

    def lr_test(self, other: Estimates) -> ChiSquareTest:
        """The likelihood-ratio test between two nested fits. Its `null` is the smaller model.

        Parameters
        ----------
        other
            A fit of the same rows, whose model holds this one's or is held by it.

        Examples
        --------
        >>> fit.lr_test(ddm.fit(data, fit.model.replace(mu1="~ wifi"))).null
        'mu1 ~ wifi'
        """
        if not isinstance(other, Estimates):
            raise ModelError(f"lr_test takes another fit, not {shown(other)}.")
        return likelihood_ratio(self.record, other.record)

    @cached_property
    def specified(self) -> Specified:
        """The model with these estimates, as the engine's lower layers take it."""
        record = self.record
        predictor = LinearPredictor(self.model, record.encoder.terms)
        if predictor.names != list(record.estimates):
            raise ModelError("The fit file is damaged: its estimates are not those of its model.")
        with np.errstate(all="ignore"):
            beta = predictor.linked(self._column("value"))
            slopes = predictor.reported(beta)[1]
            covariance = record.covariance / np.outer(slopes, slopes)
        if not np.isfinite(beta).all():
            raise ModelError("The fit file is damaged: an estimate is outside its range.")
        trusted = np.nan_to_num(covariance, posinf=0, neginf=0) if record.converged else None
        return Specified(record.encoder, beta, trusted, record.latest_time)
