"""The parameters as other tools define them, for a noise of 1 (docs/conversions.md)."""

from collections.abc import Callable
from typing import NamedTuple

from ...data_schema.checks import require_one_of
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import PARAMETERS
from ..numerics.autodiff import Dual
from .delta_method import Scale

Natural = Callable[[str], Dual]


class Quantity(NamedTuple):
    name: str
    needs: tuple[str, ...]
    """The parameters that it is made of. It stands for the first."""
    value: Callable[[Natural], Dual]

    @property
    def scale(self) -> Scale:
        """On which an interval is symmetric."""
        link = PARAMETERS[self.needs[0]].link
        return "identity" if link == "tanh" else link


def _same(name: str, ours: str) -> Quantity:
    return Quantity(name, (ours,), lambda p: p(ours))


def _per_noise(name: str, ours: str, factor: float = 1.0) -> Quantity:
    return Quantity(name, (ours, "sigma1"), lambda p: factor * p(ours) / p("sigma1"))


_COMMON = (_per_noise("v", "mu1"), _per_noise("a", "bound", 2), _per_noise("sv", "mu1_sd"))
NOTATIONS: dict[str, tuple[Quantity, ...]] = {
    "hddm": (
        *_COMMON,
        Quantity("z", ("start",), lambda p: (1 + p("start")) / 2),
        Quantity("sz", ("start_range",), lambda p: p("start_range") / 2),
        *(_same("t", "ndt"), _same("st", "ndt_range"), _same("p_outlier", "lapse")),
    ),
    "rtdists": (
        *_COMMON,
        Quantity(
            "z", ("start", "bound", "sigma1"), lambda p: (1 + p("start")) * p("bound") / p("sigma1")
        ),
        Quantity(
            "sz",
            ("start_range", "bound", "sigma1"),
            lambda p: p("start_range") * p("bound") / p("sigma1"),
        ),
        Quantity("t0", ("ndt", "ndt_range"), lambda p: p("ndt") - p("ndt_range") / 2),
        _same("st0", "ndt_range"),
    ),
}


def quantities(model: Model, notation: str | None) -> list[Quantity]:
    """Those that depend on an estimate. A parameter that the other tool lacks keeps its name."""
    if notation is not None:
        require_one_of("notation", notation, list(NOTATIONS))
    theirs = {each.needs[0]: each for each in NOTATIONS.get(notation or "", ())}
    own = [theirs.get(name, _same(name, name)) for name in PARAMETERS]

    def is_shown(quantity: Quantity) -> bool:
        first, *others = quantity.needs
        return first in model.free or (model.uses(first) and any(x in model.free for x in others))

    return list(filter(is_shown, own))
