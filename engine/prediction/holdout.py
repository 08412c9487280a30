"""How well choices are predicted on held-out rows (Section 6), beside a logit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data_schema.checks import number_list
from ...data_schema.errors import DataError
from ...data_schema.io.columns import Column, Columns
from ...data_schema.io.frames import as_table
from ...data_schema.io.sources import open_source
from ...data_schema.names import Label
from ...data_schema.rows import UNDECIDED, UPPER, Floats, Mask, Sieve
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..data.population import Batch, Drawn, rows_of, varying
from ..estimation.estimates import Estimates, critical_value
from ..estimation.fitting import fit_rows
from ..estimation.options import FitOptions
from ..likelihood.specified import Specified
from ..numerics.arrays import fingerprints, generator, quantile_groups, quantiles, standardised
from ..runtime import progress
from ..runtime.device import Device
from .goodness_of_fit import expected, group_means

Record = dict[str, Any]
_GROUPS = 10
"""Of rows with a like predicted chance, for the calibration."""
_RIDGE = 0.01
"""Keeps a logit finite where a covariate separates the choices."""
_MIN_ROWS = 5
"""Of each outcome, in each half."""


@dataclass(frozen=True, repr=False)
class HeldOutScores:
    """docs/report.md describes each field."""

    model: Model
    labels: tuple[Label, Label]
    rows: list[Record]
    calibration: dict[str, list[Record]]
    converged: bool
    notes: list[str]


def logit_chances(x: Floats, y: Mask, weight: Floats, new: Floats) -> Floats:
    """What a weighted logit predicts for new rows. Row 0 of `x` is the intercept.

    scikit-learn has this too, but takes longer to import than all the rest takes to run.
    """
    from scipy.optimize import root
    from scipy.special import expit, logit

    ridge, start = np.diag(np.full(len(x), _RIDGE)), np.zeros(len(x))
    ridge[0, 0], start[0] = 0.0, logit(np.average(y, weights=weight))

    def score(beta: Floats) -> Floats:
        return np.asarray(x @ (weight * (y - expit(beta @ x))) - ridge @ beta)

    def hessian(beta: Floats) -> Floats:
        return np.asarray(-(x * (weight * expit(beta @ x) * expit(-beta @ x))) @ x.T - ridge)

    return np.asarray(expit(root(score, start, jac=hessian, tol=1e-5).x @ new))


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


def _refit(whole: Estimates, sample: Batch, counts: Floats, device: Device) -> Estimates:
    """The model on the training half. The search starts from the full fit, to be quick."""
    model, table = whole.model, sample.table
    if model.count:
        name = Columns(table)[model.count].name
        table = table.drop_columns(name).append_column(name, as_table({name: counts})[0])
    if whole.converged:
        estimates = whole.record.estimates.items()
        model = model.replace(initial={k: e.value for k, e in estimates if e.se is not None})
    lower, upper = whole.record.encoder.labels
    half, model = open_source(rows_of(table, counts > 0)), model.replace(lower=lower, upper=upper)
    with progress.listening():
        return Estimates(fit_rows(half, model, FitOptions(check=False), device, None))


def _calibration(p: Floats, block: Block) -> list[Record]:
    group = quantile_groups(p.round(12), block.row_weight, _GROUPS)
    predicted = group_means(p, block.row_weight, block.count, group)[0]
    observed, error = group_means(block.choice == UPPER, block.row_weight, block.count, group)
    groups = np.transpose([predicted, observed, error]).tolist()
    return [dict(zip(("predicted", "observed", "se"), each, strict=True)) for each in groups]


def _scores(chances: dict[str, Floats], test: Block, after: float) -> Record:
    upper, everyone = test.choice == UPPER, np.zeros(len(test), np.int64)

    def mean(y: np.ndarray) -> tuple[float, float]:
        value, error = group_means(y, test.row_weight, test.count, everyone)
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
    return bool(np.bincount(block.choice[rows] == UPPER, block.count[rows], 2).min() >= _MIN_ROWS)


def _default_times(block: Block) -> list[float]:
    """The start, and the quartiles of the response time."""
    decided = block.choice != UNDECIDED
    if not decided.any():
        return [0.0]
    quartiles = quantiles(block.time[decided], block.row_weight[decided], [0.25, 0.5, 0.75])
    return list(dict.fromkeys([0.0, *(float(f"{time:.3g}") for time in quartiles)]))


def _chances(
    specified: Specified, x: Floats, train: Block, test: Block, after: float, device: Device
) -> tuple[dict[str, Floats], Block]:
    """What each predictor expects of the held-out rows that wait this long, and those rows."""
    seen, unseen = _waiting(train, after), _waiting(test, after)
    upper, later = train.choice[seen] == UPPER, test.take(np.flatnonzero(unseen))
    weight = train.row_weight[seen] * (train.count[seen].sum() / train.row_weight[seen].sum())
    chances = {
        "model": expected(specified, later, device, after).p_upper.value,
        "logit": logit_chances(x[:, seen], upper, weight, x[:, unseen]),
        "constant": np.full(len(later), np.average(upper, weights=weight)),
    }
    return chances, later


def held_out(
    model: Model | Estimates, specified: Specified, drawn: Drawn, device: Device, after: Any = None
) -> HeldOutScores:
    sample = drawn.batch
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
    if isinstance(model, Estimates):
        half = _refit(model, sample, counts, device)
        notes += [] if half.converged else ["The fit to the training half did not converge."]
        specified, converged = half.specified, half.converged
        test = replace(test, design=specified.encoder.encode(sample.table).design)
    # The logit sees all that the model sees of a row before its response, the exposure included.
    covariates = varying(sample.block.design.columns(), len(train))
    x = np.vstack([np.ones(len(train)), standardised(covariates)])
    rows, calibration = [], {}
    for time in times:
        chances, later = _chances(specified, x, train, test, time, device)
        rows.append(_scores(chances, later, time))
        if time == times[0]:
            calibration = {name: _calibration(chances[name], later) for name in ("model", "logit")}
    labels = specified.encoder.labels
    return HeldOutScores(specified.model, labels, rows, calibration, converged, notes)
