"""`fit_by`: one fit for each campaign, person or other group of rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ... import __version__
from ...data_schema.encoding.survey import needed_columns
from ...data_schema.errors import DataError, DDMError, DeviceError, ModelError
from ...data_schema.fit_file import FitRecord
from ...data_schema.formulas.formula import formula_terms, table_column
from ...data_schema.io.sources import Source, open_source
from ...data_schema.spec.model import Model
from ..data.partition import Partition, partitioned
from ..estimation.options import MEMORY, FitSettings
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Cpu
from ..runtime.options import computing
from ..runtime.processes import Local, Workers, resumable
from .example import example_campaign
from .fit import admitted, fit_data
from .group_fits import GroupFits as GroupFits
from .inputs import ModelLike
from .results import Fit

Outcome = dict[str, Any] | str
"""The content of a fit file, or why there is none."""


@dataclass(frozen=True)
class _GroupFit:
    model: Model
    settings: FitSettings
    simulated_example: bool

    def __call__(self, rows: pa.Table | Path, device: Cpu) -> Outcome:
        try:
            with computing():
                record = fit_data(rows, self.model, self.settings, device)
        except DeviceError:
            raise
        except DDMError as error:
            return str(error).removeprefix(f"{rows}: " if isinstance(rows, Path) else "")
        except Exception as error:  # Even a fault of the engine's must not cost the other groups.
            return f"The fit broke down: {error!r}"
        return replace(record, simulated_example=self.simulated_example).to_dict()


def fit_by(
    data: Any, model: ModelLike | None, by: str | Sequence[str], **options: Any
) -> GroupFits:
    """Fit the rows of each distinct value of the columns `by`, as `fit` would fit them alone.

    A group that cannot be fitted is listed among the result's `failures`. It is an error only if
    none can be. The options are those of `fit`.
    """
    settings = FitSettings(**options)
    job = _GroupFit(admitted(model, data, settings), settings.portable, data is None)
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise ModelError("by must be the name of a column, or a list of names.")
    with settings.open_cluster() as cluster:
        workers = cluster or Local(settings.open_device())
        progress.stage("Reading")
        source = open_source(example_campaign() if data is None else data)
        with partitioned(source, names, _columns(source, job.model), settings.budget) as groups:
            keys = groups.keys()
            checkpoint = _checkpoint(job.model, settings, groups)
            outcomes = _outcomes(job, groups, keys.num_rows, settings, workers, checkpoint)
    results = [x if isinstance(x, str) else Fit(FitRecord.from_dict(x)) for x in outcomes]
    fits = GroupFits.of(keys, results)
    checkpoint.remove()
    if not fits.fits:
        key, error = next(iter(fits.failures.items()))
        raise DataError(f"No group could be fitted. The first is {key!r}: {error}")
    return fits


def _columns(source: Source, model: Model) -> list[str]:
    """Those that the model reads. A misspelt one is one error, and not one for each group."""
    expressions = []
    for given in model.parameters.values():
        if isinstance(given, str):
            expressions += [each.expression for term in formula_terms(given) for each in term]
        elif isinstance(given, dict):
            expressions += [x for key in given for x, _ in table_column(key, source.names).pieces]
    return needed_columns(source, model, "required", expressions)


def _checkpoint(model: Model, settings: FitSettings, groups: Partition) -> Checkpoint:
    """A run that ran out of memory can go on with a smaller budget."""
    options = replace(settings.portable, memory=MEMORY)
    return Checkpoint(settings.checkpoint, model, options, groups.digest.hexdigest(), __version__)


def _outcomes(
    job: _GroupFit,
    groups: Partition,
    count: int,
    settings: FitSettings,
    workers: Workers,
    checkpoint: Checkpoint,
) -> list[Outcome]:
    """Groups that are too large to send anywhere are fitted here, from their files."""
    progress.stage(f"Fitting {count:,} groups")
    large = [i for i in range(count) if groups.bytes(i) > settings.budget / 2]
    small = sorted(set(range(count)) - set(large))
    with progress.part(len(small) / count):
        found = resumable(job, small, groups.table, workers, checkpoint)
    with progress.part(len(large) / count):
        if large:
            here = Local(settings.open_device(), processes=False)
            found += resumable(job, large, groups.file, here, checkpoint)
    by_number = dict(zip(small + large, found, strict=True))
    return [by_number[number] for number in range(count)]
