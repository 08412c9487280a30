"""A fit, and all that follows from it.

The functions behind its methods take a `Fit`, so they are imported only when they are called.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...data_schema.io.output import PathLike, check_output, json_text, write_text
from ..advertising.plan import PlanOptions
from ..advertising.question import Question
from ..estimation.estimates import Estimates
from ..prediction.holdout import HoldOut
from ..reporting.fit_summary import estimates_table, fact_lines
from .signatures import takes
from .uses import Uses

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .counterfactual import Counterfactual
    from .evaluate import Evaluation
    from .plan import Plan
    from .policy import Policy
    from .report import Report


@dataclass(frozen=True, repr=False)
class Fit(Estimates, Uses):
    """Estimates, their covariance, and the model. `fit` and `load` make one, and it never changes.

    Examples
    --------
    >>> fit.converged, list(fit.params.index[:2])
    (True, ['mu1.Intercept', 'mu1.volume'])
    """

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return estimates_table(self).html(fact_lines(self))

    def summary(self, notation: str | None = None) -> str:
        """The text that the `fit` command prints.

        Parameters
        ----------
        notation
            "hddm" or "rtdists", for that tool's parameters in each condition.

        Examples
        --------
        >>> "v " in fit.summary("hddm")
        True
        """
        table = self.conditions(notation=notation).table() if notation else estimates_table(self)
        table = replace(table, notes=list(dict.fromkeys([*self.notes, *table.notes])))
        return "\n".join([*fact_lines(self), "", table.text()])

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
