"""Starting values: the family's own, with those of its wrappers, as scaled coefficients."""

from collections.abc import Iterator

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.formulas.formula import INTERCEPT
from ...data_schema.names import suggestion
from ...data_schema.rows import EXPOSURE, Floats
from ...data_schema.spec.parameters import PARAMETERS
from ..data.block import Block
from ..model.family import Family
from ..model.parameters import LINK, Point
from ..model.predictors import LinearPredictor, Scaling

_NDT_SHARE = 0.8
"""ndt starts at this share of the earliest time, or of an early one where there are lapses."""
_NDT_RANGE, _LAPSE = 0.3, 0.02
"""The first is a share of ndt."""
_EARLY, _LATE = 0.02, 0.99
"""Quantiles of time. A time beyond twice the late one is an outlier, and counts only as that."""


def _candidates(family: Family, scaling: Scaling, block: Block, earliest: float) -> list[Point]:
    """Plausible values of the parameters."""
    predictor, model, weight = scaling.predictor, scaling.predictor.model, block.row_weight
    values = predictor.values(block.design, np.zeros(len(predictor.owners)))
    fixed = {k: float(values.natural(k).value.mean()) for k in PARAMETERS if k not in model.free}
    fixed[EXPOSURE] = float(values.exposure.mean())
    early, late = block.time_quantiles([_EARLY, _LATE])
    ndt = fixed.get("ndt", _NDT_SHARE * (early if model.uses("lapse") else earliest))
    if "ndt" in model.free and model.step and not model.uses("lapse"):
        ndt = max(min(ndt, earliest - model.step), model.step / 10)  # A decision takes a step.
    mean = np.average(np.minimum(block.time, 2 * late), weights=weight)
    shares = np.array([weight[block.choice == k].sum() + 0.01 for k in range(family.choices)])
    own = family.starting_values(fixed, shares / shares.sum(), max(mean - ndt, mean / 10))
    least = 0.51 * fixed.get("ndt_range", 0.0)  # No non-decision time can be negative.
    wrappers = {"ndt": max(ndt, least), "ndt_range": _NDT_RANGE * ndt, "lapse": _LAPSE}
    candidates = [each | wrappers for each in own]
    if "ndt_range" in model.free:  # The last start has wide spreads, so it gets this one too.
        candidates[-1] |= {"ndt": 1.2 * wrappers["ndt"], "ndt_range": wrappers["ndt"]}
    return candidates


def _coefficients(values: Point, predictor: LinearPredictor, block: Block) -> Floats:
    """Those that give each row as nearly as possible these values."""
    theta = np.zeros(len(predictor.owners))
    for name, at in predictor.slices.items():
        level = LINK[PARAMETERS[name].link](values[name])
        if INTERCEPT in predictor.terms[name]:
            theta[at.start + predictor.terms[name].index(INTERCEPT)] = level
        else:
            x = block.design[name]
            theta[at] = level * np.linalg.lstsq(x @ x.T, x.sum(1), rcond=1e-10)[0]
    return theta


def _with_initial(theta: Floats, scaling: Scaling) -> Floats:
    predictor = scaling.predictor
    shown = predictor.reported(scaling.matrix @ theta)[0]
    for name, value in predictor.model.initial.items():
        if name not in predictor.names:
            hint = suggestion(name, predictor.names, "estimates")
            raise ModelError(f"[initial] names {name!r}, which is not estimated. {hint}")
        shown[predictor.names.index(name)] = value
    return np.asarray(np.linalg.solve(scaling.matrix, predictor.linked(shown)), float)


def starts(family: Family, scaling: Scaling, block: Block, earliest: float) -> Iterator[Floats]:
    """The user's point if there is one, the likeliest, and others for when that disappoints.

    The block's covariates are scaled.
    """
    predictor, seen = scaling.predictor, set[bytes]()
    for values in _candidates(family, scaling, block, earliest):
        theta = _coefficients(values, predictor, block)
        if predictor.model.initial and not seen:
            yield _with_initial(theta, scaling)
        if theta.tobytes() not in seen:
            seen.add(theta.tobytes())
            yield theta
