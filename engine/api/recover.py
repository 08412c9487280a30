"""`recover`: simulate from known values, fit again, and see how near the estimates come."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data_schema.checks import require_whole
from ...data_schema.errors import ModelError
from ...data_schema.fit_file import FitRecord
from ...data_schema.formulas.formula import INTERCEPT
from ...data_schema.io.output import Record, json_number
from ...data_schema.spec.model import Model
from ..estimation.groups import fit_alone
from ..estimation.options import FitOptions
from ..likelihood.options import MAX_SEED
from ..numerics.arithmetic import arithmetic
from ..reporting.formatting import number
from ..reporting.tables import Exhibit, Table
from ..runtime import progress
from ..runtime.device import Device
from ..runtime.options import DeviceOptions
from ..runtime.processes import Local
from .group_fits import GroupFits
from .inputs import AnyModel, ModelLike, Opened, as_model, fits_in, open_any, route
from .results import Fit
from .signatures import takes
from .simulate import simulate

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_FITS, _MOST_RUNS = 100, 100_000
"""By default, about so many fits are made in all."""
_SCALES = ("sigma1", "sigma0")
"""These set the unit of the evidence, so they stay fixed."""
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
        return [
            {"term": x} | _summary([e for e in self.estimates if e["term"] == x]) for x in terms
        ]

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


def _summary(estimates: list[Record]) -> Record:
    """An estimate that has no interval does not cover the truth."""
    names = ("truth", "estimate", "se", "low", "high")
    truth, value, se, low, high = (np.array([x[name] for x in estimates], float) for name in names)
    with arithmetic():
        figures = {
            "truth": truth.mean(),
            "bias": (value - truth).mean(),
            "rmse": np.sqrt(((value - truth) ** 2).mean()),
            "se": np.nansum(se) / np.isfinite(se).sum(),
            "coverage": ((low <= truth) & (truth <= high)).mean(),
            "correlation": np.corrcoef(truth, value)[0, 1] if np.ptp(truth) else np.nan,
        }
    return {name: json_number(x) for name, x in figures.items()}


def _freed(model: Model) -> tuple[Model, dict[str, float]]:
    """The model that estimates what this one gives, and the given values by their names."""
    formulas, truth = dict[str, str](), dict[str, float]()
    for name, given in model.to_dict().get("parameters", {}).items():
        if isinstance(given, dict):
            terms = dict.fromkeys(re.sub(r"\[[^\]]*\](?=:|$)", "", term) for term in given)
            formulas[name] = "~ " + " + ".join(
                [str(int(INTERCEPT in terms)), *(x for x in terms if x != INTERCEPT)]
            )
            truth |= {f"{name}.{term}": x for term, x in given.items()}
        elif name not in _SCALES and (given or name == "mu1"):
            formulas[name], truth[name] = "~ 1", given
    return model.replace(**formulas), truth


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
    source = None if data is None else route(data, truth)[0]
    known = [
        (fit.model, {k: x.value for k, x in fit.record.estimates.items()}) for fit in fits_in(truth)
    ]
    known = known or [_freed(as_model(truth))]
    runs, other = runs or -(-_FITS // len(known)), fitted and as_model(fitted)
    samples = (x for run in range(runs) for x in _samples(source, truth, rows, seed + run))
    jobs = ((place, other or known[place][0], table) for place, table in samples)
    results: dict[int, tuple[int, dict[str, Any] | str]] = {}

    def done(number: int, result: tuple[int, dict[str, Any] | str]) -> None:
        results[number] = result
        progress.tick(1 / (runs * len(known)))

    progress.stage(f"Fitting {runs * len(known):,} simulated data sets")
    Local(device).run(_refit, enumerate(jobs), runs * len(known), done)
    estimates, failures = list[Record](), Counter[str]()
    for place, saved in map(results.__getitem__, sorted(results)):
        if isinstance(saved, str) or not (fit := Fit(FitRecord.from_dict(saved))).converged:
            failures[saved if isinstance(saved, str) else "It did not converge."] += 1
        else:
            estimates += _beside_truth(fit, known[place][1])
    return Recovery(runs, estimates, _notes(len(results), failures, bool(estimates)))


def _beside_truth(fit: Fit, truth: dict[str, float]) -> list[Record]:
    columns = fit.columns()
    figures = {
        name: list(map(json_number, columns[name])) for name in ("estimate", "se", "low", "high")
    }
    return [
        {"term": term, "truth": truth[term]} | {name: x[j] for name, x in figures.items()}
        for j, term in enumerate(columns["term"])
        if term in truth
    ]


def _notes(fits: int, failures: Counter[str], any_estimate: bool) -> list[str]:
    commonest = "".join(f" Most often: {reason}" for reason, _ in failures.most_common(1))
    if not any_estimate:
        raise ModelError(f"No fit gave an estimate that the truth has a value for.{commonest}")
    notes = [f"From {fits - failures.total():,} fits. Coverage is that of 95% intervals."]
    return notes + [f"{failures.total():,} more gave no estimates.{commonest}"] * bool(failures)
