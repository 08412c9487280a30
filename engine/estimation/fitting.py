"""The steps of one fit: read the rows, estimate, find the errors, check, and record."""

import platform
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import scipy

from ... import __version__
from ...data_schema.encoding.encoder import Encoder
from ...data_schema.errors import DDMError
from ...data_schema.fit_file import (
    UNCHECKED,
    Adequacy,
    Contamination,
    Estimate,
    FitRecord,
    Note,
    SavedDesign,
    Status,
)
from ...data_schema.io.sources import Source
from ...data_schema.limits import MAX_ARMS
from ...data_schema.rows import EXPOSURE, Covariates, Floats
from ...data_schema.spec.model import Model, within
from ..data.oversample import SamplePlan, gather_sample
from ..data.reader import BlockReader
from ..data.scan import gather
from ..data.shards import gather_on
from ..likelihood.specified import Specified
from ..model.predictors import Scaling
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.dask import DaskCluster
from ..runtime.device import Device
from .adequacy import assess
from .bootstrap import DRAWS, bootstrap_covariance, workers_for
from .candidate import Candidate
from .contamination import Chooser
from .covariance import analytic_covariance, doubt_about, with_row_variance
from .diagnostics import Estimation, status_of
from .influence import dominant_rows
from .information import condition_number
from .mle import exact_mle
from .moments import by_lemma1
from .options import FitOptions
from .path_check import Check, path_check
from .problem import Problem
from .simulated_mle import simulated_mle


def fit_rows(
    source: Source, written: Model, options: FitOptions, device: Device, dask: DaskCluster | None
) -> FitRecord:
    """The record's model is the `written` one, with all that the data showed it to need."""
    started, notes = time.perf_counter(), list[Note]()
    progress.stage("Reading")
    reader = BlockReader(Encoder.for_fit(source, written), options.budget)
    bootstraps = (kind := options.error_kind(written)) == "bootstrap"
    if options.sample:
        plan = SamplePlan(options.sample, options.upper_share, options.seed)
        rows = gather_sample(source, reader, plan, device, notes)
    elif dask:
        rows = gather_on(dask, source, reader, device, bootstraps)
    else:
        rows = gather(source, reader, device)
    problem = Problem(*rows, device, options.optimizer)
    summary, slow = problem.data.summary, options.method == "simulated" or bootstraps
    job = (written, options.portable, summary, __version__)
    checkpoint = Checkpoint(options.checkpoint, *job) if slow else Checkpoint(None)
    notes += _amendments(written, reader.encoder.model)
    notes += [Note("levels_merged", text) for text in reader.encoder.design.merges]
    judge = partial(_adequacy, source, device)
    chooser = Chooser(reader.encoder, problem, lambda fitted: judge(fitted).verdict == "good")
    fitted, contamination, remarks = _estimate(chooser, options, checkpoint)
    encoder, problem, found = fitted.encoder, fitted.problem, fitted.found
    notes += [*found.diagnosis.notes, *fitted.remarks(contamination.added), *remarks]
    if bootstraps and found.converged:
        workers, draws = workers_for(problem.storage, device, dask), options.bootstrap or DRAWS
        covariance, remarks = bootstrap_covariance(found, draws, options.seed, workers, checkpoint)
    else:
        kind, covariance, remarks = analytic_covariance(found, kind)
    notes += remarks
    if written.cluster and kind in ("cluster", "bootstrap"):
        covariance, remarks = with_row_variance(found, covariance, problem.data.scaling)
        notes += remarks
    for share in contamination.added:
        covariance = covariance + doubt_about(fitted, share)
    check, remarks = _check_paths(problem, found, options)
    notes += remarks
    estimates, shown = _as_shown(found, covariance, problem.data.scaling)
    adequacy = judge(fitted) if status_of(notes).converged else UNCHECKED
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
        weighted=options.weighted(written),
        latest_time=summary.latest,
        data_digest=f"{summary.digest:016x}",
        simulated_example=False,
        seed=int(options.seed),
        versions=versions | {module.__name__: module.__version__ for module in (np, scipy, numba)},
        notes=[note.text for note in notes],
        note_codes=[str(note.code) for note in notes],
        simulation={name: np.asarray(x).item() for name, x in found.simulation.items()},
        check=check,
        model=encoder.model,
        design=SavedDesign.of(encoder),
        undecided=summary.undecided,
        median_time=problem.typical_time,
        contaminants=contamination,
        adequacy=adequacy,
        exposures=_exposures(problem.data.pilot.design),
    )


def _exposures(design: Covariates) -> list[float]:
    """The values of a column of exposures or, if they are many, their ends."""
    lengths = np.unique(design.get(EXPOSURE, []))
    return list(map(float, lengths if len(lengths) <= MAX_ARMS else lengths[[0, -1]]))


def _amendments(written: Model, model: Model) -> list[Note]:
    """What the filter and the outcomes changed in how rows are taken to be recorded."""
    notes = []
    if model.window != written.window:
        text = f"where keeps the responses {within(model)}, so that is the model's window."
        notes.append(Note("window_from_filter", text))
    if model.deadline != written.deadline:
        text = (
            "Timeouts seem to be among the last responses, with a choice filled in. So all "
            f"rows after {model.deadline:g} s count as undecided."
        )
        notes.append(Note("deadline_moved", text))
    if model.unseen != written.unseen:
        text = (
            f"No response has the {model.unseen} choice, so this is fitted as go/no-go data: an "
            'undecided row may be that choice, unseen. If it cannot be, set unseen = "none".'
        )
        notes.append(Note("go_no_go", text))
    return notes


def _estimate(
    chooser: Chooser, options: FitOptions, checkpoint: Checkpoint
) -> tuple[Candidate, Contamination, list[Note]]:
    """The fit of all rows, by the model with any contaminants that it needs."""
    encoder, problem, contamination = chooser.encoder, chooser.problem, Contamination()
    if options.method == "lemma1":
        return Candidate(encoder, problem, by_lemma1(problem)), contamination, []
    progress.stage("Searching")
    if options.method == "exact":
        pilot, contamination = chooser.choose()
        whole = replace(pilot, found=exact_mle(pilot.problem, pilot.found))
        return whole, contamination, dominant_rows(pilot.problem, pilot.rows)
    start = next(problem.starts())
    if encoder.model.contaminants == "auto" or encoder.model.is_mixture:
        # The exact method chooses the contaminants and the mode, which simulation is too rough for.
        with suppress(DDMError):  # Paths can run some models that are beyond the exact method.
            pilot, contamination = chooser.choose()
            encoder, problem = pilot.encoder, pilot.problem
            start = pilot.found.optimum.theta if encoder.model.is_mixture else start
    found = simulated_mle(problem, options, start, checkpoint)
    return Candidate(encoder, problem, found), contamination, []


def _adequacy(source: Source, device: Device, fitted: Candidate) -> Adequacy:
    data = fitted.problem.data
    beta = data.scaling.matrix @ fitted.found.optimum.theta
    return assess(source, Specified(fitted.encoder, beta, None, data.summary.latest), device)


def _check_paths(
    problem: Problem, found: Estimation, options: FitOptions
) -> tuple[Check, list[Note]]:
    if not (options.method == "exact" and options.check and found.converged):
        return {}, []
    progress.stage("Checking against simulated paths")
    if (check := path_check(problem, found.optimum.theta, options.seed))["agrees"]:
        return check, []
    text = "Simulated paths do not confirm the exact likelihood: do not trust this fit."
    return check, [Note(Status.CHECK_FAILED, text)]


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
