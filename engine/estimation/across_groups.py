"""Means and differences across fits of separate groups, by t tests on their estimates."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Inference(NamedTuple):
    estimate: float
    se: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    n: int | None = None
    """How many groups it rests on."""


def _by_t(estimate: Any, variance: Any, df: float, n: int, alpha: float) -> Inference:
    from scipy.special import stdtr, stdtrit

    se = np.sqrt(variance)
    reach, p = -stdtrit(df, alpha / 2) * se, 2 * stdtr(df, -abs(estimate) / se)
    return Inference(float(estimate), se, estimate - reach, estimate + reach, p, n)


def _variance_of_mean(values: list[float]) -> float:
    return np.var(values, ddof=1) / len(values) if len(values) > 1 else np.float64("nan")


def mean(values: list[float], alpha: float) -> Inference:
    return _by_t(np.mean(values), _variance_of_mean(values), len(values) - 1, len(values), alpha)


def difference(these: Mapping[Any, float], those: Mapping[Any, float], alpha: float) -> Inference:
    """Paired among the groups that have both values. If none has, by Welch's test."""
    if both := [key for key in these if key in those]:
        return mean([these[key] - those[key] for key in both], alpha)
    sides = [list(these.values()), list(those.values())]
    variances, sizes = (
        np.array(list(map(_variance_of_mean, sides))),
        np.array(list(map(len, sides))),
    )
    df = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return _by_t(
        np.mean(sides[0]) - np.mean(sides[1]), variances.sum(), df, int(sizes.sum()), alpha
    )
