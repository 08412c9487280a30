"""From coefficients to each parameter's predictor, and from derivatives by those back again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np

from ...data_schema.formulas.formula import INTERCEPT, offset_of
from ...data_schema.rows import EXPOSURE, Covariates, Floats, Ints, Mask
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import PARAMETERS
from ..numerics.arithmetic import InfeasibleError
from ..numerics.arrays import every_nth
from ..numerics.autodiff import Dual
from .parameters import INVERSE_LINK, LINK, MAX_EXPONENT, ParameterValues

Slopes = Mapping[str, Floats]
"""Derivatives by each free parameter's predictor."""
_SCALING_PATTERNS = 16_384
"""Enough for a mean and a spread that only have to be roughly right."""


class Predictor(Protocol):
    """What a likelihood needs of the map from coefficients to parameters."""

    @property
    def has_link(self) -> Mask:
        """Which coefficients pass through a link other than the identity."""

    def values(self, design: Covariates, beta: Floats, slopes: bool = False) -> ParameterValues:
        """The parameters of each pattern. With `slopes`, results will carry derivatives."""

    def stretches(self, values: ParameterValues) -> Slopes:
        """For each parameter whose link is not the usual one: how fast its usual predictor, which
        the values hold, moves with its linear one. Slopes must be multiplied by these first."""

    def gradient(self, design: Covariates, slopes: Slopes) -> Floats:
        """The sum of the patterns' slopes, as derivatives by the coefficients."""

    def scores(self, design: Covariates, patterns: Ints | slice, slopes: Slopes) -> Floats:
        """The same for each of some rows, given their patterns: (coefficients, rows)."""

    def hessian(self, design: Covariates, second: Iterable[tuple[str, Slopes]]) -> Floats:
        """The Hessian by the coefficients, from the patterns' second derivatives by predictors."""


def by_linear(slopes: Slopes, stretches: Slopes, patterns: Ints | slice | None = None) -> Slopes:
    """Slopes by the linear predictors, for all patterns or for rows that have these."""
    own = {k: x if len(x) == 1 or patterns is None else x[patterns] for k, x in stretches.items()}
    return {name: x * own[name] if name in own else x for name, x in slopes.items()}


