"""Confidence intervals by the delta method, for figures that carry slopes by the coefficients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model
from ..estimation.estimates import Estimates, critical_value
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual

Scale = Literal["identity", "log", "logit"]
NOISE = "noise"
"""A slope whose name starts so is by a standard normal error, independent of all others."""
_NEGLIGIBLE = 0.01
"""An estimate that has no standard error may move a figure by this share of that figure's."""


@dataclass(frozen=True)
class Uncertainty:
    names: list[str]
    """Of the coefficients. Empty where there are no intervals."""
    covariance: Floats
    doubt: Floats
    """How far each estimate without a standard error might move. Zero for the others."""
    reach: float
    notes: list[str]

    @classmethod
    def of(cls, model: Model | Estimates, alpha: float) -> "Uncertainty":
        reach, none = critical_value(alpha), np.zeros(0)
        if not isinstance(model, Estimates):
            note = "The model's values are given, not estimated, so its figures have no intervals."
            return cls([], none, none, reach, [note])
        estimates, covariance = model.record.estimates, model.specified.covariance
        assert covariance is not None, "Nothing is projected from a fit that did not converge."
        unsure = {name: estimate.se is None for name, estimate in estimates.items()}
        doubt = np.array([*unsure.values()]) * np.maximum(abs(model.specified.beta), 1)
        named = ", ".join(name for name in unsure if unsure[name])
        note = f"There is no standard error for {named}, so what depends on it has no interval."
        return cls(list(estimates), covariance, doubt, reach, [note] if named else [])

    def error(self, x: Dual) -> Floats:
        """The standard error, or NaN where there is none."""
        if not self.names:
            return np.full(np.shape(x.value), np.nan)
        slopes = np.moveaxis(ad.channels(x, self.names)[1:], 0, -1)
        variance = np.maximum((slopes @ self.covariance * slopes).sum(-1), 0)
        doubtful = abs(slopes) @ self.doubt > _NEGLIGIBLE * np.sqrt(variance)
        noise = sum(slope**2 for name, slope in x.slopes.items() if name.startswith(NOISE))
        return np.where(doubtful, np.nan, np.sqrt(variance + noise))

    def interval(self, x: Dual, scale: Scale = "identity") -> tuple[Floats, Floats]:
        """Symmetric on the given scale, so that a rate or a time stays within its range."""
        value, reach = x.value, self.reach * self.error(x)
        if scale == "identity":
            return value - reach, value + reach
        if scale == "log":
            return value * np.exp(-reach / value), value * np.exp(reach / value)
        odds = np.exp(reach / (value * (1 - value)))
        return value / (value + (1 - value) * odds), value / (value + (1 - value) / odds)
