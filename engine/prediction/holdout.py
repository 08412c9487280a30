"""`evaluate`: how well choices are predicted on held-out rows (Section 6), beside a logit."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.io.columns import Column, Columns
from ...data_schema.io.frames import as_table
from ...data_schema.rows import UNDECIDED, UPPER, Mask, Sieve
from ...data_schema.spec.model import Label, Model
from ..advertising.answer import Record
from ..advertising.question import number_list
from ..api.example import example_campaign
from ..api.fit import fit
from ..api.inputs import ModelLike, open_model, specify
from ..api.results import Fit, critical_value
from ..data.block import Block, fingerprints
from ..data.population import (
    Batch,
    Drawn,
    Population,
    generator,
    quantile_groups,
    quantiles,
    rows_of,
    standardised,
)
from ..likelihood.specified import Specified
from ..numerics.autodiff import Floats
from ..reporting.provenance import provenance
from ..runtime import progress
from ..runtime.device import Cpu
from ..runtime.options import Settings, computing
from .goodness_of_fit import expected, group_means

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROUPS = 10
_RIDGE = 0.01  # Keeps a logit finite where a covariate separates the choices.
_MIN_ROWS = 5  # Of each outcome, in each half.


@dataclass(frozen=True, repr=False)
class Evaluation:
    """docs/report.md describes each field."""

    model: Model
    labels: tuple[Label, Label]
    rows: list[Record]
    calibration: dict[str, list[Record]]
    converged: bool
    notes: list[str]

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        from ..reporting.fit_checks import evaluation_text

        return evaluation_text(self)

    def to_json(self) -> str:
        record = {k: getattr(self, k) for k in ("rows", "calibration", "converged", "notes")}
        return json.dumps(record, indent=1, allow_nan=False) + "\n"

    def plot(self) -> Figure:
        from ..reporting.fit_plots import calibration_plot

        return calibration_plot(self)


def logit(x: Floats, y: Mask, mass: Floats) -> Floats:
    """Weighted logistic regression by Newton's method. Row 0 of `x` is the intercept."""
    beta, rate = np.zeros(len(x)), np.average(y, weights=mass)
    beta[0], ridge = np.log(rate / (1 - rate)), _RIDGE * (np.arange(len(x)) > 0)
    for _ in range(100):
        p = _chance(beta @ x)
        curvature = (x * (mass * p * (1 - p))) @ x.T + np.diag(ridge)
        step = np.linalg.solve(curvature, x @ (mass * (y - p)) - ridge * beta)
        beta += step / max(abs(step).max(), 1.0)
        if abs(step).max() < 1e-4:
            break
    return beta


def _chance(utility: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-utility)))


def _training_counts(specified: Specified, sample: Batch) -> Floats:
    """How many of each row's copies go to the training half. A cluster goes whole, and one row
    of each level of a factor always goes, so that the held-out half holds none that is new."""
    block = sample.block
    if block.cluster is None:
        counts = generator("halves").binomial(block.count.astype(np.int64), 0.5) * 1.0
    else:
        counts = block.count * (fingerprints([block.cluster], len(block)) % np.uint64(2))
    design = specified.encoder.design
    for variable in design.variables(Columns(sample.table), Sieve(len(block))).values():
        if isinstance(variable, Column):
            first = np.unique(variable.codes, return_index=True)[1]
            counts[first] = np.maximum(counts[first], 1)
    return np.asarray(counts, float)


def _refit(whole: Fit, sample: Batch, counts: Floats, settings: Settings) -> Fit:
    """The model on the training half. The search starts from the full fit, to be quick."""
    model, table = whole.model, sample.table
    if model.count:
        name = Columns(table)[model.count].name
        table = table.drop_columns(name).append_column(name, as_table({name: counts})[0])
    if whole.converged:
        estimates = whole.record.estimates.items()
        model = model.replace(initial={k: e.value for k, e in estimates if e.se is not None})
    lower, upper = whole.record.encoder.labels
    with progress.listening():
        return fit(
            rows_of(table, counts > 0),
            model.replace(lower=lower, upper=upper),
            device=settings.device,
            threads=settings.threads,
            check=False,
        )


def _calibration(p: Floats, block: Block) -> list[Record]:
    group = quantile_groups(p.round(12), block.mass, _GROUPS)
    predicted = group_means(p, block.mass, block.count, group)[0]
    observed, error = group_means(block.side == UPPER, block.mass, block.count, group)
    return [
        {"predicted": float(a), "observed": float(b), "se": float(c)}
        for a, b, c in zip(predicted, observed, error, strict=True)
    ]


