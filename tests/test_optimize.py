"""The optimiser, on functions whose maximum is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from ddm_engine.engine.estimation.optimize import OPTIMIZERS, SETTLED, maximize, refine
from ddm_engine.engine.likelihood.objective import Order, Sums
from ddm_engine.engine.numerics.arithmetic import InfeasibleError


@dataclass
class Known:
    """A function of two coefficients, whose scores are said to have unit spread."""

    function: Callable
    total_weight = per_weight = 1.0
    has_link = np.zeros(2, bool)
    calls: int = 0

    def __call__(self, theta, order):
        self.calls += 1
        value, gradient = self.function(theta)
        steps = 1e-6 * np.eye(2) if order == Order.HESSIAN else []
        falls = [(self.function(theta - d)[1] - self.function(theta + d)[1]) / 2e-6 for d in steps]
        return Sums(value, 1.0, gradient, np.eye(2), np.array(falls))


def banana(theta):
    return -rosen(theta), -rosen_der(theta)


def walled(theta):
    """The maximum is at (0.01, 2), right beside a wall."""
    if theta[0] <= 0:
        raise InfeasibleError
    value = np.log(theta[0]) - 100 * theta[0] - (theta[1] - 2) ** 2
    return value, np.array([1 / theta[0] - 100, 4 - 2 * theta[1]])


@pytest.mark.parametrize("method", OPTIMIZERS)
@pytest.mark.parametrize(
    ("function", "start", "best"), [(banana, [-1.2, 1], [1, 1]), (walled, [3.0, -4], [0.01, 2])]
)
def test_a_search_and_its_refinement_reach_the_maximum(function, start, best, method):
    target = Known(function)
    found = refine(target, target, maximize(target, np.array(start), 1e-3, method).theta, 1e-8)
    assert found.theta == pytest.approx(best, abs=1e-3)
    assert found.distance < SETTLED
    assert method != "bfgs" or target.calls < 100


def test_a_known_hessian_of_a_parabola_needs_one_step():
    matrix = np.array([[900.0, 30], [30, 2]])
    target = Known(lambda theta: (-theta @ matrix @ theta / 2, -matrix @ theta))
    found = refine(target, target, np.array([1e-3, 1e-2]), 1e-9)
    assert found.theta == pytest.approx([0, 0], abs=1e-10)
    assert found.sums.information == pytest.approx(matrix)
    assert target.calls == 3


def test_a_search_ends_where_it_is_told_to():
    found = maximize(Known(banana), np.array([-1.2, 1]), 1e-6, stop=lambda theta, _: theta[0] > 0)
    assert 0 < found.theta[0] < 0.7
