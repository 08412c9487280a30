"""What functions of the covariates a formula can express, decided by algebra and not by spelling.

Every design column is a polynomial in numbers and in the indicators of factors' levels. Written
with one level of each factor replaced by 1 less the others, that polynomial is unique. So one
formula holds another exactly where the coefficients of their polynomials span the other's.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ...data_schema.encoding.encoder import Encoder
from ...data_schema.formulas.design import Design, level_key
from ...data_schema.formulas.expression import moments_key
from ...data_schema.formulas.formula import CONSTANT, INTERCEPT, DesignColumn, offset_of
from ...data_schema.formulas.splines import Knots, basis_names, straight_line
from ...data_schema.formulas.syntax import parse
from ...data_schema.io.columns import as_number
from ...data_schema.names import fold
from ...data_schema.rows import Floats
from ...data_schema.spec.parameters import PARAMETERS
from ..model.predictors import LinearPredictor

_Monomial = frozenset[tuple[str, str | None]]
_Polynomial = dict[_Monomial, float]
_Columns = Sequence[DesignColumn]
_Factors = dict[str, list[str]]
_ONE: _Monomial = frozenset()
_EXACT = 1e-8
"""What a least-squares fit may leave over by rounding alone."""


def _indicator(name: str, level: str, levels: list[str]) -> _Polynomial:
    if level != min(levels):
        return {frozenset({(name, level)}): 1.0}
    return {_ONE: 1.0} | {frozenset({(name, other)}): -1.0 for other in levels if other != level}


def _sum(name: str, weights: dict[str, float], levels: list[str]) -> _Polynomial:
    """Of a factor's indicators."""
    out: _Polynomial = defaultdict(float)
    for level, weight in weights.items():
        for key, x in _indicator(name, level, levels).items():
            out[key] += x * weight
    return out


def _basis(name: str, knots: Knots, weights: Iterable[float]) -> _Polynomial:
    """A spline's basis functions add up to 1, as indicators do."""
    names = list(basis_names(knots))
    return _sum(f"{name} {knots}", dict(zip(names, weights, strict=True)), names)


def _piece(
    text: str, level: str | None, design: Design, factors: _Factors, splines: dict[str, Knots]
) -> _Polynomial:
    expression = parse(text)
    tree, name = expression.tree, _name(text)
    if level is not None and expression.df:
        return _basis(name, design.knots[text], [float(level == x) for x in design.codings[text]])
    if level is not None:
        own, first = (level_key(expression, x) for x in (level, design.levels[text][0]))
        weights = {own: 1.0}
        if expression.sum_coded:
            weights = dict.fromkeys(factors[name], 1.0) if own == first else {own: 1.0, first: -1.0}
        return _sum(name, weights, factors[name])
    if name in factors:  # A number that is a factor elsewhere is a sum over that factor's levels.
        return _sum(name, {each: as_number(each) or 0.0 for each in factors[name]}, factors[name])
    for spline, knots in splines.items():
        if _name(spline) == name:
            return _basis(name, knots, straight_line(knots))
    if not (isinstance(tree, ast.Call) and tree in expression.learned):
        return {frozenset({(name, None)}): 1.0}
    mean, deviation = design.moments[moments_key(tree)]
    unit = deviation if name.startswith("scale") else 1.0
    return {frozenset({(fold(moments_key(tree)), None)}): 1 / unit, _ONE: -mean / unit}


def _name(text: str) -> str:
    """One spelling of a variable, whether or not it stands in C()."""
    return fold(ast.unparse(parse(text).tree))


def _polynomial(
    column: DesignColumn, design: Design, factors: _Factors, splines: dict[str, Knots]
) -> _Polynomial:
    out: _Polynomial = {_ONE: 1.0}
    for text, level in column.pieces:
        piece = _piece(text, level, design, factors, splines).items()
        # A variable that stands twice in a term is taken as another variable the second time.
        out = {
            a | b | {(f"{k} again", v) for k, v in a & b}: x * y
            for a, x in out.items()
            for b, y in piece
        }
    return out


def combination(
    wanted: _Columns, of: Design, name: str, within: Design, weights: Floats | None = None
) -> Floats | None:
    """The coefficients of a parameter's terms that make each wanted column, if any do.

    With `weights`, only that one sum of the wanted columns has to be made.
    """
    levels = (of.levels | within.levels).items()
    factors = {_name(text): [level_key(parse(text), x) for x in each] for text, each in levels}
    given = [_polynomial(column, within, factors, within.knots) for column in within.columns[name]]
    polynomials = [*given, *(_polynomial(column, of, factors, within.knots) for column in wanted)]
    monomials = list(dict.fromkeys(key for each in polynomials for key in each))
    matrix = np.array([[each.get(key, 0.0) for each in polynomials] for key in monomials])
    have, want = matrix[:, : len(given)], matrix[:, len(given) :]
    want = want if weights is None else want @ weights[:, None]
    solution = np.asarray(np.linalg.lstsq(have, want)[0], float)
    return solution if abs(have @ solution - want).max() <= _EXACT * abs(want).max() else None


def have_one_scale(first: Encoder, second: Encoder, name: str) -> bool:
    """Whether a parameter has the same offsets in both and, unless it is constant, one link."""
    offsets = [set(each.terms.get(offset_of(name), ())) for each in (first, second)]
    constant = first.terms.get(name, [INTERCEPT]) == [INTERCEPT] and not offsets[0]
    return offsets[0] == offsets[1] and (
        constant or first.model.link(name) == second.model.link(name)
    )


def is_nested(small: Encoder, large: Encoder) -> bool:
    """Whether the small model is the large one with some of its coefficients fixed."""
    a, b = small.model, large.model
    if a.exposure not in (0, b.exposure) or (a.uses("collapse") and a.bound_shape != b.bound_shape):
        return False
    fixed = LinearPredictor(a, small.terms).fixed
    for name, given in a.parameters.items():
        if not have_one_scale(small, large, name):
            return False
        if name not in b.free:
            if given != b.parameters[name]:
                return False
            continue
        # A positive parameter reaches zero only as a constant runs off under its link.
        at_zero = np.ones(1) if PARAMETERS[name].positive else np.zeros(1)
        weights = None if name in a.free else fixed.get(name, at_zero)
        columns = small.design.columns.get(name, [CONSTANT])
        if combination(columns, small.design, name, large.design, weights) is None:
            return False
    return True
