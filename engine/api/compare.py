"""`compare`: fits side by side, each tested against the nearest earlier one that allows it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...data_schema.errors import ModelError
from ...data_schema.io.output import Record
from ...data_schema.names import distinct, shown
from ...data_schema.spec.parameters import PARAMETERS
from ..reporting.formatting import describe, number
from ..reporting.provenance import provenance
from ..reporting.tables import Exhibit, Table
from .results import Fit, load

_RECORDED = ("converged", "n", "log_likelihood", "estimates", "contaminants", "adequacy")
FitLike = Fit | str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Comparison(Exhibit):
    """Fits side by side. docs/report.md describes its formats.

    Examples
    --------
    >>> comparison = ddm.compare({"alike": ddm.fit(data, "two-stage"), "covariates": fit})
    >>> comparison.tests["covariates"]["null"]
    'mu1 ~ 1'
    """

    fits: dict[str, Fit]

    @cached_property
    def tests(self) -> dict[str, Record]:
        """For each fit but the first: its likelihood-ratio test, or why it has none."""
        names = list(self.fits)
        return {name: self._test(name, names[:j]) for j, name in enumerate(names) if j}

    def _test(self, name: str, earlier: list[str]) -> Record:
        reasons = []
        for other in reversed(earlier):
            try:
                test = self.fits[name].lr_test(self.fits[other])
                return {"against": other, **test._asdict(), "null": test.null}
            except ModelError as error:
                reasons.append(str(error))
        return {"against": earlier[-1], "reason": reasons[0]}

    @cached_property
    def notes(self) -> list[str]:
        fits = self.fits.values()
        notes = [f"{name} against {x['against']}: {_basis(x)}" for name, x in self.tests.items()]
        bases = {(f.record.data_digest, f.model.step, f.model.recording) for f in fits}
        if len(bases) > 1:
            text = "The fits differ in their rows or clock"
            notes.append(f"{text}, so their log-likelihoods, AIC and BIC cannot all be compared.")
        return [*notes, *dict.fromkeys(note for fit in fits for note in provenance(fit, False))]

    def _estimates(self, exact: bool) -> list[list[str]]:
        """A parameter without covariates is not its intercept, which is on the link's scale."""
        records = [fit.record.estimates for fit in self.fits.values()]
        terms = dict.fromkeys(term for estimates in records for term in estimates)
        order = list(PARAMETERS)
        rows = []
        for term in sorted(terms, key=lambda term: order.index(term.partition(".")[0])):
            values, errors = [term], [f"{term} (std. err.)" if exact else ""]
            for estimate in (estimates.get(term) for estimates in records):
                values.append(_figure(estimate.value if estimate else None, 4, exact))
                error = _figure(estimate.se if estimate else None, 4, exact)
                errors.append(error if exact or not estimate else f"({error or 'none'})")
            rows += [values, errors]
        return rows

    def table(self, exact: bool = False) -> Table:
        fits = list(self.fits.values())
        tests = [self.tests.get(name, {}) for name in self.fits]
        tests = [{} if "reason" in test else test for test in tests]
        below: dict[str, list[str]] = {
            "stages": ["two" if fit.model.two_stage else "one" for fit in fits],
            "clock": [f"{f.model.step:g} s" if f.model.step else "continuous" for f in fits],
            "converged": ["yes" if fit.converged else "NO" for fit in fits],
            "contaminants added": [", ".join(f.record.contaminants.added) for f in fits],
            "adequacy": [fit.record.adequacy.verdict for fit in fits],
            "rows": [f"{fit.nobs:.0f}" for fit in fits],
            "parameters": [str(fit.rank) for fit in fits],
            "log-likelihood": [_figure(fit.llf, 2, exact) for fit in fits],
            "AIC": [_figure(fit.aic, 2, exact) for fit in fits],
            "BIC": [_figure(fit.bic, 2, exact) for fit in fits],
            "LR test against": [test.get("against", "") for test in tests],
            "LR statistic": [_figure(test.get("statistic"), 2, exact) for test in tests],
            "LR df": [str(test.get("df", "")) for test in tests],
            "LR p-value": [_figure(test.get("pvalue"), 4, exact) for test in tests],
        }
        rows = [[name, *cells] for name, cells in below.items() if any(cells)]
        return Table(["", *self.fits], [*self._estimates(exact), *rows], notes=self.notes)

    def to_dict(self) -> Record:
        fits = {name: _figures(fit) for name, fit in self.fits.items()}
        return {"fits": fits, "tests": self.tests, "notes": self.notes}


def _figures(fit: Fit) -> Record:
    saved, criteria = fit.record.to_dict(), {"parameters": fit.rank, "aic": fit.aic, "bic": fit.bic}
    return {"model": describe(fit.model)} | {key: saved[key] for key in _RECORDED} | criteria


def _basis(test: Record) -> str:
    return test.get("reason") or f"The null hypothesis is {test['null']}."


def _figure(x: float | None, decimals: int, exact: bool) -> str:
    if x is None:
        return ""
    return repr(float(x)) if exact else f"{x:.{decimals}f}" if abs(x) >= 1 else number(x, decimals)


def compare(fits: Sequence[FitLike] | Mapping[str, FitLike]) -> Comparison:
    """Set fits side by side, with a likelihood-ratio test where one is nested in another.

    Parameters
    ----------
    fits
        Fits or their files, in a list or in a dict by name.

    Examples
    --------
    >>> print(ddm.compare([fit, fit]).render("markdown").splitlines()[0])
    |  | fit 1 | fit 2 |
    """
    if isinstance(fits, str) or not isinstance(fits, Sequence | Mapping) or not fits:
        raise ModelError("compare takes a list of fits, or a dict of them by name.")
    given = list(fits.values() if isinstance(fits, Mapping) else fits)
    for each in given:
        if not isinstance(each, Fit | str | os.PathLike):
            raise ModelError(f"compare takes fits or their files, not {shown(each)}.")
    if isinstance(fits, Mapping):
        names = list(map(str, fits))
    else:
        names = [f"fit {j}" if isinstance(x, Fit) else Path(x).stem for j, x in enumerate(given, 1)]
    opened = (x if isinstance(x, Fit) else load(x) for x in given)
    return Comparison(dict(zip(distinct(names), opened, strict=True)))
