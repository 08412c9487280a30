"""Where each parameter's coefficients sit in the vector of estimates, and what they imply."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np

from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import PARAMETERS
from ...kernels.process import Clock
from ..numerics.autodiff import Dual, Floats
from ..observation.nondecision import ONSET
from .parameters import INVERSE_LINK, LINK, Users

INTERCEPT = "Intercept"


class Covariates(Protocol):
    @property
    def design(self) -> dict[str, Floats]: ...
    @property
    def exposure(self) -> Floats | None: ...


@dataclass(frozen=True)
class Observation:
    """How a row is seen: on which clock, and up to when."""

    clock: Clock
    window: float | None
    deadline: float | None
    span: float | None
    """Lapses are uniform up to this time."""
    onset: float
    """Seconds over which the end of a non-decision time is rounded off; see `delay.soften`."""

    @classmethod
    def of(cls, model: Model, latest: float | None) -> Observation:
        clock = Clock(model.step or 0.0, model.bound_shape == "hyperbolic")
        sharp = model.two_stage and model.uses("ndt") and not model.step
        return cls(clock, model.window, model.deadline, model.limit or latest, ONSET * sharp)

    @property
    def limit(self) -> float | None:
        return self.window or self.deadline


@dataclass(frozen=True)
class Layout:
    model: Model
    terms: dict[str, list[str]]

    @cached_property
    def slices(self) -> dict[str, slice]:
        sizes = [len(self.terms[name]) for name in self.model.free]
        ends = zip(self.model.free, sizes, accumulate(sizes), strict=True)
        return {name: slice(end - size, end) for name, size, end in ends}

    @cached_property
    def owners(self) -> list[str]:
        """The parameter of each coefficient."""
        return [name for name in self.slices for _ in self.terms[name]]

    @cached_property
    def names(self) -> list[str]:
        return [
            name if self.is_bare(name) else f"{name}.{term}"
            for name in self.slices
            for term in self.terms[name]
        ]

    @cached_property
    def curved(self) -> np.ndarray:
        """Which coefficients are on a link other than the identity."""
        return np.array([PARAMETERS[name].link != "identity" for name in self.owners], bool)

    @cached_property
    def _fixed(self) -> dict[str, Floats]:
        """Coefficients that are given, on the links' scales."""
        with np.errstate(divide="ignore"):
            return {
                name: np.array(
                    [*value.values()]
                    if isinstance(value, dict)
                    else [LINK[PARAMETERS[name].link](value)],
                    float,
                )
                for name, value in self.model.parameters.items()
                if not isinstance(value, str)
            }

    def is_bare(self, name: str) -> bool:
        return self.terms[name] == [INTERCEPT]

    def users(self, rows: Covariates, n: int, beta: Floats, slopes: bool = False) -> Users:
        """The n users with these covariates, given coefficients on the links' scales."""
        coefficients = self._fixed | {name: beta[at] for name, at in self.slices.items()}
        predictors = {
            name: values @ rows.design[name] if name in rows.design else values
            for name, values in coefficients.items()
        }
        exposure = np.array([self.model.exposure]) if rows.exposure is None else rows.exposure
        return Users(predictors | {"exposure": exposure}, n, tuple(self.slices) if slopes else ())

    def gradient(self, rows: Covariates, slopes: dict[str, Floats]) -> Floats:
        """Sum over users of derivatives by the predictors, as derivatives by the coefficients."""
        out = np.zeros(len(self.owners))
        for name, slope in slopes.items():
            out[self.slices[name]] = (
                rows.design[name] @ slope if name in rows.design else slope.sum()
            )
        return out

    def reported(self, beta: Floats) -> tuple[Floats, Floats]:
        """Estimates as they are shown, and each one's derivative by its coefficient."""
        values, slopes = beta.copy(), np.ones(len(beta))
        for name, at in self.slices.items():
            if self.is_bare(name):
                own = INVERSE_LINK[PARAMETERS[name].link](Dual(beta[at], {name: 1.0}))
                values[at], slopes[at] = own.value, own.slopes[name]
        return values, slopes

    def linked(self, values: Floats) -> Floats:
        """The inverse of `reported`."""
        beta = values.copy()
        for name, at in self.slices.items():
            if self.is_bare(name) and PARAMETERS[name].link != "identity":
                with np.errstate(divide="ignore"):
                    beta[at] = np.clip(LINK[PARAMETERS[name].link](values[at]), -700, 700)
        return beta
