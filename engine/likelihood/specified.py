"""A model with a value for every parameter: published, chosen or fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.encoding.screening import OutcomeMode, has_outcomes
from ...data_schema.errors import ModelError
from ...data_schema.io.sources import Source
from ...data_schema.rows import Covariates, Floats
from ...data_schema.spec.model import Model
from ..families.registry import observation_of
from ..model.parameters import ParameterValues
from ..model.predictors import LinearPredictor
from ..observation.scheme import Observation


@dataclass(frozen=True)
class Specified:
    encoder: Encoder
    beta: Floats
    """The estimated coefficients, on the links' scales."""
    covariance: Floats | None = None
    """Of `beta`. None where nothing was estimated, or the fit's errors cannot be trusted."""
    latest: float | None = None
    """The latest time that was fitted."""
    exposure: float | None = None
    """If given, every row has this one."""

    @classmethod
    def fixed(cls, model: Model, source: Source) -> Self:
        if model.free:
            raise ModelError(
                f"This needs a value for every parameter, and {', '.join(model.free)} "
                "would be estimated. Fit the model first and use that fit, or give numbers."
            )
        if model.uses("lapse") and not model.limit:
            raise ModelError("With fixed values, lapse needs a window or deadline to spread over.")
        mode: OutcomeMode = "required" if has_outcomes(model, source.names) else "ignored"
        return cls(Encoder.learn(source, model, mode), np.zeros(0))

    @property
    def model(self) -> Model:
        return self.encoder.model

    @cached_property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.model, self.encoder.terms)

    @cached_property
    def observation(self) -> Observation:
        return observation_of(self.model, self.latest)

    def values(self, design: Covariates, slopes: bool = False) -> ParameterValues:
        values = self.predictor.values(design, self.beta, slopes)
        return values if self.exposure is None else values.at_exposure(self.exposure)

    def for_new_rows(self) -> Self:
        """For rows that may hold a level which the fitted ones did not. Those are left out."""
        return replace(self, encoder=replace(self.encoder, skips_unseen=True))

    def at_exposure(self, seconds: float) -> Self:
        """For rows that all get this exposure, and so need no column of them."""
        encoder = replace(self.encoder, model=without_exposure_column(self.model))
        return replace(self, encoder=encoder, exposure=seconds)


def without_exposure_column(model: Model) -> Model:
    """A number stands in for the column. It is not 0, which would remove the first stage."""
    return model.replace(exposure=1.0) if isinstance(model.exposure, str) else model
