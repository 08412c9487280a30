"""`recover`: simulate from known values, fit again, and see how near the estimates come."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...data_schema.checks import require_whole
from ...data_schema.errors import ModelError
from ...data_schema.fit_file import FitRecord
from ...data_schema.io.output import Record
from ...data_schema.names import listed
from ...data_schema.spec.model import Model
from ..estimation.groups import fit_alone
from ..estimation.options import FitOptions
from ..estimation.recovery import beside_truth, freed, summary
from ..likelihood.options import MAX_SEED
from ..reporting.formatting import number
from ..reporting.tables import Exhibit, Table
from ..runtime import progress
from ..runtime.device import Device
from ..runtime.options import DeviceOptions
from ..runtime.processes import Local
from .group_fits import GroupFits
from .inputs import AnyModel, ModelLike, Opened, as_model, open_any, route
from .results import Fit
from .signatures import takes
from .simulate import simulate

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_FITS, _MOST_RUNS = 100, 100_000
"""By default, about so many fits are made in all."""
_HEADINGS = {
    "truth": "truth", "bias": "bias", "rmse": "RMSE", "se": "mean std. err.",
    "coverage": "coverage", "correlation": "correlation",
}  # fmt: skip


@dataclass(frozen=True, repr=False)
class Recovery(Exhibit):
    """The result of `recover`. docs/lab-work.md describes its columns.

    Examples
    --------
    >>> ddm.recover(None, ddm.Model(mu1=1, bound=1), rows=200, runs=3).tidy().term.tolist()
    ['mu1', 'bound']
    """

    runs: int
    estimates: list[Record]
    """For each term of each fit that converged: its `truth`, `estimate`, `se`, `low` and `high`."""
    notes: list[str]

    @property
    def rows(self) -> list[Record]:
        """A summary of each term."""
        terms = dict.fromkeys(each["term"] for each in self.estimates)
        return [{"term": x} | summary([e for e in self.estimates if e["term"] == x]) for x in terms]

    def tidy(self) -> pd.DataFrame:
        """`rows`, for pandas."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def table(self, exact: bool = False) -> Table:
        rows, text = self.rows, repr if exact else number
        names = [name for name in _HEADINGS if any(row[name] is not None for row in rows)]
        body = [
            [row["term"], *("" if row[x] is None else text(row[x]) for x in names)] for row in rows
        ]
        return Table(["", *map(_HEADINGS.__getitem__, names)], body, notes=self.notes)

    def to_dict(self) -> Record:
        return {name: getattr(self, name) for name in ("runs", "rows", "estimates", "notes")}


def _samples(
    data: Any, truth: Opened, rows: int | None, seed: int
) -> Iterator[tuple[int, pa.Table]]:
    """One simulated data set, or one for each group, after the place of its fit."""
    with progress.listening():  # It is no stage of its own.
        table = simulate(data, truth, rows=rows, seed=seed, device="cpu")
    if not isinstance(truth, GroupFits):
        yield 0, table
        return
    yield from ((part.group, part.table) for part in truth.routing.parts(table))


def _refit(job: tuple[int, Model, pa.Table], device: Device) -> tuple[int, dict[str, Any] | str]:
    place, model, table = job
    return place, fit_alone(model, FitOptions(check=False), table, device)


@takes(DeviceOptions)
def recover(
    data: Any,
    model: AnyModel,
    *,
    runs: int | None = None,
    rows: int | None = None,
    fitted: ModelLike | None = None,
    seed: int = 0,
    **options: Any,
) -> Recovery:
    """A parameter-recovery study: the bias, error and coverage of each estimate.

    Parameters
    ----------
    data
        A path or a table, whose covariates are the design. Without covariates, `rows` will do.
    model
        The truth: a fit, the fits of groups, or a model with a value for every parameter.
    runs
        How many data sets to simulate. By default, enough for 100 fits.
    rows
        Of each data set. By default, those of `data`.
    fitted
        The model to fit. By default, the one whose estimates are the truth's values.
    seed
        Of the first run.
    **options

    Examples
    --------
    >>> truth = ddm.Model(mu1=1, bound=1, ndt=0.3)
    >>> ddm.recover(None, truth, rows=200, runs=5).rows[2]["rmse"] < 0.05
    True
    """
    truth, device = open_any(model), DeviceOptions(**options).open_device()
    require_whole("runs", runs, 1, _MOST_RUNS)
    require_whole("seed", seed, 0, MAX_SEED - _MOST_RUNS)
    if data is None and rows is None:
        raise ModelError("Give the data whose design is to be simulated, or a number of rows.")
    opened, routing = route(data, truth)
    source, known = None if data is None else opened, routing.models
    if fitted:
        models = [as_model(fitted)] * len(known)
    else:
        models = [x.model if x.model.free else freed(x.model) for x in known]
    runs = runs or math.ceil(_FITS / len(known))
    samples = (x for run in range(runs) for x in _samples(source, truth, rows, seed + run))
    jobs = ((place, models[place], table) for place, table in samples)
    results: dict[int, tuple[int, dict[str, Any] | str]] = {}

    def done(number: int, result: tuple[int, dict[str, Any] | str]) -> None:
        results[number] = result
        progress.tick(1 / (runs * len(known)))

    progress.stage(f"Fitting {runs * len(known):,} simulated data sets")
    Local(device).run(_refit, enumerate(jobs), runs * len(known), done)
    estimates, failures, unknown = list[Record](), Counter[str](), set[str]()
    for place, saved in map(results.__getitem__, sorted(results)):
        if isinstance(saved, str) or not (fit := Fit(FitRecord.from_dict(saved))).converged:
            failures[saved if isinstance(saved, str) else "It did not converge."] += 1
        else:
            estimates += (own := beside_truth(fit, known[place]))
            unknown |= fit.record.estimates.keys() - {x["term"] for x in own}
    commonest = "".join(f" Most often: {reason}" for reason, _ in failures.most_common(1))
    if not estimates:
        raise ModelError(f"No fit gave an estimate that the truth has a value for.{commonest}")
    notes = [f"From {len(results) - failures.total():,} fits. Coverage is that of 95% intervals."]
    if failures:
        notes.append(f"{failures.total():,} more gave no estimates.{commonest}")
    if unknown:
        notes.append(f"Some fits also estimate what has no true value: {listed(sorted(unknown))}.")
    return Recovery(runs, estimates, notes)
