"""A fit of simulated rows beside the values that made them."""

import re

import numpy as np

from ...data_schema.formulas.formula import CONSTANT, INTERCEPT
from ...data_schema.io.output import Record, json_number
from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model
from ...data_schema.spec.parameters import PARAMETERS
from ..likelihood.specified import Specified
from ..model.parameters import INVERSE_LINK, LINK
from ..numerics.arithmetic import arithmetic
from ..numerics.autodiff import Dual
from .estimates import Estimates
from .nesting import combination, have_one_scale

_SCALES = ("sigma1", "sigma0")
"""These set the unit of the evidence, so they stay fixed."""
_DIGITS = 12
_FIGURES = ("estimate", "se", "low", "high")


def freed(model: Model) -> Model:
    """The model that estimates the values that this one names."""
    formulas = {}
    for name, given in model.to_dict().get("parameters", {}).items():
        if isinstance(given, dict):
            terms = dict.fromkeys(re.sub(r"\[[^\]]*\](?=:|$)", "", term) for term in given)
            constant = "1" if INTERCEPT in terms else "0"
            formulas[name] = "~ " + " + ".join([constant, *(x for x in terms if x != INTERCEPT)])
        elif name not in _SCALES and (given or name == "mu1"):
            formulas[name] = "~ 1"
    return model.replace(**formulas)


def _true_coefficients(truth: Specified, fitted: Specified, name: str) -> Floats | None:
    """In the fit's own coding. None if its formula cannot express the true parameter."""
    known, ours = truth.predictor, fitted.encoder.design
    own = truth.beta[known.slices[name]] if name in known.slices else known.fixed.get(name)
    if (own is None and PARAMETERS[name].positive) or not have_one_scale(
        truth.encoder, fitted.encoder, name
    ):
        return None
    design, weights = truth.encoder.design, np.zeros(1) if own is None else own
    if truth.model.link(name) != fitted.model.link(name):
        weights = LINK[fitted.model.link(name)](
            INVERSE_LINK[truth.model.link(name)](Dual(weights)).value
        )
    found = combination(design.columns.get(name, [CONSTANT]), design, name, ours, weights)
    return None if found is None else found[:, 0].round(_DIGITS)


def beside_truth(fit: Estimates, truth: Specified) -> list[Record]:
    """For each estimate that has a true value."""
    predictor, columns = fit.specified.predictor, fit.columns()
    beta = np.full(len(predictor.names), np.nan)
    for name, at in predictor.slices.items():
        if (own := _true_coefficients(truth, fit.specified, name)) is not None:
            beta[at] = own
    values = predictor.reported(beta)[0]
    return [
        {"term": term, "truth": float(values[j])}
        | {x: json_number(columns[x][j]) for x in _FIGURES}
        for j, term in enumerate(predictor.names)
        if np.isfinite(values[j])
    ]


def summary(estimates: list[Record]) -> Record:
    """An estimate that has no interval does not cover the truth."""
    names = ("truth", *_FIGURES)
    truth, value, se, low, high = (np.array([x[name] for x in estimates], float) for name in names)
    with arithmetic():
        figures = {
            "truth": truth.mean(),
            "bias": (value - truth).mean(),
            "rmse": np.sqrt(((value - truth) ** 2).mean()),
            "se": np.nansum(se) / np.isfinite(se).sum(),
            "coverage": ((low <= truth) & (truth <= high)).mean(),
            "correlation": np.corrcoef(truth, value)[0, 1]
            if np.ptp(truth.round(_DIGITS // 2))
            else np.nan,
        }
    return {name: json_number(x) for name, x in figures.items()}
