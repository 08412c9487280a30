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
    from .engine.decision.counterfactual import counterfactual as counterfactual
    from .engine.decision.evaluation import Evaluation as Evaluation
    from .engine.decision.evaluation import evaluate as evaluate
    from .engine.decision.result import Counterfactual as Counterfactual
    from .engine.density import log_density as log_density
    from .engine.example import example_campaign as example_campaign
    from .engine.fitting import fit as fit
    from .engine.group_fits import GroupFits as GroupFits
    from .engine.groups import fit_by as fit_by
    from .engine.predict import log_likelihood as log_likelihood
    from .engine.predict import predict as predict
    from .engine.predict import predict_batches as predict_batches
    from .engine.reporting.compare import Comparison as Comparison
    from .engine.reporting.compare import compare as compare
    from .engine.reporting.replicate import replicate as replicate
    from .engine.reporting.report import Report as Report
    from .engine.reporting.report import report as report
    from .engine.results import Fit as Fit
    from .engine.results import load as load
    from .engine.simulate import simulate as simulate
    from .engine.simulate import simulate_batches as simulate_batches
    from .engine.starting import lemma1 as lemma1

_MODULES = {
    "data_schema.errors": ("DDMError", "DataError", "DeviceError", "ModelError", "OutputError"),
    "data_schema.model": ("Model",),
    "data_schema.model_file": ("read_model",),
    "engine.decision.counterfactual": ("counterfactual",),
    "engine.decision.evaluation": ("Evaluation", "evaluate"),
    "engine.decision.result": ("Counterfactual",),
    "engine.density": ("log_density",),
    "engine.example": ("example_campaign",),
    "engine.fitting": ("fit",),
    "engine.group_fits": ("GroupFits",),
    "engine.groups": ("fit_by",),
    "engine.predict": ("log_likelihood", "predict", "predict_batches"),
    "engine.reporting.compare": ("Comparison", "compare"),
    "engine.reporting.replicate": ("replicate",),
    "engine.reporting.report": ("Report", "report"),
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
