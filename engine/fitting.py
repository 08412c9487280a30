"""`fit`: from data and a model to a `Fit`."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy

from .. import __version__
from ..data_schema.encoder import Encoder
from ..data_schema.errors import DataError, ModelError
from ..data_schema.fit_file import Estimate, FitRecord
from ..data_schema.model import Model
from ..data_schema.rows import Rows
from ..data_schema.sources import Source, open_source
from . import estimate, moments, progress
from .bootstrap import Refit, bootstrap
from .checkpoint import Checkpoint
from .device import Cpu
from .diagnosis import dominant_rows
from .dual import Floats
from .estimate import Estimation, Problem
from .example import example_campaign
from .layout import Layout
from .models import ModelLike, as_model
from .oversample import oversample
from .results import Fit
from .sample import MEMORY, Data, Reader, Resident, Sample, Streamed, gather
from .search import OPTIMIZERS
from .settings import Settings, computing, require_one_of, require_whole
from .starting import check_time_unit
from .sums import Depth, Summation

ERRORS = ("auto", "hessian", "sandwich", "cluster", "bootstrap")
_DRAWS = 200


@dataclass(frozen=True, kw_only=True)
class FitSettings(Settings):
    """docs/python.md describes each option."""

    optimizer: str = "bfgs"
    se: str = "auto"
    bootstrap: int | None = None
    sample: int | None = None
    upper_share: float | None = None
    check: bool = True
    memory: float = MEMORY
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("optimizer", self.optimizer, OPTIMIZERS)
        require_one_of("se", self.se, ERRORS)
        require_whole("bootstrap", self.bootstrap, 2, 100_000)
        require_whole("sample", self.sample, 2, 100_000_000)
        if self.upper_share is not None and not (self.sample and 0 < self.upper_share < 1):
            raise ModelError("upper_share must be between 0 and 1, and needs a sample size.")
        if self.bootstrap and self.se not in ("auto", "bootstrap"):
            raise ModelError(f"Ask for a bootstrap or for {self.se} standard errors, not both.")
        if not self.memory > 0:
            raise ModelError("memory must be a positive number of megabytes.")

    def _methods(self) -> tuple[str, ...]:
        return (*super()._methods(), "lemma1")

    def weighted(self, model: Model) -> bool:
        return bool(model.weight or self.upper_share)

    def error_kind(self, model: Model) -> str:
        kind = "bootstrap" if self.bootstrap else self.se
        robust = self.weighted(model) or self.method == "lemma1"
        if kind == "auto":
            return "cluster" if model.cluster else "sandwich" if robust else "hessian"
        if kind == "cluster" and not model.cluster:
            raise ModelError("Clustered standard errors need a cluster column in the model.")
        if (kind == "hessian" and robust) or (kind == "bootstrap" and self.method == "lemma1"):
            raise ModelError(f"{kind} standard errors are not valid here. Use the sandwich kind.")
        return kind


def fit(data: Any = None, model: ModelLike | None = None, **options: Any) -> Fit:
    """Estimate a model by maximum likelihood.

    `data` is a path, a pattern, a list of those, or a pandas, Polars or Arrow table; without it,
    the simulated example campaign is fitted. `model` is a `Model`, a built-in name or a model
    file. The options are the fields of `FitSettings`.
    """
    started, settings = time.perf_counter(), FitSettings(**options)
    model = as_model(model or ("campaign" if data is None else "two-stage"))
    if not model.free:
        raise ModelError(
            'The model has nothing to estimate. Give a parameter a formula, such as "~ 1".'
        )
    if settings.method == "lemma1":
        moments.require_simple(model)
    settings.error_kind(model)
    device = settings.open_device()
    source = open_source(example_campaign() if data is None else data)
    progress.stage("Reading")
    encoder = Encoder.learn(source, model)
    with computing():
        notes: list[str] = []
        gathered = _gather(source, encoder, settings, notes)
        sample = _sample(source, encoder, gathered, device)
        record = _fit(Problem(gathered, sample, device, settings.optimizer), encoder, settings)
    return Fit(
        replace(
            record,
            notes=notes + record.notes,
            seconds=time.perf_counter() - started,
            simulated_example=data is None,
        )
    )


def _gather(source: Source, encoder: Encoder, settings: FitSettings, notes: list[str]) -> Data:
    def read() -> Iterable[Rows]:
        for rows in encoder.read(source, rows=encoder.batch_rows):
            progress.tick(len(rows.keep) / source.rows / (2 if settings.sample else 1))
            yield rows

    layout = Layout(encoder.model, encoder.terms)
    if settings.sample:
        data = gather(
            oversample(read, settings.sample, settings.upper_share, settings.seed, notes),
            layout,
            np.inf,
        )
    else:
        data = gather(read(), layout, settings.memory)
    check_time_unit(data.pilot, layout)
    if data.census.count <= len(layout.names):
        raise DataError(
            f"{data.census.count:g} usable rows are too few for {len(layout.names)} estimates."
        )
    return data


def _sample(source: Source, encoder: Encoder, data: Data, device: Cpu) -> Sample:
    if data.blocks is not None:
        return Resident(data.blocks, device)
    return Streamed(source, Reader(encoder, data.scaling), device, data.census.batches)


def _fit(problem: Problem, encoder: Encoder, settings: FitSettings) -> FitRecord:
    data, model = problem.data, encoder.model
    census, layout, kind = data.census, data.scaling.layout, settings.error_kind(model)
    slow = settings.checkpoint is not None and (
        settings.method == "simulated" or kind == "bootstrap"
    )
    job = (
        model,
        replace(settings, threads=None, checkpoint=None),
        problem.device.name,
        census,
        __version__,
    )
    checkpoint = Checkpoint(
        Path(settings.checkpoint or "") if slow else None, *(job if slow else ())
    )
    methods = {"exact": estimate.exact, "lemma1": moments.estimate}
    found = methods.get(
        settings.method, partial(estimate.simulated, settings=settings, checkpoint=checkpoint)
    )(problem)

    notes, converged = list(found.diagnosis.notes), found.diagnosis.converged
    covariance = _covariance(found, kind, settings, checkpoint, notes)
    check: dict[str, Any] = {}
    if settings.method == "exact" and converged:
        task = Summation(layout, found.objective.law, found.summit.theta, Depth.GRADIENT)
        notes += dominant_rows(task, data.pilot, problem.device, found.diagnosis.bread, census)
        check = estimate.check(problem, found.summit.theta, settings.seed) if settings.check else {}
        if check and not check["agrees"]:
            converged = False
            notes.append(
                "Simulated paths disagree with the exact likelihood: do not trust this fit."
            )
    checkpoint.remove()

    values, slopes = layout.reported(data.scaling.matrix @ found.summit.theta)
    jacobian = slopes[:, None] * data.scaling.matrix
    noise = None if found.monte_carlo is None else jacobian @ found.monte_carlo @ jacobian.T
    shown = np.nan_to_num(jacobian @ covariance @ jacobian.T + (0 if noise is None else noise))
    estimates = {
        name: Estimate(float(values[j]), None)
        if found.diagnosis.unsure[j]
        else Estimate(
            float(values[j]), _root(shown[j, j]), None if noise is None else _root(noise[j, j])
        )
        for j, name in enumerate(layout.names)
    }
    versions = {"ddm-engine": __version__, "python": platform.python_version()}
    return FitRecord(
        converged=converged,
        method=settings.method,
        device=problem.device.name,
        optimizer=settings.optimizer,
        n=int(census.count) if census.count % 1 == 0 else float(census.count),
        rows=census.rows,
        left_out={reason: count for reason, count in census.left_out.items() if count},
        log_likelihood=found.log_likelihood,
        seconds=0.0,
        estimates=estimates,
        covariance_kind=kind,
        covariance=((shown + shown.T) / 2).tolist(),
        weighted=settings.weighted(model),
        latest_time=census.latest,
        data_digest=f"{census.digest:016x}",
        simulated_example=False,
        seed=int(settings.seed),
        versions=versions | {module.__name__: module.__version__ for module in (np, scipy, numba)},
        encoder=encoder,
        notes=notes,
        simulation=found.simulation,
        check=check,
    )


def _root(variance: float) -> float:
    return float(np.sqrt(max(variance, 0.0)))


def _covariance(
    found: Estimation, kind: str, settings: FitSettings, checkpoint: Checkpoint, notes: list[str]
) -> Floats:
    """The sampling covariance of the standardised coefficients."""
    bread, sums = found.diagnosis.bread, found.summit.sums
    if kind == "bootstrap" and found.diagnosis.converged:
        wanted = settings.bootstrap or _DRAWS
        draws = bootstrap(
            Refit(found.objective, found.summit, settings.seed), wanted, checkpoint, map
        )
        if len(draws) < max(wanted / 2, 2):
            raise DataError(
                "Most bootstrap draws could not be fitted. Use sandwich standard errors."
            )
        if len(draws) < wanted:
            notes.append(
                f"{wanted - len(draws):,} of {wanted:,} bootstrap draws could not be fitted."
            )
        return np.atleast_2d(np.cov(draws.T))
    if kind == "cluster" and sums.clusters is not None:
        scores = sums.clusters[1]
        if (count := len(scores)) < 2:
            raise DataError(
                "Clustered standard errors need at least two clusters, and there is one."
            )
        if count < max(30, len(bread) + 1):
            notes.append(
                f"With only {count} clusters, the standard errors are likely to be too small."
            )
        return bread @ scores.T @ scores @ bread.T * count / (count - 1)
    return bread if kind == "hessian" else bread @ sums.meat @ bread.T
