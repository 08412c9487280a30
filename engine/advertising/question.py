"""What a counterfactual is asked, checked before any work is done."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...data_schema.checks import as_list, column_list, number_list, require_number, require_whole
from ...data_schema.errors import ModelError
from ...data_schema.spec.model import Model
from ..estimation.estimates import critical_value
from ..likelihood.options import MethodOptions
from .sensitivity import SCALES

PAPER_EXPOSURES = (0.0, 0.5, 1.0, 1.5, 2.0, 4.0, 10.0, 15.0, 20.0, 25.0, 30.0)
"""Those of Table 5."""


@dataclass(frozen=True, kw_only=True)
class Question(MethodOptions):
    """The options of a counterfactual (docs/counterfactuals.md).

    Parameters
    ----------
    exposure
        The lengths to try, in seconds. By default the data's, and the paper's up to their longest.
    today
        The length that gains are measured from. By default, each row's own.
    by
        Columns whose values make segments.
    medoids
        How many typical users to find by k-means.
    install, payout
        Installs per click, and revenue per install. Each is a number, or a column to learn from.
    cost
        Of one second of one exposure, in the payout's currency.
    sigma0
        Other values of sigma0 to show. By default half and twice the model's; [] shows none.
    alpha
        The chance that an interval misses.
    """

    exposure: float | Sequence[float] | None = None
    today: float | None = None
    by: str | Sequence[str] = ()
    medoids: int | None = None
    install: float | str | None = None
    payout: float | str | None = None
    cost: float = 0.0
    sigma0: float | Sequence[float] | None = None
    alpha: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.today is not None:
            require_number("today", self.today, 0)
        if not self.exposures([1.0]):
            raise ModelError("exposure needs at least one length, in seconds.")
        self.noise_scales(1.0)
        column_list("by", self.by)
        require_whole("medoids", self.medoids, 0, 100)
        critical_value(self.alpha)
        require_number("cost", self.cost, 0)
        if (self.install is None) != (self.payout is None) or (self.cost and self.payout is None):
            raise ModelError("Revenue needs both install and payout, each a number or a column.")
        for name, most in (("install", 1.0), ("payout", math.inf)):
            if not isinstance(value := getattr(self, name), str | None):
                require_number(f"{name}, unless it names a column,", value, 0, most)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(as_list(self.by))

    @property
    def revenue_columns(self) -> list[str]:
        return [x for x in (self.install, self.payout) if isinstance(x, str)]

    @property
    def goal(self) -> str:
        """The figure that the best exposure maximises."""
        return "p_upper" if self.payout is None else "cpm"

    def exposures(self, known: list[float]) -> list[float]:
        """By default the lengths that are `known` from data, and Table 5's up to their longest."""
        if self.exposure is not None:
            return number_list("exposure", self.exposure, 0)
        return sorted({*(x for x in PAPER_EXPOSURES if x < max(known)), *known})

    def noise_scales(self, sigma0: float) -> list[float]:
        """The multiples of the model's sigma0 to show, its own among them. Empty: none."""
        if self.sigma0 is None:
            return sorted({1.0, *SCALES})
        scales = [round(x / sigma0, 12) for x in number_list("sigma0", self.sigma0, 0.001)]
        return sorted({1.0, *scales}) if scales else []

    def validate(self, model: Model, optional: bool = False) -> None:
        """Refuse a model with no exposure to change, unless that is optional and not asked for."""
        asked = (
            self.exposure,
            self.today,
            self.medoids,
            self.payout,
            self.sigma0,
            self.columns or None,
        )
        if not model.two_stage and not (optional and all(x is None for x in asked)):
            raise ModelError(
                "A counterfactual changes the exposure, and this model is single-stage. "
                'Use a model with one, such as "two-stage", or set exposure under [process].'
            )
