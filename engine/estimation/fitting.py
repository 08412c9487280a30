"""The steps of one fit: read the rows, estimate, find the errors, check, and record."""

import platform
import time

import numba
import numpy as np
import scipy

from ... import __version__
from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import DataError
from ...data_schema.fit_file import Estimate, FitRecord, Note, SavedDesign, Status
from ...data_schema.io.sources import Source
from ...data_schema.rows import Floats
from ...data_schema.spec.model import Model
from ..data.oversample import SamplePlan, gather_sample
from ..data.reader import BlockReader
from ..data.scan import gather
from ..data.shards import gather_on
from ..model.predictors import Scaling
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.dask import DaskCluster
from ..runtime.device import Device
from .bootstrap import DRAWS, bootstrap_covariance, workers_for
from .diagnostics import Estimation, status_of
from .influence import dominant_rows
from .information import condition_number
from .mle import exact_mle
from .moments import by_lemma1
from .options import FitOptions
from .path_check import Check, path_check
from .problem import Problem
from .simulated_mle import simulated_mle

_FEW_CLUSTERS = 30
"""Below this, clustered errors are known to be too small."""


def fit_rows(
    source: Source, model: Model, options: FitOptions, device: Device, dask: DaskCluster | None
) -> FitRecord:
    started, notes = time.perf_counter(), list[Note]()
    progress.stage("Reading")
    reader = BlockReader(Encoder.learn(source, model), options.budget)
    bootstraps = (kind := options.error_kind(model)) == "bootstrap"
    if options.sample:
        plan = SamplePlan(options.sample, options.upper_share, options.seed)
        rows = gather_sample(source, reader, plan, device, notes)
    elif dask:
        rows = gather_on(dask, source, reader, device, bootstraps)
    else:
        rows = gather(source, reader, device)
    problem = Problem(*rows, device, options.optimizer)
    summary, slow = problem.data.summary, options.method == "simulated" or bootstraps
    job = (model, options.portable, summary, __version__)
    checkpoint = Checkpoint(options.checkpoint, *job) if slow else Checkpoint(None)

    if options.method == "simulated":
        found = simulated_mle(problem, options, checkpoint)
    else:
        found = by_lemma1(problem) if options.method == "lemma1" else exact_mle(problem)
    if bootstraps and found.converged:
        workers, draws = workers_for(problem.storage, device, dask), options.bootstrap or DRAWS
        covariance, remarks = bootstrap_covariance(found, draws, options.seed, workers, checkpoint)
    else:
        kind, covariance, remarks = _analytic_covariance(found, kind)
    check, findings = _examine(problem, found, options)
    notes += [*found.diagnosis.notes, *remarks, *findings]
    estimates, shown = _as_shown(found, covariance, problem.data.scaling)
    checkpoint.remove()

    status, (_, sums, distance) = status_of(notes), found.optimum
    versions = {"ddm-engine": __version__, "python": platform.python_version()}
    return FitRecord(
        converged=status.converged,
        status=status,
        gradient_norm=float(distance) if np.isfinite(distance) else None,
        condition_number=condition_number(sums) if len(sums.information) else None,
        method=options.method,
        device=device.name,
        optimizer=options.optimizer,
        n=int(summary.count) if summary.count % 1 == 0 else summary.count,
        rows=summary.rows,
        left_out=dict(summary.left_out),
        log_likelihood=found.log_likelihood,
        seconds=time.perf_counter() - started,
        estimates=estimates,
        covariance_kind=kind,
        covariance=shown.tolist(),
        weighted=options.weighted(model),
        latest_time=summary.latest,
        data_digest=f"{summary.digest:016x}",
        simulated_example=False,
        seed=int(options.seed),
        versions=versions | {module.__name__: module.__version__ for module in (np, scipy, numba)},
        notes=[note.text for note in notes],
        note_codes=[str(note.code) for note in notes],
        simulation={name: np.asarray(x).item() for name, x in found.simulation.items()},
        check=check,
        model=model,
        design=SavedDesign.of(reader.encoder),
    )


def _analytic_covariance(found: Estimation, kind: str) -> tuple[str, Floats, list[Note]]:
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


def _examine(problem: Problem, found: Estimation, options: FitOptions) -> tuple[Check, list[Note]]:
    """Look for rows that dominate an exact fit, and check it against simulated paths."""
    if options.method != "exact":
        return {}, []
    notes = dominant_rows(problem, found.optimum.theta)
    if not (options.check and found.converged):
        return {}, notes
    progress.stage("Checking against simulated paths")
    check = path_check(problem, found.optimum.theta, options.seed)
    if not check["agrees"]:
        text = "Simulated paths do not confirm the exact likelihood: do not trust this fit."
        notes.append(Note(Status.CHECK_FAILED, text))
    return check, notes


def _as_shown(
    found: Estimation, covariance: Floats, scaling: Scaling
) -> tuple[dict[str, Estimate], Floats]:
    """The estimates on their own scales, and their covariance with any Monte Carlo error."""

    def error(matrix: Floats | None, j: int) -> float | None:
        if matrix is None or found.diagnosis.unsure[j]:
            return None
        return float(np.sqrt(max(matrix[j, j], 0)))

    values, slopes = scaling.predictor.reported(scaling.matrix @ found.optimum.theta)
    jacobian = slopes[:, None] * scaling.matrix
    noise = None if found.monte_carlo is None else jacobian @ found.monte_carlo @ jacobian.T
    shown = np.nan_to_num(jacobian @ covariance @ jacobian.T + (0 if noise is None else noise))
    estimates = (Estimate(float(x), error(shown, j), error(noise, j)) for j, x in enumerate(values))
    return dict(zip(scaling.predictor.names, estimates, strict=True)), (shown + shown.T) / 2
