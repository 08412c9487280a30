"""Arrays that carry their derivatives by each estimated parameter (forward differentiation).

`kernels/exact/dual.py` does the same for single numbers inside compiled code, where each
derivative has a fixed SIMD lane. Here derivatives go by name, and only those in use cost anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ...data_schema.rows import Floats
from ...kernels.paths import jobs
from .arrays import stretched


class Dual:
    """`slopes[name]` broadcasts against `value`. A missing name means a slope of zero."""

    __slots__ = ("slopes", "value")
    __array_ufunc__ = None  # So that `array * dual` comes to __rmul__.

    def __init__(self, value: Any, slopes: dict[str, Any] | None = None) -> None:
        self.value: Floats = value
        self.slopes: dict[str, Any] = slopes or {}

    @property
    def is_zero(self) -> bool:
        """Whether this is zero everywhere, and stays so when the estimates move."""
        return not (self.slopes or np.any(self.value))

    def chain(self, value: Any, slope: Any) -> Dual:
        """The result of a function with this value and slope here."""
        return Dual(value, {name: slope * inner for name, inner in self.slopes.items()})

    def linear(self, function: Callable[[Any], Any]) -> Dual:
        """Apply a linear map, such as a sum, a reshape or an index."""
        shape = np.shape(self.value)
        slopes = {name: function(stretched(x, shape)) for name, x in self.slopes.items()}
        return Dual(function(self.value), slopes)

    def __getitem__(self, index: Any) -> Dual:
        return self.linear(lambda x: x[index])

    def take(self, index: Any) -> Dual:
        """The entries at an index, or all for None. One entry stands for all, and stays one."""
        return self if index is None or len(self.value) == 1 else self[index]

    def broadcast(self, *shape: int) -> Dual:
        return self.linear(lambda x: stretched(x, shape))

    def sum(self, axis: int) -> Dual:
        return self.linear(lambda x: x.sum(axis))

    def __add__(self, other: Any) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slopes)
        slopes = dict(self.slopes)
        for name, slope in other.slopes.items():
            slopes[name] = slopes[name] + slope if name in slopes else slope
        return Dual(self.value + other.value, slopes)

    def __mul__(self, other: Any) -> Dual:
        if not isinstance(other, Dual):
            return self.chain(self.value * other, other)
        return self.chain(self.value * other.value, other.value) + other.chain(0.0, self.value)

    def __neg__(self) -> Dual:
        return self * -1.0

    def __sub__(self, other: Any) -> Dual:
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> Dual:
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> Dual:
        return self.__mul__(other**-1 if isinstance(other, Dual) else 1 / other)

    def __pow__(self, power: float) -> Dual:
        return self.chain(self.value**power, self.slopes and power * self.value ** (power - 1))

    __radd__ = __add__
    __rmul__ = __mul__


def exp(x: Dual) -> Dual:
    value = np.exp(x.value)
    return x.chain(value, value)


def expm1(x: Dual) -> Dual:
    return x.chain(np.expm1(x.value), np.exp(x.value) if x.slopes else 0.0)


def log(x: Dual) -> Dual:
    """A value of zero or less gives -inf, with no slope."""
    inverse = np.where(x.value > 0, 1 / x.value, 0.0) if x.slopes else 0.0
    return x.chain(np.log(np.maximum(x.value, 0.0)), inverse)


def log1p(x: Dual) -> Dual:
    return x.chain(np.log1p(x.value), 1 / (1 + x.value))


def tanh(x: Dual) -> Dual:
    value = np.tanh(x.value)
    return x.chain(value, 1 - value**2)


def growth(x: Dual) -> Dual:
    """(e^x - 1) / x."""
    v = np.asarray(x.value)
    value = jobs.growth(v)
    slope = np.where(abs(v) < 1e-5, 0.5 + v / 3, value + (1 - value) / np.where(v, v, 1))
    return x.chain(value, slope)


def log_normal_cdf(x: Dual) -> Dual:
    from scipy.special import log_ndtr

    value = log_ndtr(x.value)
    return x.chain(value, np.exp(np.minimum(-(x.value**2) / 2 - value, 30)) / np.sqrt(2 * np.pi))


def where(condition: Any, a: Dual, b: Dual | float) -> Dual:
    b = b if isinstance(b, Dual) else Dual(b)
    both = {k: (a.slopes.get(k, 0.0), b.slopes.get(k, 0.0)) for k in a.slopes | b.slopes}
    slopes = {name: np.where(condition, *pair) for name, pair in both.items()}
    return Dual(np.where(condition, a.value, b.value), slopes)


def clip(x: Dual, low: float, high: float = np.inf) -> Dual:
    return x.chain(np.clip(x.value, low, high), (x.value > low) & (x.value < high))


def log_sum(x: Dual, axis: int) -> Dual:
    """log(sum(exp(x)))."""
    top = np.maximum(x.value.max(axis, keepdims=True), -1e300)
    return log(exp(x - top).sum(axis)) + Dual(top.squeeze(axis))


def log_add(*terms: Dual) -> Dual:
    """log(exp(a) + exp(b) + ...)."""
    top = reduce(np.maximum, (x.value for x in terms), np.full((), -1e300))
    sizes = [np.exp(x.value - top) for x in terms]
    total = reduce(np.add, sizes)
    shares = [size / np.maximum(total, 1e-300) for size in sizes]
    return compose(np.log(total) + top, shares, terms)


def compose(value: Any, partials: Iterable[Floats], arguments: Sequence[Dual]) -> Dual:
    """A function's value, given its partial derivatives by each argument."""
    result = Dual(0.0)
    for partial, argument in zip(partials, arguments, strict=True):
        if argument.slopes:
            result = result + argument.chain(0.0, partial)
    return Dual(value, result.slopes)


def concatenate(parts: Sequence[Dual]) -> Dual:
    """Along the first axis."""
    if len(parts) == 1:
        return parts[0]
    ends = np.cumsum([0, *(len(part.value) for part in parts)])
    return scatter(ends[-1], [(slice(*ends[i : i + 2]), part) for i, part in enumerate(parts)])


def scatter(size: int, parts: Sequence[tuple[Any, Dual]], fill: float = -np.inf) -> Dual:
    """An array with each part put at its index along the first axis."""
    shape = (size, *np.shape(parts[0][1].value)[1:])
    out = Dual(np.full(shape, fill))
    for index, part in parts:
        out.value[index] = part.value
        for name, slope in part.slopes.items():
            if name not in out.slopes:
                out.slopes[name] = np.zeros(shape)
            out.slopes[name][index] = slope
    return out


def channels(x: Dual, names: Sequence[str]) -> Floats:
    """The value, and then the slope by each name, along a new first axis."""
    out = np.empty((1 + len(names), *np.shape(x.value)))
    out[0] = x.value
    for row, name in enumerate(names, 1):
        out[row] = x.slopes.get(name, 0.0)
    return out


def from_channels(rows: Floats, names: Sequence[str]) -> Dual:
    return Dual(rows[0], dict(zip(names, rows[1:], strict=False)))
