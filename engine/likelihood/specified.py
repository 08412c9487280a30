"""A model with a value for every parameter: published, chosen or fitted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import ModelError
from ...data_schema.io.sources import Source
from ...data_schema.spec.model import Model
from ..model.parameters import Users
from ..model.predictors import Covariates, Layout, Observation
from ..numerics.autodiff import Floats


@dataclass(frozen=True)
class Specified:
    encoder: Encoder
    beta: Floats
    """The estimated coefficients, on the links' scales."""
    covariance: Floats | None = None
    """Of `beta`. None where nothing was estimated, or the fit's errors cannot be trusted."""
    latest: float | None = None
    """The latest time that was fitted."""

    @classmethod
    def fixed(cls, model: Model, source: Source) -> Specified:
        if model.free:
            raise ModelError(
                f"This needs a value for every parameter, and {', '.join(model.free)} "
                "would be estimated. Fit the model first and use that fit, or give numbers."
            )
        if model.uses("lapse") and not model.limit:
            raise ModelError(
                "With fixed values, lapse needs a window or a deadline to spread over."
            )
        names = {name.casefold() for name in source.names}
        outcome = {model.choice.casefold(), model.time.casefold()} <= names
        return cls(Encoder.learn(source, model, outcome), np.zeros(0))

    @property
    def model(self) -> Model:
        return self.encoder.model

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model, self.encoder.terms)

    @property
    def observation(self) -> Observation:
        return Observation.of(self.model, self.latest)

    @property
    def uniform(self) -> bool:
        """Whether all rows follow one process, so that no covariate is read."""
        return not isinstance(self.model.exposure, str) and all(
            map(self.layout.is_bare, self.layout.terms)
        )

    def users(self, rows: Covariates, n: int, slopes: bool = False) -> Users:
        return self.layout.users(rows, n, self.beta, slopes)
