"""What a counterfactual is asked, checked before any work is done."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.names import shown, suggestion
from ...data_schema.spec.model import Model
from ..api.results import critical_value
from ..runtime.options import Settings, require_whole
from .sensitivity import SCALES

PAPER_EXPOSURES = (0.0, 0.5, 1.0, 1.5, 2.0, 4.0, 10.0, 15.0, 20.0, 25.0, 30.0)
"""Those of Table 5."""
MAX_EXPOSURES = 200


def _require_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and low <= value <= high):
        span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise ModelError(f"{name} must be a number {span}, not {shown(value)}.")


def _listed(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def number_list(name: str, given: Any, low: float) -> list[float]:
    """One number or several, each once and in the order given."""
    values = _listed(given)
    for value in values:
        _require_number(f"Each {name}", value, low)
    if len(values) > MAX_EXPOSURES:
        raise ModelError(f"{name} takes at most {MAX_EXPOSURES} values, not {len(values):,}.")
    return list(dict.fromkeys(map(float, values)))


@dataclass(frozen=True, kw_only=True)
class Question(Settings):
    """docs/counterfactuals.md describes each option."""

    exposure: float | Sequence[float] | None = None
    by: str | Sequence[str] = ()
    medoids: int | None = None
    install: float | str | None = None
    payout: float | str | None = None
    cost: float = 0.0
    sigma0: float | Sequence[float] | None = None
    alpha: float = 0.05

    @classmethod
    def of(cls, options: dict[str, Any]) -> Question:
        known = [each.name for each in fields(cls)]
        for name in options.keys() - known:
            raise ModelError(f"Unknown option {name!r}. {suggestion(name, known, 'options')}")
        return cls(**{name: value for name, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.exposures(1.0):
            raise ModelError("exposure needs at least one length, in seconds.")
        self.noise_scales(1.0)
        if not all(isinstance(name, str) for name in self.columns):
            raise ModelError(f"by must name columns, and {shown(self.by)} does not.")
        require_whole("medoids", self.medoids, 0, 100)
        _require_number("alpha", self.alpha, 0, 1)
        critical_value(self.alpha)
        _require_number("cost", self.cost, 0)
        if (self.install is None) != (self.payout is None) or (self.cost and self.payout is None):
            raise ModelError("Revenue needs both install and payout, each a number or a column.")
        for name, most in (("install", 1.0), ("payout", math.inf)):
            if not isinstance(value := getattr(self, name), str | None):
                _require_number(f"{name}, unless it names a column,", value, 0, most)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(_listed(self.by))

    @property
    def revenue_columns(self) -> list[str]:
        return [x for x in (self.install, self.payout) if isinstance(x, str)]

    def exposures(self, longest: float) -> list[float]:
        """By default Table 5's, up to the longest exposure in the data."""
        if self.exposure is not None:
            return number_list("exposure", self.exposure, 0)
        return [*(x for x in PAPER_EXPOSURES if x < longest), longest]

    def noise_scales(self, sigma0: float) -> list[float]:
        """The multiples of the model's sigma0 to show, its own among them. Empty: none."""
        if self.sigma0 is None:
            return sorted({1.0, *SCALES})
        scales = [round(x / sigma0, 12) for x in number_list("sigma0", self.sigma0, 0.001)]
        return sorted({1.0, *scales}) if scales else []

    def suit(self, model: Model, optional: bool = False) -> None:
        """Refuse a model with no exposure to change, unless that is optional and not asked for."""
        asked = (self.exposure, self.medoids, self.payout, self.sigma0, self.columns or None)
        if not model.two_stage and not (optional and all(x is None for x in asked)):
            raise ModelError(
                "A counterfactual changes the exposure, and this model is single-stage. "
                'Use a model with one, such as "two-stage", or set exposure under [process].'
            )
