"""Drift-diffusion models of choices and response times.

Names are imported on first use, so that `ddm-engine --help` need not load Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .data_schema.errors import DataError as DataError
    from .data_schema.errors import DDMError as DDMError
    from .data_schema.errors import DeviceError as DeviceError
    from .data_schema.errors import ModelError as ModelError
    from .data_schema.errors import OutputError as OutputError
    from .data_schema.model import Model as Model
    from .data_schema.model_file import read_model as read_model
    from .engine.density import log_density as log_density
    from .engine.example import example_campaign as example_campaign
    from .engine.fitting import fit as fit
    from .engine.predict import log_likelihood as log_likelihood
    from .engine.predict import predict as predict
    from .engine.predict import predict_batches as predict_batches
    from .engine.results import Fit as Fit
    from .engine.results import load as load
    from .engine.simulate import simulate as simulate
    from .engine.simulate import simulate_batches as simulate_batches
    from .engine.starting import lemma1 as lemma1

_MODULES = {
    "data_schema.errors": ("DDMError", "DataError", "DeviceError", "ModelError", "OutputError"),
    "data_schema.model": ("Model",),
    "data_schema.model_file": ("read_model",),
    "engine.density": ("log_density",),
    "engine.example": ("example_campaign",),
    "engine.fitting": ("fit",),
    "engine.predict": ("log_likelihood", "predict", "predict_batches"),
    "engine.results": ("Fit", "load"),
    "engine.simulate": ("simulate", "simulate_batches"),
    "engine.starting": ("lemma1",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
