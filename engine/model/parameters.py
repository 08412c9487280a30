"""The parameters' values for some covariate patterns, and the links that keep them in range.

A pattern is one distinct combination of covariates. Rows that share one share their whole law.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data_schema.rows import EXPOSURE, Floats
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import PARAMETERS, Link, Owner, owned_by
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual

Point = dict[str, float]
"""One value for each of some parameters, on its own scale."""
LINK: dict[Link, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "log": np.log,
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "tanh": np.arctanh,
}
MAX_EXPONENT = 700
"""e to this power is still a float."""
INVERSE_LINK: dict[Link, Callable[[Dual], Dual]] = {
    "identity": lambda x: x,
    "log": ad.exp,
    "logit": lambda x: (1 + ad.exp(-ad.clip(x, -MAX_EXPONENT))) ** -1,
    "tanh": ad.tanh,
}


@dataclass(frozen=True)
class ParameterValues:
    predictors: dict[str, Floats]
    """On the links' scales. Each has shape (n,), or (1,) if all patterns share it. A parameter
    that is fixed at 0 has no entry. The exposure, if there is one, stands among them."""
    n: int
    free: tuple[str, ...] = ()
    """The parameters by which results carry derivatives."""

    @classmethod
    def generic(cls, model: Model) -> ParameterValues:
        """Values that are zero only where the model says so: they show which features it has."""
        names = [name for name in (*PARAMETERS, EXPOSURE) if model.uses(name)]
        return cls(dict.fromkeys(names, np.array([0.5])), 1)

    @property
    def shared(self) -> bool:
        """Whether all patterns have the same values."""
        return all(len(x) == 1 for x in self.predictors.values())

    @property
    def exposure(self) -> Floats:
        return self.predictors.get(EXPOSURE, np.zeros(1))

    def take(self, index: Any) -> ParameterValues:
        taken = {name: x if len(x) == 1 else x[index] for name, x in self.predictors.items()}
        return ParameterValues(taken, len(np.broadcast_to(False, self.n)[index]), self.free)

    def changed(self, predictors: dict[str, Floats], n: int | None = None) -> ParameterValues:
        return ParameterValues(self.predictors | predictors, n or self.n, self.free)

    def at_exposure(self, seconds: float) -> ParameterValues:
        return self.changed({EXPOSURE: np.array([seconds])})

    def without(self, owner: Owner) -> ParameterValues:
        """What a wrapper hands on, so that its own parameters cost nothing further in."""
        names = owned_by(owner)
        kept = {name: x for name, x in self.predictors.items() if name not in names}
        return ParameterValues(kept, self.n, tuple(name for name in self.free if name in kept))

    def uses(self, name: str) -> bool:
        return name in self.predictors

    def natural(self, name: str) -> Dual:
        """A parameter on its own scale, with its derivative by its predictor if it is free."""
        if not self.uses(name):
            return Dual(np.zeros(1))
        x = Dual(self.predictors[name], {name: 1.0} if name in self.free else {})
        return INVERSE_LINK[PARAMETERS[name].link](x)
