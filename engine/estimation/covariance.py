"""Standard errors from the sums at an optimum: by the Hessian, the sandwich, or clusters."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.fit_file import Note
from ...data_schema.names import listed
from ...data_schema.rows import Floats
from ..likelihood.objective import Order
from ..model.predictors import Scaling
from ..model.workspace import Accuracy, Workspace
from ..numerics.linalg import whitener
from .candidate import Candidate
from .diagnostics import Estimation

_FEW_CLUSTERS = 30
"""Below this, clustered errors are known to be too small."""
_BLIND = 1e-3
"""Where clusters show under this share of the variance that rows do, they cannot show any."""
_NOTICEABLE = 0.1
"""An estimate is named if so much of its variance has to come from the rows."""
_HIDDEN_DOUBT = {"guess": 2.0, "idle": 2.0, "lapse": 0.5}
"""The standard deviation of the number of contaminants among the decisions, as a multiple of it.
Lapses show on both sides of the decisions, and the others on one side only."""


def analytic_covariance(found: Estimation, kind: str) -> tuple[str, Floats, list[Note]]:
    """The kind that was really computed, and the covariance of the scaled coefficients."""
    bread, sums, notes = found.diagnosis.bread, found.optimum.sums, []
    if kind == "bootstrap":
        kind = "cluster" if sums.clusters else "sandwich"
        text = f"A fit that did not converge has no bootstrap, so these are {kind} standard errors."
        notes.append(Note("no_bootstrap", text))
    if kind != "cluster":
        return kind, bread if kind == "hessian" else bread @ sums.meat @ bread.T, notes
    assert sums.clusters is not None
    moves = sums.clusters[1] @ bread.T
    if (count := len(moves)) < 2:
        raise DataError("Clustered standard errors need at least two clusters, and there is one.")
    if count < max(_FEW_CLUSTERS, len(bread) + 1):
        text = f"With only {count} clusters, the standard errors are likely to be too small."
        notes.append(Note("few_clusters", text))
    return kind, moves.T @ moves * count / (count - 1), notes


def doubt_about(fitted: Candidate, share: str) -> Floats:
    """The covariance that comes from not knowing the law of a contaminant that was added.

    Where it lies apart, the data shows it. How much of it lies among the decisions rests on its
    assumed form, and more rows do not settle that. So this follows from the move that the
    estimates would make if those hidden rows were taken out of the data.
    """
    problem, block = fitted.problem, fitted.problem.data.pilot
    other = np.exp(-fitted.losses_without(share))
    scale = problem.data.summary.total_weight / block.row_weight.sum()
    hidden = replace(block, count=block.count * scale * other * (1 - other))
    work, theta = Workspace(problem.device, Accuracy.ROUGH), fitted.found.optimum.theta
    pull = problem.full().units(theta, Order.GRADIENT, hidden, work).gradient
    move = _HIDDEN_DOUBT[share] * fitted.found.diagnosis.bread @ pull
    return np.outer(move, move)


def with_row_variance(
    found: Estimation, covariance: Floats, scaling: Scaling
) -> tuple[Floats, list[Note]]:
    """A clustered covariance, with that of independent rows where clusters can show none.

    A term that only one cluster has is fitted so that its scores add up to zero in that cluster,
    as they do in all others. Its clustered variance is then zero, whatever the data.
    """
    bread, sums = found.diagnosis.bread, found.optimum.sums
    assert sums.clusters is not None
    basis = whitener(sums.meat)
    scores = sums.clusters[1] @ basis
    ratios, axes = np.linalg.eigh(scores.T @ scores)
    moves = bread @ sums.meat @ basis @ axes[:, ratios < _BLIND]
    whole = covariance + moves @ moves.T
    to_beta = scaling.matrix
    from_rows = ((to_beta @ moves) ** 2).sum(1) > _NOTICEABLE * np.diag(to_beta @ whole @ to_beta.T)
    if not from_rows.any():
        return whole, []
    named = listed(compress(scaling.predictor.names, from_rows), 4)
    text = (
        f"Clusters cannot show the errors of {named}, since too few clusters inform them. Those "
        "errors treat rows as independent, and hold only for the clusters that are in the data."
    )
    return whole, [Note("within_clusters", text)]
