"""From an optimum in standardised coefficients to the record of a fit."""

import platform

import numba
import numpy as np
import scipy

from ... import __version__
from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import DataError
from ...data_schema.fit_file import Estimate, FitRecord
from ..data.block import Scaling
from ..numerics.autodiff import Floats
from .mle import Estimation, Problem
from .options import FitSettings


def analytic_covariance(found: Estimation, kind: str, notes: list[str]) -> Floats:
    """The sampling covariance of the standardised coefficients."""
    bread, sums = found.diagnosis.bread, found.summit.sums
    if kind != "cluster" or sums.clusters is None:
        return bread if kind == "hessian" else bread @ sums.meat @ bread.T
    scores = sums.clusters[1]
    if (count := len(scores)) < 2:
        raise DataError("Clustered standard errors need at least two clusters, and there is one.")
    if count < max(30, len(bread) + 1):
        notes.append(f"With only {count} clusters, the standard errors are likely to be too small.")
    return bread @ scores.T @ scores @ bread.T * count / (count - 1)


def _root(variance: float) -> float:
    return float(np.sqrt(max(variance, 0.0)))


def _as_shown(
    found: Estimation, covariance: Floats, scaling: Scaling
) -> tuple[dict[str, Estimate], Floats]:
    """The estimates on their own scales, and their covariance with any Monte Carlo error."""
    values, slopes = scaling.layout.reported(scaling.matrix @ found.summit.theta)
    jacobian = slopes[:, None] * scaling.matrix
    noise = None if found.monte_carlo is None else jacobian @ found.monte_carlo @ jacobian.T
    shown = np.nan_to_num(jacobian @ covariance @ jacobian.T + (0 if noise is None else noise))
    estimates = {
        name: Estimate(float(values[j]), None)
        if found.diagnosis.unsure[j]
        else Estimate(
            float(values[j]), _root(shown[j, j]), None if noise is None else _root(noise[j, j])
        )
        for j, name in enumerate(scaling.layout.names)
    }
    return estimates, (shown + shown.T) / 2


def record_of(
    problem: Problem, found: Estimation, covariance: Floats, encoder: Encoder, settings: FitSettings
) -> FitRecord:
    """Its time, notes and check are the caller's to fill in."""
    census = problem.data.census
    estimates, shown = _as_shown(found, covariance, problem.data.scaling)
    versions = {"ddm-engine": __version__, "python": platform.python_version()}
    return FitRecord(
        converged=found.diagnosis.converged,
        method=settings.method,
        device=problem.device.name,
        optimizer=settings.optimizer,
        n=int(census.count) if census.count % 1 == 0 else census.count,
        rows=census.rows,
        left_out=dict(census.left_out),
        log_likelihood=found.log_likelihood,
        seconds=0.0,
        estimates=estimates,
        covariance_kind=settings.error_kind(encoder.model),
        covariance=shown.tolist(),
        weighted=settings.weighted(encoder.model),
        latest_time=census.latest,
        data_digest=f"{census.digest:016x}",
        simulated_example=False,
        seed=int(settings.seed),
        versions=versions | {module.__name__: module.__version__ for module in (np, scipy, numba)},
        encoder=encoder,
        simulation=found.simulation,
    )
