"""Wald and likelihood-ratio tests."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.fit_file import FitRecord
from ...data_schema.names import suggestion
from .optimize import principal_axes


class ChiSquareTest(NamedTuple):
    statistic: float
    df: int
    pvalue: float


def _test(statistic: float, df: int) -> ChiSquareTest:
    from scipy.special import chdtrc

    return ChiSquareTest(float(statistic), df, float(chdtrc(df, max(statistic, 0.0))))


def rank(record: FitRecord) -> int:
    """The number of estimates, less the directions in which they are not identified."""
    if all(e.se is not None for e in record.estimates.values()):
        return len(record.estimates)
    covariance = np.array(record.covariance)
    return int((principal_axes(covariance)[0] > 1e-13).sum() + (np.diag(covariance) == 0).sum())


def _expand(name: str, names: list[str]) -> list[str]:
    terms = [n for n in names if n.startswith(f"{name}.") and n != f"{name}.Intercept"]
    if name not in names and not terms:
        raise ModelError(f"There is no estimate {name!r}. {suggestion(name, names, 'estimates')}")
    return terms or [name]


def wald(
    record: FitRecord, null: str | Sequence[str] | Mapping[str, float], contrast: Any
) -> ChiSquareTest:
    names = list(record.estimates)
    given = (
        null
        if isinstance(null, Mapping)
        else dict.fromkeys([null] if isinstance(null, str) else null, 0.0)
    )
    values = {term: value for name, value in given.items() for term in _expand(name, names)}
    if unsure := [name for name in values if record.estimates[name].se is None]:
        raise ModelError(f"There is no test of {', '.join(unsure)}, which has no standard error.")
    at = [names.index(name) for name in values]
    matrix = np.eye(len(at)) if contrast is None else np.atleast_2d(np.asarray(contrast, float))
    if not at or matrix.shape[1:] != (len(at),):
        raise ModelError("A Wald test needs estimates, and a column of its contrast for each.")
    gap = matrix @ [record.estimates[name].value - value for name, value in values.items()]
    sizes, axes = principal_axes(matrix @ np.array(record.covariance)[np.ix_(at, at)] @ matrix.T)
    kept = sizes > 1e-12
    return _test(((gap @ axes[:, kept]) ** 2 / sizes[kept]).sum(), int(kept.sum()))


def _nested(small: FitRecord, large: FitRecord) -> bool:
    """Whether the small model is the large one with coefficients fixed, as far as names show."""
    a, b = small.encoder.model, large.encoder.model
    if a.exposure not in (0, b.exposure) or (a.uses("collapse") and a.bound_shape != b.bound_shape):
        return False
    for name, given in a.parameters.items():
        if name in b.free:
            terms = small.encoder.terms.get(name, ["Intercept"] * (given != 0))
            wider = large.encoder.terms[name]
            # Dummies for every level of a factor hold an intercept between them.
            implied = (
                {"Intercept"} if any("[" in term and "[T." not in term for term in wider) else set()
            )
            if not set(terms) <= set(wider) | implied:
                return False
        elif given != b.parameters[name]:
            return False
    return True


def likelihood_ratio(first: FitRecord, second: FitRecord) -> ChiSquareTest:
    small, large = sorted((first, second), key=rank)
    a, b = small.encoder.model, large.encoder.model
    reasons = {
        "a fit has weights; use a Wald test": small.weighted or large.weighted,
        "a fit has clusters; use a Wald test": bool(a.cluster or b.cluster),
        "the fits are on different clocks": a.step != b.step,
        "the fits are of different rows": (small.data_digest, a.window, a.deadline)
        != (large.data_digest, b.window, b.deadline),
        "a fit did not converge": not (small.converged and large.converged),
        "a fit is not by the exact method": {small.method, large.method} != {"exact"},
        "neither model is nested in the other": rank(small) == rank(large)
        or not _nested(small, large),
    }
    for reason, holds in reasons.items():
        if holds:
            raise ModelError(f"There is no likelihood-ratio test: {reason}.")
    return _test(2 * (large.log_likelihood - small.log_likelihood), rank(large) - rank(small))