@dataclass(frozen=True)
class LinearPredictor:
    """Each parameter's predictor is its design matrix times a slice of the coefficients."""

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
        pairs = ((name, term) for name in self.slices for term in self.terms[name])
        return [name if self.intercept_only(name) else f"{name}.{term}" for name, term in pairs]

    @cached_property
    def has_link(self) -> Mask:
        return np.array([self.model.link(name) != "identity" for name in self.owners], bool)

    @cached_property
    def _relinked(self) -> list[str]:
        """The parameters that have the identity in place of their usual link."""
        links = self.model.links
        return [k for k in links if links[k] != PARAMETERS[k].link and self.model.uses(k)]

    @cached_property
    def fixed(self) -> dict[str, Floats]:
        """Coefficients that are given, on the links' scales. A column of exposures has a 1."""
        model, fixed = self.model, {}
        for name, given in model.parameters.items():
            if isinstance(given, dict):
                fixed[name] = np.array([*given.values()])
            elif isinstance(given, float) and given:
                fixed[name] = np.array([LINK[model.link(name)](given)])
        if model.two_stage:
            fixed[EXPOSURE] = np.array([1.0 if isinstance(model.exposure, str) else model.exposure])
        return fixed

    def intercept_only(self, name: str) -> bool:
        return self.terms[name] == [INTERCEPT] and offset_of(name) not in self.terms

    def values(self, design: Covariates, beta: Floats, slopes: bool = False) -> ParameterValues:
        coefficients = self.fixed | {name: beta[at] for name, at in self.slices.items()}
        free = tuple(self.slices) if slopes else ()
        return ParameterValues(self._predictors(design, coefficients), design.n, free)

    def given(self, design: Covariates) -> ParameterValues:
        """The values of the parameters that are not estimated."""
        return ParameterValues(self._predictors(design, self.fixed), design.n)

    def _predictors(self, design: Covariates, coefficients: dict[str, Floats]) -> dict[str, Floats]:
        """On the usual links' scales."""
        predictors = {}
        for name, b in coefficients.items():
            x = b @ design[name] if name in design else b
            if offset_of(name) in design:
                x = x + design[offset_of(name)].sum(0)
            if (
                name in self._relinked
                and not np.isfinite(x := LINK[PARAMETERS[name].link](x)).all()
            ):
                raise InfeasibleError(f"its identity link takes {name} out of range in some rows")
            predictors[name] = x
        return predictors

    def stretches(self, values: ParameterValues) -> Slopes:
        free = [name for name in self._relinked if name in values.free]
        return {name: 1 / values.natural(name).slopes[name] for name in free}

    def gradient(self, design: Covariates, slopes: Slopes) -> Floats:
        out = np.zeros(len(self.owners))
        for name, slope in slopes.items():
            out[self.slices[name]] = design[name] @ slope if name in design else slope.sum()
        return out

    def scores(self, design: Covariates, patterns: Ints | slice, slopes: Slopes) -> Floats:
        out = np.zeros((len(self.owners), max(map(len, slopes.values()), default=1)))
        for name, slope in slopes.items():
            x = design[name][:, patterns] if name in design else 1.0
            np.multiply(x, slope, out=out[self.slices[name]])
        return out

    def hessian(self, design: Covariates, second: Iterable[tuple[str, Slopes]]) -> Floats:
        """X' W X is all of it, since a linear predictor has no curvature of its own."""
        out, ones = np.zeros((len(self.owners),) * 2), np.ones((1, design.n))
        for name, slopes in second:
            for other, weights in slopes.items():
                a, b = sorted((name, other), key=lambda each: len(self.terms[each]))
                product = (design.get(a, ones) * weights) @ design.get(b, ones).T
                out[self.slices[a], self.slices[b]] += product
        return (out + out.T) / 2

    def reported(self, beta: Floats) -> tuple[Floats, Floats]:
        """Estimates as they are shown, and each one's derivative by its coefficient.

        A parameter without covariates is shown on its own scale.
        """
        values, slopes = beta.copy(), np.ones(len(beta))
        for name, at in self.slices.items():
            if self.intercept_only(name):
                own = INVERSE_LINK[self.model.link(name)](Dual(beta[at], {name: 1.0}))
                values[at], slopes[at] = own.value, own.slopes[name]
        return values, slopes

    def linked(self, values: Floats) -> Floats:
        """The inverse of `reported`."""
        beta = values.copy()
        for name, at in self.slices.items():
            if self.intercept_only(name) and (link := self.model.link(name)) != "identity":
                with np.errstate(divide="ignore"):
                    beta[at] = np.clip(LINK[link](values[at]), -MAX_EXPONENT, MAX_EXPONENT)
        return beta


@dataclass(frozen=True)
class Scaling:
    """Centres and scales the estimated parameters' covariates, so that units do not matter.

    `theta` stands for the coefficients of the scaled covariates, and `beta` for those as given.
    """

    predictor: LinearPredictor
    centres: dict[str, Floats]
    scales: dict[str, Floats]

    @classmethod
    def of(cls, predictor: LinearPredictor, design: Covariates) -> "Scaling":
        centres, scales = {}, {}
        for name in predictor.slices.keys() & design.keys():
            x = design[name][:, every_nth(design.n, _SCALING_PATTERNS)]
            intercept = np.array(predictor.terms[name]) == INTERCEPT
            # Only an intercept can take up a shift of the other terms.
            centres[name] = np.where(intercept.any() & ~intercept, x.mean(1), 0.0)
            size = np.sqrt(((x - centres[name][:, None]) ** 2).mean(1))
            scales[name] = np.where(size > 1e-13 * abs(x).max(1), size, 1.0)
        return cls(predictor, centres, scales)

    def apply(self, design: Covariates) -> Covariates:
        def scaled(name: str) -> Floats:
            if name not in self.centres:
                return design[name]
            x = design[name] - self.centres[name][:, None]
            x /= self.scales[name][:, None]
            return x

        keys = {name: (place, name in self.centres) for name, place in design.matrix_of.items()}
        return Covariates.of(keys, scaled, design.n)

    @cached_property
    def matrix(self) -> Floats:
        """Takes theta to beta."""
        out = np.eye(len(self.predictor.owners))
        for name, centre in self.centres.items():
            at, terms = self.predictor.slices[name], self.predictor.terms[name]
            out[at, at] = np.diag(1 / self.scales[name])
            if INTERCEPT in terms:
                out[at.start + terms.index(INTERCEPT), at] -= centre / self.scales[name]
        return out