def _scores(chances: dict[str, Floats], test: Block, after: float) -> Record:
    upper, everyone = test.side == UPPER, np.zeros(len(test), np.int64)

    def mean(y: np.ndarray) -> tuple[float, float]:
        value, error = group_means(y, test.mass, test.count, everyone)
        return float(value[0]), float(error[0])

    losses = {k: -np.log(np.where(upper, p, 1 - p).clip(1e-15)) for k, p in chances.items()}
    (gain, error), (rate, rate_error) = mean(losses["logit"] - losses["model"]), mean(upper)
    reach = critical_value(0.05) * error
    return {
        "after": after,
        "n": int(test.count.sum()),
        "observed": rate,
        "observed_se": rate_error,
        "predicted": mean(chances["model"])[0],
        **{f"log_loss_{name}": mean(loss)[0] for name, loss in losses.items()},
        **{"advantage": gain, "advantage_low": gain - reach, "advantage_high": gain + reach},
    }


def _waiting(block: Block, after: float) -> Mask:
    return np.asarray((block.count > 0) & (block.time > after * (1 + 1e-9)))


def _has_both(block: Block, rows: Mask) -> bool:
    return bool(np.bincount(block.side[rows] == UPPER, block.count[rows], 2).min() >= _MIN_ROWS)


def _default_times(block: Block) -> list[float]:
    """The start, and the quartiles of the response time."""
    decided = block.side != UNDECIDED
    if not decided.any():
        return [0.0]
    quartiles = quantiles(block.time[decided], block.mass[decided], [0.25, 0.5, 0.75])
    return list(dict.fromkeys([0.0, *(float(f"{time:.3g}") for time in quartiles)]))


def _chances(
    specified: Specified, x: Floats, train: Block, test: Block, after: float, device: Cpu
) -> tuple[dict[str, Floats], Block]:
    """What each predictor expects of the held-out rows that wait this long, and those rows."""
    seen, unseen = _waiting(train, after), _waiting(test, after)
    upper, later = train.side[seen] == UPPER, test.take(np.flatnonzero(unseen))
    mass = train.mass[seen] * (train.count[seen].sum() / train.mass[seen].sum())
    chances = {
        "model": expected(specified, later, device, after).p_upper.value,
        "logit": _chance(logit(x[:, seen], upper, mass) @ x[:, unseen]),
        "constant": np.full(len(later), np.average(upper, weights=mass)),
    }
    return chances, later


def held_out(
    model: Model | Fit, specified: Specified, drawn: Drawn, settings: Settings, after: Any = None
) -> Evaluation:
    sample, device = drawn.batch, settings.open_device()
    counts = _training_counts(specified, sample)
    train = replace(sample.block, count=counts)
    test = replace(sample.block, count=sample.block.count - counts)
    wanted = _default_times(sample.block) if after is None else number_list("after", after, 0)
    times = [t for t in wanted if all(_has_both(b, _waiting(b, t)) for b in (train, test))]
    if not times:
        raise DataError(
            f"Holding rows out needs {_MIN_ROWS} of each choice in each half of them"
            + ("." if after is None else ", among those who have not acted by the times in after.")
        )
    notes = [f"Too few rows wait for {t:g} s to be scored." for t in wanted if t not in times]
    if not drawn.whole:
        notes.append(f"This uses a random sample of {len(train):,} of the {drawn.usable:,} rows.")
    converged = True
    if isinstance(model, Fit):
        half = _refit(model, sample, counts, settings)
        notes += [] if half.converged else ["The fit to the training half did not converge."]
        specified, converged = half.specified, half.converged
        test = replace(test, design=specified.encoder.encode(sample.table).design)
    x = np.vstack([np.ones(len(train)), standardised(sample.covariates)])
    rows, calibration = [], {}
    for time in times:
        chances, later = _chances(specified, x, train, test, time, device)
        rows.append(_scores(chances, later, time))
        if time == times[0]:
            calibration = {name: _calibration(chances[name], later) for name in ("model", "logit")}
    labels = specified.encoder.labels
    return Evaluation(specified.model, labels, rows, calibration, converged, notes)


def observed_rows(data: Any, model: Model | Fit) -> tuple[Specified, Drawn]:
    """A bounded sample of rows with outcomes. Without data, the example campaign's."""
    if data is None and isinstance(model, Fit) and not model.record.simulated_example:
        raise DataError("This sets the fit beside observed choices and times, so give the data.")
    source, specified = specify(example_campaign() if data is None else data, model)
    return specified, Population(source, specified.encoder, "required").sample()


def evaluate(
    data: Any,
    model: ModelLike,
    *,
    after: float | list[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Evaluation:
    """Refit on half of the rows, and score the chances of the upper choice on the other half.

    Scores are for everyone, and for users who have not acted `after` each of some times. A logit
    on the same covariates, fitted to those who had waited as long, is scored alike.
    """
    opened, settings = open_model(model), Settings(device=device, threads=threads)
    progress.stage("Predicting held-out rows")
    with computing():
        result = held_out(opened, *observed_rows(data, opened), settings, after)
    return replace(result, notes=[*provenance(opened, data is None), *result.notes])
