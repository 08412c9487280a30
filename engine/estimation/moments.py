"""Lemma 1 as an estimator: the simple model from the share of upper choices and the mean time."""

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.rows import UPPER
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..families.diffusion.start_values import lemma1
from ..likelihood.objective import Depth, Sums, by_cluster
from ..numerics.autodiff import Floats
from ..runtime.device import Cpu
from .diagnostics import Diagnosis
from .mle import Estimation, Problem
from .optimize import Summit


def require_simple(model: Model) -> None:
    simple = Model().parameters | {"sigma1": model.parameters["sigma1"]}
    fixed_noise = isinstance(simple["sigma1"], float)
    if model.parameters != simple or not fixed_noise or model.step or model.limit:
        raise ModelError(
            'Lemma 1 estimates only the model "simple": mu1 and bound, without covariates, '
            "in continuous time, and with no window or deadline."
        )


def _outcomes(block: Block) -> Floats:
    return np.stack([block.side == UPPER, block.time])


def _total(block: Block, _: Cpu) -> Floats:
    return _outcomes(block) @ block.mass


class _Deviations:
    """Sums of the moments' deviations from their means, in the role of scores."""

    def __init__(self, means: Floats) -> None:
        self.means = means

    def __call__(self, block: Block, _: Cpu) -> Sums:
        deviations, none = _outcomes(block) - self.means[:, None], np.zeros(0)
        weighted = deviations * block.mass
        meat = (weighted if block.weight is None else weighted * block.weight) @ deviations.T
        clusters = None if block.cluster is None else by_cluster(block.cluster, weighted.T)
        return Sums(0.0, 0.0, none, none, none, meat, clusters)


def estimate(problem: Problem) -> Estimation:
    """The covariance is the moments' own, carried over by the delta method."""
    objective = problem.full
    noise = float(objective.layout.model.sigma1)
    means = np.sum(list(problem.sample.map(_total)), axis=0) / objective.mass

    def theta(moments: Floats) -> Floats:
        return objective.layout.linked(np.array(lemma1(moments[0], moments[1], noise)))

    deltas = 1e-5 * np.array([min(means[0], 1 - means[0]), means[1]])
    jacobian = np.stack([theta(means + d) - theta(means - d) for d in np.diag(deltas)], 1) / (
        2 * deltas
    )
    first, *rest = problem.sample.map(_Deviations(means))
    summit = Summit(theta(means), sum(rest, first), 0.0)
    diagnosis = Diagnosis(True, jacobian / objective.mass, np.zeros(2, bool), [])
    return Estimation(objective, summit, diagnosis, objective(summit.theta, Depth.VALUE).value)
