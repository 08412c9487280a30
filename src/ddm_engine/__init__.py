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
    from .data_schema.spec.model import Model as Model
    from .data_schema.spec.model_file import read_model as read_model
    from .engine.advertising.counterfactual import counterfactual as counterfactual
    from .engine.prediction.holdout import Evaluation as Evaluation
    from .engine.prediction.holdout import evaluate as evaluate
    from .engine.advertising.answer import Counterfactual as Counterfactual
    from .engine.api.density import log_density as log_density
    from .engine.api.example import example_campaign as example_campaign
    from .engine.api.fit import fit as fit
    from .engine.api.group_fits import GroupFits as GroupFits
    from .engine.api.groups import fit_by as fit_by
    from .engine.api.predict import log_likelihood as log_likelihood
    from .engine.api.predict import predict as predict
    from .engine.api.predict import predict_batches as predict_batches
    from .engine.api.compare import Comparison as Comparison
    from .engine.api.compare import compare as compare
    from .engine.api.replicate import replicate as replicate
    from .engine.api.report import Report as Report
    from .engine.api.report import report as report
    from .engine.api.results import Fit as Fit
    from .engine.api.results import load as load
    from .engine.api.simulate import simulate as simulate
    from .engine.api.simulate import simulate_batches as simulate_batches
    from .engine.families.diffusion.start_values import lemma1 as lemma1

_MODULES = {'data_schema.errors': ('DataError', 'DDMError', 'DeviceError', 'ModelError', 'OutputError'), 'data_schema.spec.model': ('Model',), 'data_schema.spec.model_file': ('read_model',), 'engine.advertising.counterfactual': ('counterfactual',), 'engine.prediction.holdout': ('Evaluation', 'evaluate'), 'engine.advertising.answer': ('Counterfactual',), 'engine.api.density': ('log_density',), 'engine.api.example': ('example_campaign',), 'engine.api.fit': ('fit',), 'engine.api.group_fits': ('GroupFits',), 'engine.api.groups': ('fit_by',), 'engine.api.predict': ('log_likelihood', 'predict', 'predict_batches'), 'engine.api.compare': ('Comparison', 'compare'), 'engine.api.replicate': ('replicate',), 'engine.api.report': ('Report', 'report'), 'engine.api.results': ('Fit', 'load'), 'engine.api.simulate': ('simulate', 'simulate_batches'), 'engine.families.diffusion.start_values': ('lemma1',)}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
