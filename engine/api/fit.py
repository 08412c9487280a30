"""`fit`: from data and a model to a `Fit`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from ... import __version__
from ...data_schema.encoding.encoder import Encoder
from ...data_schema.fit_file import FitRecord
from ...data_schema.io.sources import Source, open_source
from ...data_schema.spec.model import Model
from ..data.oversample import gather_sample
from ..data.reader import Reader
from ..data.scan import gather
from ..data.storage import Data, Sample
from ..estimation import mle as estimate
from ..estimation import moments
from ..estimation.bootstrap import DRAWS, bootstrap_covariance
from ..estimation.influence import dominant_rows
from ..estimation.mle import Estimation, Problem
from ..estimation.options import FitSettings
from ..estimation.recording import analytic_covariance, record_of
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Cpu
from ..runtime.options import computing
from .example import example_campaign
from .inputs import ModelLike, as_model
from .results import Fit

if TYPE_CHECKING:
    from ..runtime.dask import Cluster
    from .group_fits import GroupFits


@overload
def fit(
    data: Any = None, model: ModelLike | None = None, *, by: None = None, **options: Any
) -> Fit: ...
@overload
def fit(
    data: Any = None, model: ModelLike | None = None, *, by: str | Sequence[str], **options: Any
) -> GroupFits: ...
def fit(
    data: Any = None,
    model: ModelLike | None = None,
    *,
    by: str | Sequence[str] | None = None,
    **options: Any,
) -> Fit | GroupFits:
    """Estimate a model by maximum likelihood.

    `data` is a path, a pattern, a list of those, or a pandas, Polars or Arrow table; without it,
    the simulated example campaign is fitted. `model` is a `Model`, a built-in name or a model
    file. With `by`, this is `fit_by`. The options are the fields of `FitSettings`.
    """
    if by is not None:
        from .groups import fit_by

        return fit_by(data, model, by, **options)
    settings = FitSettings(**options)
    model, device = admitted(model, data, settings), settings.open_device()
    with settings.open_cluster() as cluster, computing():
        record = fit_data(
            example_campaign() if data is None else data, model, settings, device, cluster
        )
    return Fit(replace(record, simulated_example=data is None))


def admitted(model: ModelLike | None, data: Any, settings: FitSettings) -> Model:
    """The model that was named, or the default one, if these settings can fit it."""
    model = as_model(model or ("campaign" if data is None else "two-stage"))
    settings.admit(model)
    return model


def fit_data(
    data: Any, model: Model, settings: FitSettings, device: Cpu, cluster: Cluster | None = None
) -> FitRecord:
    started, kind = time.perf_counter(), settings.error_kind(model)
    progress.stage("Reading")
    source = open_source(data)
    reader = Reader(Encoder.learn(source, model), settings.budget)
    notes: list[str] = []
    problem = Problem(
        *_gather(source, reader, settings, device, cluster, notes), device, settings.optimizer
    )
    slow = settings.method == "simulated" or kind == "bootstrap"
    job = (model, settings.portable, device.name, problem.data.census, __version__)
    checkpoint = Checkpoint(settings.checkpoint, *job) if slow else Checkpoint(None)

    found = _estimate(problem, settings, checkpoint)
    notes += found.diagnosis.notes
    if kind == "bootstrap" and found.diagnosis.converged:
        draws = settings.bootstrap or DRAWS
        covariance = bootstrap_covariance(
            found, draws, settings.seed, device, cluster, checkpoint, notes
        )
    else:
        covariance = analytic_covariance(found, kind, notes)
    check = _examine(problem, found, settings, notes)
    record = record_of(problem, found, covariance, reader.encoder, settings)
    checkpoint.remove()
    return replace(
        record,
        converged=record.converged and bool(check.get("agrees", True)),
        seconds=time.perf_counter() - started,
        notes=notes,
        check=check,
    )


def _gather(
    source: Source,
    reader: Reader,
    settings: FitSettings,
    device: Cpu,
    cluster: Cluster | None,
    notes: list[str],
) -> tuple[Data, Sample]:
    if settings.sample:
        return gather_sample(source, reader, settings, device, notes)
    if cluster is None:
        return gather(source, reader, device)
    from ..data.shards import gather_on

    draws = settings.error_kind(reader.encoder.model) == "bootstrap"
    return gather_on(cluster, source, reader, device, draws)


def _estimate(problem: Problem, settings: FitSettings, checkpoint: Checkpoint) -> Estimation:
    if settings.method == "simulated":
        return estimate.simulated(problem, settings, checkpoint)
    return moments.estimate(problem) if settings.method == "lemma1" else estimate.exact(problem)


def _examine(
    problem: Problem, found: Estimation, settings: FitSettings, notes: list[str]
) -> dict[str, Any]:
    """Look for rows that dominate an exact fit, and check it against simulated paths."""
    if settings.method != "exact":
        return {}
    data, theta = problem.data, found.summit.theta
    notes += dominant_rows(found.objective, theta, data.pilot, problem.device)
    if not (settings.check and found.diagnosis.converged):
        return {}
    check = estimate.check(problem, theta, settings.seed)
    if not check["agrees"]:
        notes.append("Simulated paths disagree with the exact likelihood: do not trust this fit.")
    return check
