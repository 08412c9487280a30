"""Starting values: the family's own, with those of its wrappers, as scaled coefficients."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.formulas.formula import INTERCEPT, offset_of
from ...data_schema.names import suggestion
from ...data_schema.rows import EXPOSURE, Floats
from ...data_schema.spec.parameters import GUESS, IDLE, PARAMETERS
from ..data.block import Block
from ..model.family import Family
from ..model.parameters import LINK, Point
from ..model.predictors import LinearPredictor, Scaling
from .contaminant_prior import expected_contaminants

_NDT_SHARE = 0.8
"""ndt starts at this share of the earliest time, or of an early one in a mixture."""
_NDT_RANGE = 0.3
"""A share of ndt."""
_SHARES = {"lapse": 0.02, GUESS.share: 0.02, IDLE.share: 0.01}
_EARLY, _PAST_GUESSES, _LATE = 0.02, 0.25, 0.99
"""Quantiles of time. A time beyond twice the late one is an outlier, and counts only as that."""
_IDLE_BEYOND = 5
"""Where the model has idle rows, a time beyond this multiple of the median is taken for one."""


def _candidates(family: Family, scaling: Scaling, block: Block, earliest: float) -> list[Point]:
    """Plausible values of the parameters."""
    predictor, model, weight = scaling.predictor, scaling.predictor.model, block.row_weight
    values = predictor.given(block.design)
    fixed = {k: float(values.natural(k).value.mean()) for k in PARAMETERS if k not in model.free}
    fixed[EXPOSURE] = float(values.exposure.mean())
    early, quartile, median, late = block.time_quantiles([_EARLY, _PAST_GUESSES, 0.5, _LATE])
    if model.uses(GUESS.share):
        earliest = quartile
    elif model.uses("lapse"):
        earliest = early
    ndt = fixed.get("ndt", _NDT_SHARE * earliest)
    if "ndt" in model.free and model.step:
        ndt = max(min(ndt, earliest - model.step), model.step / 10)  # A decision takes a step.
    if model.uses(IDLE.share):
        weight = weight * (block.time <= _IDLE_BEYOND * median)
    mean = np.average(np.minimum(block.time, 2 * late), weights=weight)
    shares = np.array([weight[block.choice == k].sum() + 0.01 for k in range(family.choices)])
    own = family.starting_values(fixed, shares / shares.sum(), max(mean - ndt, mean / 10))
    least = 0.51 * fixed.get("ndt_range", 0.0)  # No non-decision time can be negative.
    wrappers = {"ndt": max(ndt, least), "ndt_range": _NDT_RANGE * ndt} | _SHARES
    wrappers |= expected_contaminants(model, median)
    candidates = [each | wrappers for each in own]
    if "ndt_range" in model.free:  # The last start has wide spreads, so it gets this one too.
        candidates[-1] |= {"ndt": 1.2 * wrappers["ndt"], "ndt_range": wrappers["ndt"]}
    return candidates


def direction(name: str, predictor: LinearPredictor, block: Block, wanted: Any = 1.0) -> Floats:
    """The coefficients that come nearest to giving each pattern this value of one predictor."""
    theta, at = np.zeros(len(predictor.owners)), predictor.slices[name]
    if np.ndim(wanted) == 0 and INTERCEPT in predictor.terms[name]:
        theta[at.start + predictor.terms[name].index(INTERCEPT)] = wanted
    else:
        x = block.design[name]
        theta[at] = np.linalg.lstsq(x @ x.T, (x * wanted).sum(1), rcond=1e-10)[0]
    return theta


def coefficients(values: Point, predictor: LinearPredictor, block: Block) -> Floats:
    """Those that give each row as nearly as possible these values. Others are left at zero."""
    linked = {
        k: LINK[predictor.model.link(k)](x) for k, x in values.items() if k in predictor.slices
    }
    for name in linked:
        if offset_of(name) in block.design:
            linked[name] = linked[name] - block.design[offset_of(name)].sum(0).mean()
    moves = (direction(name, predictor, block, x) for name, x in linked.items())
    return sum(moves, np.zeros(len(predictor.owners)))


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
        theta = coefficients(values, predictor, block)
        if predictor.model.initial and not seen:
            yield _with_initial(theta, scaling)
        if theta.tobytes() not in seen:
            seen.add(theta.tobytes())
            yield theta
