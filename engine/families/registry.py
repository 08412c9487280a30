"""Which family a model belongs to."""

from functools import lru_cache

from ...data_schema.spec.model import Model
from ..observation.scheme import Observation
from .diffusion.family import Diffusion


@lru_cache(maxsize=16)
def observation_of(model: Model, latest: float | None) -> Observation:
    """The model's family and wrappers. `latest` is the latest time that was fitted."""
    return Observation(model, Diffusion.of(model), latest)
