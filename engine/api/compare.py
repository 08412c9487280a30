"""`compare`: fits side by side, each tested against the nearest earlier one that allows it."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.fit_file import Estimate, FitRecord
from ...data_schema.io.output import Record, json_number
from ...data_schema.names import distinct, shown
from ...data_schema.spec.parameters import PARAMETERS
from ..estimation import across_groups
from ..estimation.hypotheses import ChiSquareTest
from ..numerics.arithmetic import arithmetic
from ..reporting.formatting import describe, number
from ..reporting.provenance import provenance
from ..reporting.tables import Exhibit, Table
from .group_fits import GroupFits
from .inputs import fits_in, load
from .results import Fit

_RECORDED = ("converged", "n", "log_likelihood", "estimates", "contaminants", "adequacy")
_TIE = 1e-3
"""Where criteria differ by less than this, no fit is the best."""
Fitted = Fit | GroupFits
FitLike = Fitted | str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Comparison(Exhibit):
    """Fits side by side. docs/report.md describes its formats.

    Examples
    --------
    >>> comparison = ddm.compare({"alike": ddm.fit(data, "two-stage"), "covariates": fit})
    >>> comparison.tests["covariates"]["null"]
    'mu1 ~ 1'
    """

    fits: dict[str, Fitted]

    @cached_property
    def tests(self) -> dict[str, Record]:
        """For each fit but the first: its likelihood-ratio test, or why it has none."""
        names = list(self.fits)
        return {name: self._test(name, names[:j]) for j, name in enumerate(names) if j}

    def _test(self, name: str, earlier: list[str]) -> Record:
        reasons = []
        for other in reversed(earlier):
            try:
                test = _lr_test(self.fits[name], self.fits[other])
                return {"against": other, **test._asdict(), "null": test.null}
            except ModelError as error:
                reasons.append(str(error))
        return {"against": earlier[-1], "reason": reasons[0]}

    @cached_property
    def notes(self) -> list[str]:
        fits = self.fits.values()
        notes = [f"{name} against {x['against']}: {_basis(x)}" for name, x in self.tests.items()]
        bases = {(_digest(f), f.model.step, f.model.recording) for f in fits}
        if len(bases) > 1:
            text = "The fits differ in their rows or clock"
            notes.append(f"{text}, so their log-likelihoods, AIC and BIC cannot all be compared.")
        if any(isinstance(fit, GroupFits) for fit in fits):
            notes.append("Of groups, an estimate is their mean, and the other figures are sums.")
        sources = (note for fit in fits for note in provenance(fits_in(fit)[0], False))
        return [*notes, *dict.fromkeys(sources)]

    def _wins(self, criterion: str) -> list[str]:
        """Where all are fits of the same groups: in how many each has the lowest value."""
        fits = list(self.fits.values())
        if len(fits) < 2 or not all(_same_groups(fit, fits[0]) and fit.aic for fit in fits):
            return []
        values = np.array([[getattr(x, criterion) for x in fits_in(fit)] for fit in fits])
        best = values < values.min(0) + _TIE
        return list(map(str, best[:, best.sum(0) == 1].sum(1)))

    def _estimates(self, exact: bool) -> list[list[str]]:
        """A parameter without covariates is not its intercept, which is on the link's scale."""
        records = list(map(_estimates_of, self.fits.values()))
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
            "groups": [str(len(f.fits)) if isinstance(f, GroupFits) else "" for f in fits],
            "contaminants added": [_tally(f, lambda x: x.contaminants.added) for f in fits],
            "adequacy": [_tally(fit, lambda x: [x.adequacy.verdict]) for fit in fits],
            "rows": [f"{fit.nobs:.0f}" for fit in fits],
            "parameters": [str(fit.rank) for fit in fits],
            "log-likelihood": [_figure(fit.llf, 2, exact) for fit in fits],
            "AIC": [_figure(fit.aic, 2, exact) for fit in fits],
            "BIC": [_figure(fit.bic, 2, exact) for fit in fits],
            "groups best by AIC": self._wins("aic"),
            "groups best by BIC": self._wins("bic"),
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


def _same_groups(first: Fitted, second: Fitted) -> bool:
    grouped = isinstance(first, GroupFits) and isinstance(second, GroupFits)
    digests = [[each.record.data_digest for each in fits_in(fit)] for fit in (first, second)]
    return grouped and digests[0] == digests[1]


def _digest(fit: Fitted) -> int:
    """That of all rows is the sum of the groups' own."""
    return sum(int(each.record.data_digest, 16) for each in fits_in(fit)) % 2**64


def _lr_test(first: Fitted, second: Fitted) -> ChiSquareTest:
    """Groups are independent, so their statistics and degrees of freedom add up."""
    if isinstance(first, Fit) and isinstance(second, Fit):
        return first.lr_test(second)
    if not _same_groups(first, second):
        raise ModelError("There is no likelihood-ratio test: the fits are not of the same groups.")
    tests = [a.lr_test(b) for a, b in zip(fits_in(first), fits_in(second), strict=True)]
    statistic, df = sum(test.statistic for test in tests), sum(test.df for test in tests)
    return ChiSquareTest.of(statistic, df, f"{tests[0].null} in every group")


def _estimates_of(fit: Fitted) -> dict[str, Estimate]:
    """Of groups: the mean of each term of their common model, over the fits that converged."""
    if isinstance(fit, Fit):
        return fit.record.estimates
    values = defaultdict(list)
    for each in filter(lambda each: each.converged, fits_in(fit)):
        for term, estimate in each.record.estimates.items():
            if term.partition(".")[0] in fit.model.free:
                values[term].append(estimate.value)
    with arithmetic():
        means = {term: across_groups.mean(own, alpha=0.05) for term, own in values.items()}
    return {term: Estimate(x.estimate, json_number(x.se)) for term, x in means.items()}


def _tally(fit: Fitted, words: Callable[[FitRecord], list[str]]) -> str:
    counts = Counter(word for each in fits_in(fit) for word in words(each.record))
    return ", ".join(x if isinstance(fit, Fit) else f"{n} {x}" for x, n in counts.items())


def _figures(fit: Fitted) -> Record:
    criteria = {"parameters": fit.rank, "aic": fit.aic, "bic": fit.bic}
    if isinstance(fit, Fit):
        saved = {key: x for key, x in fit.record.to_dict().items() if key in _RECORDED}
    else:
        saved = {"converged": fit.converged, "n": fit.nobs, "log_likelihood": fit.llf}
        saved |= {"groups": len(fit.fits), "estimates": msgspec.to_builtins(_estimates_of(fit))}
    return {"model": describe(fit.model)} | saved | criteria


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
        Fits, the fits of groups, or their files, in a list or in a dict by name.

    Examples
    --------
    >>> print(ddm.compare([fit, fit]).render("markdown").splitlines()[0])
    |  | fit 1 | fit 2 |
    """
    if isinstance(fits, str) or not isinstance(fits, Sequence | Mapping) or not fits:
        raise ModelError("compare takes a list of fits, or a dict of them by name.")
    given = list(fits.values() if isinstance(fits, Mapping) else fits)
    for each in given:
        if not isinstance(each, Fitted | str | os.PathLike):
            raise ModelError(f"compare takes fits or their files, not {shown(each)}.")
    if isinstance(fits, Mapping):
        names = list(map(str, fits))
    else:
        names = [
            f"fit {j}" if isinstance(x, Fitted) else Path(x).stem for j, x in enumerate(given, 1)
        ]
    opened = (x if isinstance(x, Fitted) else load(x) for x in given)
    return Comparison(dict(zip(distinct(names), opened, strict=True)))
