"""A fit, and all that follows from it.

The functions behind its methods take a `Fit`, so this is the one module that imports its peers
only when they are called.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...data_schema.fit_file import read_fit
from ...data_schema.io.output import PathLike, check_output, json_text, write_text
from ..advertising.plan import PlanOptions
from ..advertising.question import Question
from ..estimation.estimates import Estimates
from ..likelihood.options import MethodOptions
from ..prediction.holdout import HoldOut
from ..reporting.fit_summary import fit_summary
from ..runtime.options import DeviceOptions
from .signatures import takes

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

    from .counterfactual import Counterfactual
    from .evaluate import Evaluation
    from .plan import Plan
    from .policy import Policy
    from .report import Report


@dataclass(frozen=True, repr=False)
class Fit(Estimates):
    """Estimates, their covariance, and the model. `fit` and `load` make one, and it never changes.

    Examples
    --------
    >>> fit.converged, list(fit.params.index[:2])
    (True, ['mu1.Intercept', 'mu1.volume'])
    """

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The text that the `fit` command prints."""
        return fit_summary(self)

    def to_json(self) -> str:
        """The content of the fit file."""
        return json_text(self.record.to_dict())

    def save(self, path: PathLike) -> None:
        """Write the fit file, which `load` opens.

        Parameters
        ----------
        path
            Its name ends in .json.

        Examples
        --------
        >>> fit.save("fit.json")
        """
        write_text(check_output(path, (), (".json",)), self.to_json())

    @takes(MethodOptions)
    def predict(
        self, data: Any, *, after: float = 0.0, exposure: float | None = None, **options: Any
    ) -> pa.Table:
        """Each row's chance of the upper choice, mean times and log-likelihood, by this fit.

        Parameters
        ----------
        data
            A path or a table, with the model's covariates.
        after
            Predict for those who have not acted after this many seconds.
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
        self, data: Any = None, *, rows: int | None = None, seed: int | None = None, **options: Any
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

    @takes(Question)
    def counterfactual(self, data: Any = None, **options: Any) -> Counterfactual:
        """What other exposures would do to the users in `data` (docs/counterfactuals.md).

        Parameters
        ----------
        data
            A path or a table, with the model's covariates if it has any.
        **options

        Examples
        --------
        >>> len(fit.counterfactual(data, exposure=[0, 5, 30]).rows)
        3
        """
        from .counterfactual import counterfactual

        return counterfactual(data, self, **options)

    @takes(PlanOptions)
    def plan(self, data: Any = None, **options: Any) -> Plan:
        """The experiment that would test this fit's projection (docs/experiments.md).

        Parameters
        ----------
        data
            A path or a table, with the model's covariates if it has any.
        **options

        Examples
        --------
        >>> fit.plan(data, exposure=[0, 30], lift=0.2).arms
        [0.0, 30.0]
        """
        from .plan import plan

        return plan(data, self, **options)

    @takes(Question)
    def policy(self, data: Any = None, **options: Any) -> Policy:
        """A length for each user, and a short rule (docs/experiments.md).

        Parameters
        ----------
        data
            A path or a table, with the model's covariates if it has any.
        **options

        Examples
        --------
        >>> fit.policy(data, exposure=[0, 30]).converged
        True
        """
        from .policy import policy

        return policy(data, self, **options)

    @takes(HoldOut)
    def evaluate(self, data: Any = None, **options: Any) -> Evaluation:
        """Held-out log-loss and calibration, beside a logit's and trees' (docs/report.md).

        Parameters
        ----------
        data
            A path or a table, with choices and times.
        **options

        Examples
        --------
        >>> [row["after"] for row in fit.evaluate(data, after=[0, 3]).rows]
        [0.0, 3.0]
        """
        from .evaluate import evaluate

        return evaluate(data, self, **options)

    @takes(Question)
    def report(self, data: Any = None, out: PathLike | None = None, **options: Any) -> Report:
        """One self-contained HTML page on this fit (docs/report.md).

        Parameters
        ----------
        data
            A path or a table, with choices and times.
        out
            Where to write the page, if anywhere.
        **options

        Examples
        --------
        >>> fit.report(data, exposure=[0, 30]).converged
        True
        """
        from .report import report

        return report(data, self, out, **options)

    @takes(Question)
    def plots(self, data: Any = None, **options: Any) -> dict[str, Figure]:
        """The report's figures, by name.

        Parameters
        ----------
        data
            A path or a table, with choices and times.
        **options

        Examples
        --------
        >>> fit.plots(data, exposure=[0, 30])["times"].savefig("times.png")
        """
        return self.report(data, **options).plots()


def load(path: PathLike) -> Fit:
    """Open a saved fit, of this version or an earlier one. No code in the file is run.

    Parameters
    ----------
    path
        A file written by `Fit.save`, or by the command `fit --out`.

    Examples
    --------
    >>> fit.save("fit.json")
    >>> ddm.load("fit.json").llf == fit.llf
    True
    """
    fit = Fit(read_fit(path))
    _ = fit.specified  # A damaged file is refused now, and not at its first use.
    return fit
