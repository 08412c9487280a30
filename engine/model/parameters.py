"""Users: each parameter's linear predictor, and the process that these define."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data_schema.spec.parameters import PARAMETERS, Link
from ..numerics import autodiff as dual
from ..numerics.autodiff import Dual, Floats

LINK: dict[Link, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "log": np.log,
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "tanh": np.arctanh,
}
INVERSE_LINK: dict[Link, Callable[[Dual], Dual]] = {
    "identity": lambda x: x,
    "log": dual.exp,
    "logit": lambda x: (1 + dual.exp(-dual.clip(x, -700))) ** -1,
    "tanh": dual.tanh,
}
DELAYS = ("ndt", "ndt_range")
DECISION = tuple(name for name in (*PARAMETERS, "exposure") if name not in (*DELAYS, "lapse"))
"""All that the choice and the decision time depend on."""


class InfeasibleError(ArithmeticError):
    """The parameters define no process that can be computed. The message says why."""


class Process(NamedTuple):
    """The columns of `kernels.process`."""

    drift: Dual
    leak: Dual
    bound: Dual
    collapse: Dual
    start: Dual
    start_sd: Dual
    start_range: Dual
    drift_sd: Dual
    ndt: Dual
    ndt_range: Dual

    def array(self, n: int) -> Floats:
        out = np.empty((n, len(self)))
        for j, column in enumerate(self):
            out[:, j] = column.value
        sane = abs(out).max() < 1e12 and self.start_sd.value.max() < 1e4
        if not (sane and self.bound.value.min() > 1e-9):
            raise InfeasibleError("a parameter is too large or too small to compute with")
        return out


@dataclass(frozen=True)
class Users:
    """`predictors` are on the links' scales. Each has shape (n,), or (1,) if all users share it."""

    predictors: dict[str, Floats]
    n: int
    free: tuple[str, ...] = ()
    """The parameters by which results carry derivatives."""

    def take(self, index: Any) -> Users:
        taken = {name: x if len(x) == 1 else x[index] for name, x in self.predictors.items()}
        return Users(taken, len(np.broadcast_to(False, self.n)[index]), self.free)

    def changed(self, predictors: dict[str, Floats], n: int | None = None) -> Users:
        return Users(self.predictors | predictors, n or self.n, self.free)

    def only(self, names: Collection[str]) -> Users:
        """The same users with every other parameter switched off, so that it neither varies nor
        costs a derivative. Only parameters that default to 0 on a log or logit link can be."""
        off = np.array([-np.inf])
        kept = {name: x if name in names else off for name, x in self.predictors.items()}
        return Users(kept, self.n, tuple(name for name in self.free if name in names))

    def uses(self, name: str) -> bool:
        unused = 0.0 if PARAMETERS[name].link in ("identity", "tanh") else -np.inf
        x = self.predictors[name]
        return name in self.free or len(x) > 1 or bool(x[0] != unused)

    def natural(self, name: str) -> Dual:
        """A parameter on its own scale."""
        if not self.uses(name):
            return Dual(np.zeros(1))
        x = Dual(self.predictors[name], {name: 1.0} if name in self.free else {})
        return INVERSE_LINK[PARAMETERS[name].link](x)

    def delay(self) -> tuple[Dual, Dual]:
        ndt, spread = self.natural("ndt"), self.natural("ndt_range")
        if (spread.value > 2 * ndt.value * (1 + 1e-12)).any():
            raise InfeasibleError("ndt_range is more than twice ndt, so some times are negative")
        return ndt, spread

    def process(self) -> Process:
        p, exposure = self.natural, self.predictors["exposure"]
        per_noise, bound = p("sigma1") ** -1, p("bound")
        start, sd = p("start"), Dual(np.zeros(1))
        if exposure.any():  # Eq. 3
            total = p("gamma0") * exposure
            start = start + p("mu0") * (dual.growth(total) * exposure / bound)
            sd = p("sigma0") * dual.growth(2 * total) ** 0.5 * np.sqrt(exposure) / bound
        return Process(
            p("mu1") * per_noise,
            p("gamma1"),
            bound * per_noise,
            p("collapse"),
            start,
            sd,
            p("start_range"),
            p("mu1_sd") * per_noise,
            *self.delay(),
        )
