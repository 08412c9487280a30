"""A fit, and all that follows from it."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.fit_file import FitRecord, read_fit
from ...data_schema.io.output import check_output, write_text
from ...data_schema.spec.model import Model
from ..estimation import hypotheses
from ..estimation.hypotheses import ChiSquareTest
from ..likelihood.specified import Specified
from ..model.predictors import Layout
from ..numerics.autodiff import Floats
from ..reporting.fit_summary import summary

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

    from ..advertising.answer import Counterfactual
    from ..prediction.holdout import Evaluation
    from .report import Report


def critical_value(alpha: float) -> float:
    """Standard errors on each side of an interval that misses with chance `alpha`."""
    if not 0 < alpha < 1:
        raise ModelError(f"alpha must be between 0 and 1, not {alpha!r}.")
    return -NormalDist().inv_cdf(alpha / 2)


@dataclass(frozen=True, repr=False)
class Fit:
    """Estimates, their covariance, and the model. A fit never changes."""

    record: FitRecord

    def __repr__(self) -> str:
        return self.summary()

    @property
    def model(self) -> Model:
        return self.record.encoder.model

    @property
    def converged(self) -> bool:
        return self.record.converged

    @property
    def notes(self) -> list[str]:
        return list(self.record.notes)

    @property
    def left_out(self) -> dict[str, int]:
        return dict(self.record.left_out)

    @property
    def nobs(self) -> float:
        return self.record.n

    @property
    def llf(self) -> float:
        return self.record.log_likelihood

    @property
    def rank(self) -> int:
        """How many parameters the fit could move freely."""
        return hypotheses.rank(self.record)

    @property
    def aic(self) -> float | None:
        """None for a weighted fit, whose objective is not a likelihood."""
        return None if self.record.weighted else 2 * self.rank - 2 * self.llf

    @property
    def bic(self) -> float | None:
        return None if self.record.weighted else self.rank * math.log(self.nobs) - 2 * self.llf

    def _column(self, name: str) -> Floats:
        return np.array([getattr(e, name) for e in self.record.estimates.values()], float)

    def _series(self, name: str) -> pd.Series:
        import pandas as pd

        return pd.Series(self._column(name), list(self.record.estimates), name=name)

    @property
    def params(self) -> pd.Series:
        return self._series("value")

    @property
    def bse(self) -> pd.Series:
        """Standard errors: NaN where the data does not pin an estimate down."""
        return self._series("se")

    def cov_params(self) -> pd.DataFrame:
        import pandas as pd

        known, names = 0 * self._column("se") + 1, list(self.record.estimates)
        return pd.DataFrame(self.record.covariance * np.outer(known, known), names, names)

    def intervals(self, alpha: float = 0.05) -> tuple[Floats, Floats]:
        """Symmetric on each link's scale, so that they stay within a parameter's range."""
        layout, beta = self.specified.layout, self.specified.beta
        with np.errstate(all="ignore"):
            reach = critical_value(alpha) * self._column("se") / layout.reported(beta)[1]
            return layout.reported(beta - reach)[0], layout.reported(beta + reach)[0]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        import pandas as pd

        low, high = self.intervals(alpha)
        return pd.DataFrame({"low": low, "high": high}, list(self.record.estimates))

    def columns(self, alpha: float = 0.05) -> dict[str, Any]:
        """The columns of `tidy`, as plain arrays."""
        value, se, (low, high) = self._column("value"), self._column("se"), self.intervals(alpha)
        with np.errstate(all="ignore"):
            z = value / se
        p = np.array([math.erfc(abs(x) / math.sqrt(2)) for x in z])
        noise = {"mc_se": self._column("mc_se")} if self.record.method == "simulated" else {}
        columns = {"term": list(self.record.estimates), "estimate": value, "se": se}
        return columns | noise | {"z": z, "p": p, "low": low, "high": high}

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.columns(alpha))

    def summary(self) -> str:
        return summary(self)

    def wald_test(
        self, null: str | Sequence[str] | Mapping[str, float], contrast: Any = None
    ) -> ChiSquareTest:
        """Test that the named estimates are zero, or have the values in a dict.

        A parameter's name, where it has covariates, stands for all its terms but the intercept.
        With a `contrast` matrix over the named estimates, the test is of those combinations.
        """
        return hypotheses.wald(self.record, null, contrast)

    def lr_test(self, other: Fit) -> ChiSquareTest:
        """The likelihood-ratio test between this fit and one that is nested in it, or it in."""
        return hypotheses.likelihood_ratio(self.record, other.record)

    @cached_property
    def specified(self) -> Specified:
        record = self.record
        layout = Layout(self.model, record.encoder.terms)
        if layout.names != list(record.estimates):
            raise ModelError("The fit file is damaged: its estimates are not those of its model.")
        with np.errstate(all="ignore"):
            beta = layout.linked(self._column("value"))
            slopes = layout.reported(beta)[1]
            covariance = np.nan_to_num(
                record.covariance / np.outer(slopes, slopes), posinf=0, neginf=0
            )
        if not np.isfinite(beta).all():
            raise ModelError(
                "The fit file is damaged: an estimate is outside its parameter's range."
            )
        return Specified(
            record.encoder, beta, covariance if record.converged else None, record.latest_time
        )

    def predict(self, data: Any, **options: Any) -> pa.Table:
        from .predict import predict

        return predict(data, self, **options)

    def simulate(self, data: Any = None, **options: Any) -> pa.Table:
        from .simulate import simulate

        return simulate(data, self, **options)

    def counterfactual(self, data: Any = None, **options: Any) -> Counterfactual:
        """What other exposures would do to the users in `data`: docs/counterfactuals.md."""
        from ..advertising.counterfactual import counterfactual

        return counterfactual(data, self, **options)

    def evaluate(self, data: Any = None, **options: Any) -> Evaluation:
        """Held-out log-loss and calibration, beside a logit's."""
        from ..prediction.holdout import evaluate

        return evaluate(data, self, **options)

    def report(
        self, data: Any = None, out: str | os.PathLike[str] | None = None, **options: Any
    ) -> Report:
        """One self-contained HTML page, written to `out` if that is given: docs/report.md."""
        from .report import report

        return report(data, self, out, **options)

    def plots(self, data: Any = None, **options: Any) -> dict[str, Figure]:
        """The report's figures, by name."""
        return self.report(data, **options).plots()

    def to_json(self) -> str:
        return json.dumps(self.record.to_dict(), indent=1, allow_nan=False) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(check_output(path, (), (".json",)), self.to_json())


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a saved fit. No code in the file is run."""
    fit = Fit(read_fit(path))
    _ = fit.specified
    return fit
