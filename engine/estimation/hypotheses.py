"""Wald and likelihood-ratio tests."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...data_schema.checks import require_number
from ...data_schema.errors import ModelError
from ...data_schema.fit_file import FitRecord
from ...data_schema.formulas.formula import CONSTANT, INTERCEPT
from ...data_schema.names import suggestion
from ...data_schema.rows import EXPOSURE, Floats
from ...data_schema.spec.model import FIRST_STAGE
from ...data_schema.spec.other_names import pointer
from ...data_schema.spec.parameters import CONTAMINANTS, is_positive
from ..numerics.linalg import principal_axes
from .nesting import combination, is_nested

_SINGULAR = 1e-12
"""An eigenvalue of the estimates' correlations below this is zero."""
_SHORTFALL = 0.1
"""By rounding, and by a spread that has not quite reached zero, the larger of two nested models
can seem to fit worse by up to this much in twice the log-likelihood."""


class _Figures(NamedTuple):
    statistic: float
    df: int
    pvalue: float


class ChiSquareTest(_Figures):
    """The tuple (statistic, df, pvalue), with the hypothesis that was tested as `null`."""

    null: str = ""

    @classmethod
    def of(cls, statistic: float, df: int, null: str) -> Self:
        from scipy.special import chdtrc

        test = cls(float(statistic), df, float(chdtrc(df, statistic)))
        test.null = null
        return test

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, null={self.null!r})"


def rank(record: FitRecord) -> int:
    """The number of estimates, less the directions in which they are not identified."""
    if all(e.se is not None for e in record.estimates.values()):
        return len(record.estimates)
    covariance = np.array(record.covariance)
    return int((principal_axes(covariance)[0] > _SINGULAR).sum() + (np.diag(covariance) == 0).sum())


def _terms(name: str, record: FitRecord) -> list[str]:
    """The estimates that a name stands for: its own, or a parameter's but for the intercept."""
    if name in record.estimates:
        return [name]
    if name not in record.model.free:
        hint = pointer(name.partition(".")[0]) or suggestion(name, record.estimates, "estimates")
        raise ModelError(f"There is no estimate {name!r}. {hint}")
    return [f"{name}.{term}" for term in record.encoder.terms[name] if term != INTERCEPT]


def _restrictions(name: str, record: FitRecord) -> list[dict[str, float]]:
    """The linear restrictions that a name stands for: for a parameter, that it never varies.

    Without an intercept, the levels of a factor may make up a constant between them. They then
    have to be equal, and not zero.
    """
    terms, design = _terms(name, record), record.encoder.design
    if name in record.estimates or INTERCEPT in record.encoder.terms[name]:
        return [{term: 1.0} for term in terms]
    constant = combination([CONSTANT], design, name, design)
    shares = np.zeros(len(terms)) if constant is None else constant[:, 0].round(9)
    base = int(np.argmax(shares != 0))
    return [
        {term: 1.0} | ({terms[base]: -share / shares[base]} if share else {})
        for j, (term, share) in enumerate(zip(terms, shares, strict=True))
        if not (share and j == base)
    ]


def _equation(row: Floats, names: list[str], value: float) -> str:
    sums = (f"{row[j]:+g} {names[j]}" for j in np.argsort(row < 0, kind="stable") if row[j])
    text = " ".join(re.sub(r"^([+-])(1 )?", r"\1 ", each) for each in sums)
    return f"{text.removeprefix('+ ')} = {value + 0.0:g}"


def wald(
    record: FitRecord, null: str | Sequence[str] | Mapping[str, float], contrast: ArrayLike | None
) -> ChiSquareTest:
    if not isinstance(null, Mapping):
        null = dict.fromkeys([null] if isinstance(null, str) else null, 0.0)
    for name, value in null.items():
        require_number(f"The value of {name}", value, -math.inf)
        if contrast is None and value <= 0 and name in record.estimates and is_positive(name):
            raise ModelError(f"{name} is always positive. Give a value for it, or use lr_test.")
    if contrast is None:
        pairs = [(sums, x) for name, x in null.items() for sums in _restrictions(name, record)]
    else:
        pairs = [({term: 1.0}, x) for name, x in null.items() for term in _terms(name, record)]
    names = list(dict.fromkeys(name for sums, _ in pairs for name in sums))
    if unsure := [name for name in names if record.estimates[name].se is None]:
        raise ModelError(f"There is no test of {', '.join(unsure)}, which has no standard error.")
    mixing = np.eye(len(pairs)) if contrast is None else np.atleast_2d(np.asarray(contrast, float))
    if not (pairs and mixing.shape[1:] == (len(pairs),) and mixing.any()):
        raise ModelError("A Wald test needs estimates, and a column of its contrast for each.")
    matrix = mixing @ [[sums.get(name, 0.0) for name in names] for sums, _ in pairs]
    values = mixing @ [value for _, value in pairs]
    gap = matrix @ [record.estimates[name].value for name in names] - values
    at = [list(record.estimates).index(name) for name in names]
    sizes, axes = principal_axes(matrix @ np.array(record.covariance)[np.ix_(at, at)] @ matrix.T)
    kept = sizes > _SINGULAR
    stated = ", ".join(_equation(row, names, x) for row, x in zip(matrix, values, strict=True))
    statistic = ((gap @ axes[:, kept]) ** 2 / sizes[kept]).sum()
    return ChiSquareTest.of(statistic, int(kept.sum()), stated)


def _obstacle(small: FitRecord, large: FitRecord) -> str | None:
    """Why twice the gain in log-likelihood would not follow a chi-square law."""
    a, b = small.model, large.model
    if small.weighted or large.weighted:
        return "a fit has weights; use a Wald test"
    if a.cluster or b.cluster:
        return "a fit has clusters; use a Wald test"
    if a.step != b.step:
        return "the fits are on different clocks"
    if (small.data_digest, a.recording) != (large.data_digest, b.recording):
        return "the fits are of different rows"
    added = small.contaminants.added + large.contaminants.added
    if lacking := [name for name in added if not (name in a.free and name in b.free)]:
        return (
            f"{lacking[0]} was added to only one of the fits; "
            f'give both models {lacking[0]} = "~ 1", or contaminants = "none"'
        )
    if not (small.converged and large.converged):
        return "a fit did not converge"
    if {small.method, large.method} != {"exact"}:
        return "a fit is not by the exact method"
    if rank(small) == rank(large) or not is_nested(small.encoder, large.encoder):
        return "neither model is nested in the other, term by term"
    if 2 * (small.log_likelihood - large.log_likelihood) > _SHORTFALL:
        return (
            "the larger model fits worse, so it is at a local optimum or its covariates differ; "
            "give it the smaller one's estimates as initial values"
        )
    return None


def likelihood_ratio(first: FitRecord, second: FitRecord) -> ChiSquareTest:
    small, large = sorted((first, second), key=rank)
    if reason := _obstacle(small, large):
        raise ModelError(f"There is no likelihood-ratio test: {reason}.")
    a, b = ({**x.model.parameters, EXPOSURE: x.model.exposure} for x in (small, large))
    moot = [] if small.model.two_stage else list(FIRST_STAGE)
    moot += [x for share, *shapes in CONTAMINANTS if not small.model.uses(share) for x in shapes]
    differing = [name for name in a if a[name] != b[name] and name not in moot]
    null = ", ".join(f"{k} {a[k]}" if k in small.model.free else f"{k} = {a[k]}" for k in differing)
    statistic = max(2 * (large.log_likelihood - small.log_likelihood), 0.0)
    return ChiSquareTest.of(statistic, rank(large) - rank(small), null)
