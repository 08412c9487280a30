"""The laws of responses that are no decisions: lapses, guesses, and those of idle people.

Each has a choice that is independent of its time, and a time in closed form. The time's law is
given by its cumulative hazard H = -log(1 - F), which keeps its digits in both tails.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...data_schema.rows import LOWER, UNDECIDED, UPPER, Choices, Floats, Ints
from ...data_schema.spec.parameters import Contaminant
from ...data_schema.spec.recording import ON_EDGE
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.autodiff import Dual
from ..numerics.quadrature import gauss
from .outcomes import Chances, Draws, OfValues, Outcomes
from .recorded import Recorded

MIXTURE_COUNTER = 0xFFFFFFF0
"""The place in each row's random stream that mixtures draw from. Its first number says which law
the row follows, and the next two give a contaminant's choice and time."""
_MEAN_NODES = 32
_LOG_2 = float(np.log(2))
_LEAST_SURVIVAL = 1e-300


_LARGEST_EXPONENT = 200.0
"""A hazard of e to this power is as good as infinite, and its slopes are still finite."""


class TimeLaw(Protocol):
    """A law of x, which is the time over the law's own scale."""

    def hazard(self, x: Dual, shape: Dual) -> Dual: ...

    def inverse(self, hazard: Dual, shape: Dual) -> Dual: ...

    def log_density(self, x: Dual, shape: Dual) -> Dual: ...


class Uniform:
    """Lapses, on (0, 1]."""

    def hazard(self, x: Dual, shape: Dual) -> Dual:
        return -ad.log(ad.clip(1 - x, _LEAST_SURVIVAL))

    def inverse(self, hazard: Dual, shape: Dual) -> Dual:
        return -ad.expm1(-hazard)

    def log_density(self, x: Dual, shape: Dual) -> Dual:
        """A new row may come later than the span of the rows that were fitted."""
        return Dual(np.where(x.value <= 1 + ON_EDGE, 0.0, -np.inf))


class Gompertz:
    """Guesses, with median 1: H = log(2) (e^(shape x) - 1) / (e^shape - 1).

    The shape takes it from exponential, through nearly flat, to a narrow bell. Its tail ends
    sharply, and so leaves the first decisions to settle ndt.
    """

    def _rate(self, shape: Dual) -> Dual:
        return ad.expm1(ad.clip(shape, 0, _LARGEST_EXPONENT / 2)) ** -1 * _LOG_2

    def _exponent(self, x: Dual, shape: Dual) -> Dual:
        return ad.clip(shape * x, 0, _LARGEST_EXPONENT)

    def hazard(self, x: Dual, shape: Dual) -> Dual:
        return self._rate(shape) * ad.expm1(self._exponent(x, shape))

    def inverse(self, hazard: Dual, shape: Dual) -> Dual:
        return ad.log1p(hazard / self._rate(shape)) / shape

    def log_density(self, x: Dual, shape: Dual) -> Dual:
        return ad.log(self._rate(shape) * shape) + self._exponent(x, shape) - self.hazard(x, shape)


class LogLogistic:
    """Idle times, with median 1: H = log(1 + x^(2 + shape)). Its tail makes no time a surprise."""

    def hazard(self, x: Dual, shape: Dual) -> Dual:
        power = (shape + 2) * ad.log(ad.clip(x, _LEAST_SURVIVAL))
        hazard = np.logaddexp(0.0, power.value)
        return power.chain(hazard, np.exp(power.value - hazard))

    def inverse(self, hazard: Dual, shape: Dual) -> Dual:
        return ad.exp(ad.log(ad.expm1(hazard)) / (shape + 2))

    def log_density(self, x: Dual, shape: Dual) -> Dual:
        return ad.log(shape + 2) + (shape + 1) * ad.log(x) - self.hazard(x, shape) * 2


