"""What an analyst would use in place of the model, to predict a choice from the same inputs.

Each takes the training rows' inputs `x`, of shape (inputs, rows), their choices `y` and weights. It
gives the chance of the upper choice for `new` rows. Row 0 of the inputs is the intercept.
"""

import numpy as np

from ...data_schema.rows import Floats, Mask

_RIDGE = 0.01
"""Keeps a logit finite where a covariate separates the choices."""
_LEAVES, _ROWS_IN_LEAF, _SHRINKAGE, _MOST_TREES = 8, 100, 10.0, 300
"""Small, shrunken trees suit rare choices. A part of the training rows chooses their number."""


_STOPPING_SHARE, _FIXED_TREES = 0.2, 30
"""That part of the rows, and the number of trees where no part can be spared."""


def constant_chances(x: Floats, y: Mask, weight: Floats, new: Floats) -> Floats:
    return np.full(new.shape[1], np.average(y, weights=weight))


def logit_chances(x: Floats, y: Mask, weight: Floats, new: Floats) -> Floats:
    """scikit-learn has this too, but takes longer to import than all the rest takes to run."""
    from scipy.optimize import root
    from scipy.special import expit, logit

    ridge, start = np.diag(np.full(len(x), _RIDGE)), np.zeros(len(x))
    ridge[0, 0], start[0] = 0.0, logit(np.average(y, weights=weight))

    def score(beta: Floats) -> Floats:
        return np.asarray(x @ (weight * (y - expit(beta @ x))) - ridge @ beta)

    def hessian(beta: Floats) -> Floats:
        return np.asarray(-(x * (weight * expit(beta @ x) * expit(-beta @ x))) @ x.T - ridge)

    return np.asarray(expit(root(score, start, jac=hessian, tol=1e-5).x @ new))


def tree_chances(x: Floats, y: Mask, weight: Floats, new: Floats) -> Floats:
    """By scikit-learn's boosted trees. No part can be spared of counted rows, or of few clicks."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    stops_early = bool(min(y.sum(), (~y).sum()) >= _ROWS_IN_LEAF and np.isclose(weight.mean(), 1))
    trees = HistGradientBoostingClassifier(
        max_iter=_MOST_TREES if stops_early else _FIXED_TREES,
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=max(int(_ROWS_IN_LEAF / weight.mean()), 1),
        l2_regularization=_SHRINKAGE,
        early_stopping=stops_early,
        validation_fraction=_STOPPING_SHARE,
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):  # Its threads spin, and stall on a busy machine.
        return np.asarray(trees.fit(x.T, y, weight).predict_proba(new.T)[:, 1])


BASELINES = {"logit": logit_chances, "trees": tree_chances, "constant": constant_chances}
