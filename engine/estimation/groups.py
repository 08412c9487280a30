"""One fit for each campaign, person or other group of rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ... import __version__
from ...data_schema.encoding.encoder import refuse_unfit_columns
from ...data_schema.encoding.outcome_columns import refuse_outcomes
from ...data_schema.encoding.survey import model_expressions, needed_columns
from ...data_schema.errors import DDMError, DeviceError
from ...data_schema.fit_file import FitRecord
from ...data_schema.io.sources import Source, open_source
from ...data_schema.names import matches
from ...data_schema.spec.model import Model
from ..data.partition import partitioned
from ..numerics.arithmetic import computing
from ..runtime import progress
from ..runtime.checkpoint import Checkpoint
from ..runtime.device import Device
from ..runtime.processes import Local, resumable
from .cells import other_columns
from .fitting import fit_rows
from .options import MEMORY, FitOptions

_Saved = dict[str, Any] | str
"""The content of a fit file, or why there is none."""


def fit_alone(model: Model, options: FitOptions, rows: pa.Table | Path, device: Device) -> _Saved:
    try:
        with computing():
            return fit_rows(open_source(rows), model, options, device, None).to_dict()
    except DeviceError:
        raise
    except DDMError as error:
        return str(error).removeprefix(f"{rows}: " if isinstance(rows, Path) else "")
    except Exception as error:  # Even a fault of the engine's must not cost the other groups.
        return f"The fit broke down: {error!r}"


def fit_groups(
    source: Source, model: Model, by: list[str], options: FitOptions
) -> tuple[pa.Table, list[FitRecord | str]]:
    """The groups' keys, and for each its fit or why it has none."""
    if model.cluster and matches(model.cluster, by):  # Each group would be one cluster.
        model = model.replace(cluster=None)
    job = partial(fit_alone, model, options.portable)
    progress.stage("Reading")
    # A misspelt column is one error now, and not one for each group.
    columns = needed_columns(source, model, "required", model_expressions(source, model))
    refuse_unfit_columns(source, model)
    refuse_outcomes(model, by, "what groups are made by")
    columns = list(dict.fromkeys(columns + other_columns(source, model)))
    partition = partitioned(source, by, columns, options.budget)
    with options.open_cluster() as cluster, partition as groups:
        # A run that ran out of memory can go on with a smaller budget.
        same_job = (model, replace(options.portable, memory=MEMORY), groups.digest.hexdigest())
        checkpoint = Checkpoint(options.checkpoint, *same_job, __version__)
        count = (keys := groups.keys()).num_rows
        progress.stage(f"Fitting {count:,} groups")
        large = [i for i in range(count) if groups.bytes(i) > options.budget / 2]
        small = sorted(set(range(count)) - set(large))
        with progress.part(len(small) / count):
            workers = cluster or Local(options.open_device())
            found = resumable(job, small, groups.table, workers, checkpoint)
        if large:  # These are too large to send anywhere, so they are fitted here from their files.
            with progress.part(len(large) / count):
                here = Local(options.open_device(), processes=False)
                found += resumable(job, large, groups.file, here, checkpoint)
    checkpoint.remove()
    in_order = (found[place] for place in np.argsort(small + large))
    return keys, [x if isinstance(x, str) else FitRecord.from_dict(x) for x in in_order]