@dataclass(frozen=True)
class ContaminantLaw:
    """`Responses` with one of these laws. On the discrete clock, a time counts as its step."""

    law: TimeLaw
    step: float
    kind: Contaminant | None
    """The parameters of the time and of the choice. None: lapses, with even chances."""
    span: float = 0.0
    """The scale of lapses."""

    def _scale_and_shape(self, values: ParameterValues, pattern: Ints | None = None) -> list[Dual]:
        if self.kind is None:
            return [Dual(np.array([self.span])), Dual(np.zeros(1))]
        return [values.natural(name).take(pattern) for name in (self.kind.time, self.kind.shape)]

    def _log_choices(self, values: ParameterValues) -> Dual:
        """Of shape (patterns, choices)."""
        upper = values.natural(self.kind.upper) if self.kind else Dual(np.array([0.5]))
        return ad.log(ad.where(np.arange(2) == UPPER, upper[:, None], 1 - upper[:, None]))

    def _log_own_choice(self, values: ParameterValues, rows: Outcomes) -> Dual:
        logs = self._log_choices(values)
        if len(logs.value) == 1:
            return logs[0][rows.choice]
        return logs[
            np.arange(len(rows.time)) if rows.pattern is None else rows.pattern, rows.choice
        ]

    def _stretch(
        self,
        values: ParameterValues,
        pattern: Ints | None,
        after: ArrayLike,
        until: ArrayLike | None,
    ) -> tuple[Dual, Dual]:
        """The hazard up to `after`, and the share of those left who respond by `until`."""
        scale, shape = self._scale_and_shape(values, pattern)
        before = self.law.hazard(scale**-1 * after, shape)
        if until is None:
            return before, Dual(np.ones(1))
        return before, -ad.expm1(before - self.law.hazard(scale**-1 * until, shape))

    def log_density(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        if self.step:
            return self.log_interval(values, rows._replace(since=rows.time - self.step), work)
        scale, shape = self._scale_and_shape(values, rows.pattern)
        log_time = self.law.log_density(scale**-1 * rows.time, shape) - ad.log(scale)
        return log_time + self._log_own_choice(values, rows)

    def log_interval(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> Dual:
        assert rows.since is not None
        before, share = self._stretch(values, rows.pattern, rows.since, rows.time)
        return ad.log(share) - before + self._log_own_choice(values, rows)

    def log_survival(self, values: ParameterValues, limit: float, work: Workspace) -> Dual:
        return -self._stretch(values, None, limit, None)[0]

    def quantile(
        self, values: ParameterValues, after: float, until: float | None, level: Floats
    ) -> Dual:
        """Among the times in this stretch. `level` broadcasts against the patterns."""
        before, share = self._stretch(values, None, after, until)
        scale, shape = self._scale_and_shape(values)
        return self.law.inverse(before - ad.log1p(share * -level), shape) * scale

    def between(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        """A mean is the integral of the quantiles, which are smooth in the arcsine of the level.

        Counting a time as its step adds half a step to it.
        """
        after = np.floor(after / self.step + ON_EDGE) * self.step if self.step else after
        before, share = self._stretch(values, None, after, until)
        nodes, weights = gauss(_MEAN_NODES)
        times = self.quantile(values, after, until, np.sin(np.pi / 2 * nodes[:, None]) ** 2)
        mean = times.linear(lambda x: (weights * np.pi / 2 * np.sin(np.pi * nodes)) @ x)
        log_mass = (ad.log(share) - before)[:, None] + self._log_choices(values)
        return Chances(log_mass, mean[:, None] + self.step / 2)

    def chances(
        self, values: ParameterValues, after: float, until: float | None, work: Workspace
    ) -> Chances:
        """None comes at time 0."""
        return self.between(values, after, until, work)

    def per_row(
        self, function: OfValues, values: ParameterValues, pattern: Ints | None, work: Workspace
    ) -> Dual:
        return function(values).take(pattern)


@dataclass(frozen=True)
class RecordedContaminant(Recorded):
    """A window may hold next to none of a law, so a row is drawn directly and not again."""

    inner: ContaminantLaw

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        _, coin, place, _ = draws.uniforms(MIXTURE_COUNTER)
        chances = self.chances(values, 0.0, Workspace(draws.device))
        shares = np.exp(chances.scaled(-chances.log_total).log_mass.value)
        choice = np.where(coin < shares[:, UPPER], UPPER, LOWER).astype(np.int8)
        time = self.inner.quantile(values, self.recording.after, self.recording.until, place).value
        if step := self.inner.step:
            time = np.ceil(time / step) * step
        if self.recording.deadline:
            undecided = coin > shares.sum(1)
            choice[undecided], time[undecided] = UNDECIDED, np.nan
        return choice, time
