"""`replicate`: the paper's figures that can be recomputed, beside the published ones."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...data_schema.spec.builtin import BUILTIN
from ..advertising.question import PAPER_EXPOSURES
from ..families.diffusion.start_values import lemma1
from ..likelihood.options import MethodOptions
from ..reporting.tables import Exhibit, Table
from .counterfactual import counterfactual
from .signatures import takes

_TABLE_5 = (3.37, 3.47, 3.50, 3.52, 3.49, 3.35, 2.95, 2.81, 2.76, 2.75, 2.72)
_TABLE_4 = {
    "mu0": (-0.763, -0.516, -0.477, -0.570, 0.263, 0.589, 0.591, 0.713, 0.598, 0.624),
    "mu1": (-1.009, -1.097, -1.215, -1.245, -1.532, -1.755, -1.799, -1.863, -2.049, -2.110),
}
_FALLING_MEDOIDS = 4  # Figure 5
_IMPRESSIONS, _CLICKS, _CLICK_TIME, _OTHER_TIME = 194_510, 4_059, 4.97, 4.14  # Table 1
_INSTALL, _PAYOUT = 0.4789, 0.2794  # Section 5.1
_VARIANCE, _EXPOSURE, _STEP = 2.0833, 30.0, 0.25  # Appendix B
_NOT_REPRODUCIBLE = (
    "The paper's data is private. Without it, these cannot be recomputed: the estimates of Table 2 "
    "(2) and Table 3, the log-likelihoods, Table 5's heterogeneous columns and Figure 7."
)


@dataclass(frozen=True)
class Item:
    source: str
    quantity: str
    published: float | str
    recomputed: float
    decimals: int
    agrees: bool


def _near(
    source: str, quantity: str, published: float, value: float, decimals: int, within: float
) -> Item:
    agrees = bool(abs(value - published) <= within)
    return Item(source, quantity, published, value, decimals, agrees)


@dataclass(frozen=True, repr=False)
class Replication(Exhibit):
    items: list[Item]
    notes: list[str]

    def table(self, exact: bool = False) -> Table:
        def row(item: Item) -> list[str]:
            published = item.published
            return [
                item.source,
                item.quantity,
                published if isinstance(published, str) else f"{published:.{item.decimals}f}",
                repr(item.recomputed) if exact else f"{item.recomputed:.{item.decimals + 1}f}",
                "yes" if item.agrees else "NO",
            ]

        heading = ["source", "quantity", "published", "recomputed", "agrees"]
        return Table(heading, list(map(row, self.items)), left=2, notes=self.notes)

    def to_dict(self) -> dict[str, Any]:
        return {"rows": list(map(asdict, self.items)), "notes": self.notes}


def _lemma() -> list[Item]:
    share = _CLICKS / _IMPRESSIONS
    mu1, bound = lemma1(share, share * _CLICK_TIME + (1 - share) * _OTHER_TIME)
    return [
        _near("Table 2 (1)", "mu1, by Lemma 1", -0.67, mu1, 2, 0.005),
        _near("Table 2 (1)", "bound, by Lemma 1", 2.89, bound, 2, 0.005),
        _near("Section 4.1.1", "logit utility", -3.84, math.log(share / (1 - share)), 2, 0.01),
    ]


def _table_5(options: dict[str, Any]) -> list[Item]:
    rows = counterfactual(None, "paper-homogeneous", exposure=PAPER_EXPOSURES, **options).rows
    rates = {f"click rate at {row['exposure']:g} s, %": 100 * row["p_upper"] for row in rows}
    pairs = zip(rates, _TABLE_5, strict=True)
    return [_near("Table 5", name, published, rates[name], 2, 0.02) for name, published in pairs]


def _medoids(options: dict[str, Any]) -> list[Item]:
    items = []
    for j, (mu0, mu1) in enumerate(zip(*_TABLE_4.values(), strict=True), 1):
        model = BUILTIN["paper-heterogeneous"].replace(mu0=mu0, mu1=mu1)
        rise = -100 * counterfactual(None, model, exposure=0, **options).rows[0]["p_upper_change"]
        falls = j <= _FALLING_MEDOIDS
        quantity = f"medoid {j}, 0 to 30 s, points"
        direction = "falls" if falls else "rises"
        items.append(Item("Figure 5", quantity, direction, rise, 1, (rise < 0) == falls))
    return items


def _revenue(options: dict[str, Any]) -> Item:
    worth: dict[str, Any] = {"install": _INSTALL, "payout": _PAYOUT}
    row = counterfactual(None, "paper-homogeneous", exposure=_EXPOSURE, **worth, **options).today
    point = row["cpm"] / 1000 * _IMPRESSIONS / (100 * row["p_upper"])
    return _near("Section 5.1", "one point of click rate, $", 260.26, point, 2, 0.005)


def _appendix() -> list[Item]:
    from scipy.optimize import brentq

    def stepped(gamma: float) -> float:  # Eq. 11
        return float(_STEP * ((1 + gamma * _STEP) ** (2 * np.arange(_EXPOSURE / _STEP))).sum())

    def limit(gamma: float) -> float:  # Eq. 3
        return math.expm1(2 * gamma * _EXPOSURE) / (2 * gamma)

    def solved(variance: Callable[[float], float]) -> float:
        return float(brentq(lambda gamma: variance(gamma) - _VARIANCE, -1, -0.01))

    return [
        _near("Appendix B", "gamma0, in steps of 0.25 s", -0.247, solved(stepped), 3, 0.001),
        _near("Appendix B", "gamma0, in the limit", -0.240, solved(limit), 3, 0.001),
    ]


@takes(MethodOptions)
def replicate(**options: Any) -> Replication:
    """Recompute those of the paper's figures that need no private data (docs/paper.md).

    Parameters
    ----------
    **options

    Examples
    --------
    >>> all(item.agrees for item in ddm.replicate().items)
    True
    """
    options |= {"sigma0": ()}
    stated = BUILTIN["paper-homogeneous"].replace(sigma1=1, window=None)
    rate = counterfactual(None, stated, exposure=_EXPOSURE, **options).today["p_upper"]
    inference = (
        "Table 5 and Figure 5 are computed with sigma1 = 2 and window = 15. Both are our inference "
        "from the match, not the authors' statement: with the sigma1 = 1 of their text, the click "
        f"rate at 30 s would be {rate:.2%}, not {_TABLE_5[-1]}%."
    )
    items = [*_lemma(), *_table_5(options), *_medoids(options), _revenue(options), *_appendix()]
    return Replication(items, [inference, _NOT_REPRODUCIBLE])
