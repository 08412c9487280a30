"""Lemma 1 as an estimator: the simple model from the share of upper choices and the mean time."""

from functools import partial, reduce

import numpy as np

from ...data_schema.errors import ModelError
from ...data_schema.rows import UPPER, Floats
from ...data_schema.spec.model import Model
from ...data_schema.spec.recording import Recording
from ..data.block import Block
from ..families.diffusion.start_values import lemma1
from ..likelihood.objective import Order, Sums, by_cluster
from ..model.workspace import Workspace
from .diagnostics import Diagnosis, Estimation
from .optimize import Optimum
from .problem import Problem


def require_simple(model: Model) -> None:
    simple = Model().parameters | {"sigma1": model.parameters["sigma1"]}
    fixed_noise = isinstance(simple["sigma1"], float)
    if (
        model.parameters != simple
        or not fixed_noise
        or model.step
        or model.recording != Recording()
    ):
        raise ModelError(
            'Lemma 1 estimates only the model "simple": mu1 and bound, without covariates, '
            "in continuous time, and with no window, deadline or resolution."
        )


def _outcomes(block: Block) -> Floats:
    return np.stack([block.choice == UPPER, block.time])


def _total(block: Block, _: Workspace) -> Floats:
    return _outcomes(block) @ block.row_weight


def _deviations(means: Floats, block: Block, _: Workspace) -> Sums:
    """Sums of the moments' deviations from their means, in the role of scores."""
    deviations = _outcomes(block) - means[:, None]
    weighted = deviations * block.row_weight
    meat = (weighted if block.weight is None else weighted * block.weight) @ deviations.T
    clusters = None if block.cluster is None else by_cluster(block.cluster, weighted.T)
    return Sums(0.0, 0.0, weighted.sum(1), meat=meat, clusters=clusters)


def by_lemma1(problem: Problem) -> Estimation:
    """The covariance is the moments' own, carried over by the delta method."""
    objective, predictor = problem.full(), problem.predictor
    require_simple(predictor.model)  # Its filter may have become a window.
    means = np.sum(list(problem.storage.map(_total)), axis=0) / objective.total_weight

    def theta(moments: Floats) -> Floats:
        return predictor.linked(np.array(lemma1(moments[0], moments[1], predictor.model.sigma1)))

    deltas = 1e-5 * np.array([min(means[0], 1 - means[0]), means[1]])
    jacobian = np.stack([theta(means + d) - theta(means - d) for d in np.diag(deltas)], 1)
    sums = reduce(Sums.plus, problem.storage.map(partial(_deviations, means)))
    bread, none = jacobian / (2 * deltas * objective.total_weight), np.zeros(2, bool)
    diagnosis = Diagnosis(bread, none, [], none)
    value = objective(theta(means), Order.VALUE).value
    return Estimation(objective, Optimum(theta(means), sums, np.nan), diagnosis, value)
