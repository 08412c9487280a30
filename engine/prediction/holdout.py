"""How well choices are predicted on held-out rows (Section 6), beside a logit and trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data_schema.checks import number_list
from ...data_schema.errors import DataError, ModelError
from ...data_schema.io.columns import Columns
from ...data_schema.io.frames import as_table
from ...data_schema.io.output import Record
from ...data_schema.io.sources import open_source
from ...data_schema.limits import MAX_ARMS
from ...data_schema.names import Label, by_reason
from ...data_schema.rows import EXPOSURE, UNDECIDED, UPPER, Floats, Mask
from ...data_schema.spec.model import Model
from ..data.block import Block
from ..data.population import Batch, Drawn, rows_of, varying
from ..estimation.estimates import Estimates, critical_value
from ..estimation.fitting import fit_rows
from ..estimation.options import FitOptions
from ..likelihood.specified import Specified
from ..numerics.arrays import quantile_groups, quantiles, standardised
from ..runtime import progress
from ..runtime.device import Device
from ..runtime.options import DeviceOptions
from .baselines import BASELINES
from .goodness_of_fit import expected, group_means
from .splits import earlier_rows, random_half

_GROUPS = 10
"""Of rows with a like predicted chance, for the calibration."""
_MIN_ROWS = 5
"""Of each outcome, in each half."""


@dataclass(frozen=True, kw_only=True)
class HoldOut(DeviceOptions):
    """The options of `evaluate`.

    Parameters
    ----------
    after
        Score those who have not acted by these times. By default, 0 and the quartiles.
    split
        A column of dates or numbers. Its earlier rows are for training, and not a random half.
    split_at
        The first date or number that is held out. By default, the one that halves the rows.
    trees
        Whether boosted trees are among the baselines.
    """

    after: float | Sequence[float] | None = None
    split: str | None = None
    split_at: Any = None
    trees: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.after is not None:
            number_list("after", self.after, 0)
        if not isinstance(self.split, str) and (self.split, self.split_at) != (None, None):
            raise ModelError("split must name the column of dates, which split_at is a value of.")


@dataclass(frozen=True, repr=False)
class HeldOutScores:
    """docs/report.md describes each field."""

    model: Model
    labels: tuple[Label, Label]
    rows: list[Record]
    calibration: dict[str, list[Record]]
    converged: bool
    notes: list[str]


def _refit(
    whole: Estimates, sample: Batch, counts: Floats, device: Device, same_terms: bool
) -> Estimates:
    """The model on the training rows. If it has the full fit's terms, it starts from that."""
    model, table = whole.model, sample.table
    if model.count:
        name = Columns(table)[model.count].name
        table = table.drop_columns(name).append_column(name, as_table({name: counts})[0])
    if whole.converged and same_terms:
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
    (rate, rate_error), advantages = mean(upper), Record()
    for name, baseline in (("advantage", "logit"), ("advantage_over_trees", "trees")):
        if baseline in losses:
            gain, error = mean(losses[baseline] - losses["model"])
            reach = critical_value(0.05) * error
            advantages |= {name: gain, f"{name}_low": gain - reach, f"{name}_high": gain + reach}
    return {
        "after": after,
        "n": int(test.count.sum()),
        "observed": rate,
        "observed_se": rate_error,
        "predicted": mean(chances["model"])[0],
        **{f"log_loss_{name}": mean(loss)[0] for name, loss in losses.items()},
        **advantages,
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


def _inputs(block: Block) -> Floats:
    """All that the model sees of a row before its response, after an intercept.

    The model bends with the exposure, so each of a few lengths also gets a term of its own.
    """
    columns = block.design.columns()
    if len(lengths := np.unique(block.design.get(EXPOSURE, []))) <= MAX_ARMS:
        columns += [(block.design[EXPOSURE][0] == length) * 1.0 for length in lengths[2:]]
    return np.vstack([np.ones(len(block)), standardised(varying(columns, len(block)))])


def _chances(
    specified: Specified, x: Floats, train: Block, test: Block, after: float, options: HoldOut
) -> tuple[dict[str, Floats], Block]:
    """What each predictor expects of the held-out rows that wait this long, and those rows."""
    seen, unseen = _waiting(train, after), _waiting(test, after)
    upper, later = train.choice[seen] == UPPER, test.take(np.flatnonzero(unseen))
    weight = train.row_weight[seen] * (train.count[seen].sum() / train.row_weight[seen].sum())
    chances = {"model": expected(specified, later, options.open_device(), after).p_upper.value}
    for name, baseline in BASELINES.items():
        if options.trees or name != "trees":
            chances[name] = baseline(x[:, seen], upper, weight, x[:, unseen])
    return chances, later


def _training_counts(
    specified: Specified, sample: Batch, options: HoldOut
) -> tuple[Floats, list[str]]:
    if options.split is None:
        return random_half(specified, sample), []
    earlier, cut = earlier_rows(sample, options.split, options.split_at)
    note = f"Rows with {options.split} before {cut} are for training, and the others are scored."
    return sample.block.count * earlier, [note]


def held_out(
    model: Model | Estimates, specified: Specified, drawn: Drawn, options: HoldOut
) -> HeldOutScores:
    sample, after = drawn.batch, options.after
    counts, notes = _training_counts(specified, sample, options)
    train = replace(sample.block, count=counts)
    test = replace(sample.block, count=sample.block.count - counts)
    wanted = _default_times(sample.block) if after is None else number_list("after", after, 0)
    times = [t for t in wanted if all(_has_both(b, _waiting(b, t)) for b in (train, test))]
    if not times:
        raise DataError(
            f"Holding rows out needs {_MIN_ROWS} of each choice in each half of them"
            + ("." if after is None else ", among those who have not acted by the times in after.")
        )
    notes += [f"Too few rows wait for {t:g} s to be scored." for t in wanted if t not in times]
    if not drawn.whole:
        notes.append(f"This uses a random sample of {len(train):,} of the {drawn.usable:,} rows.")
    converged, x = True, _inputs(sample.block)
    if isinstance(model, Estimates):
        half = _refit(model, sample, counts, options.open_device(), options.split is None)
        notes += [] if half.converged else ["The fit to the training half did not converge."]
        specified, converged = half.specified, half.converged
        known = specified.for_new_rows().encoder.encode(sample.table)
        kept = np.flatnonzero(known.keep)
        train, test = train.take(kept), replace(test.take(kept), design=known.design)
        x, times = x[:, kept], [t for t in times if _waiting(test, t).any()]
        if known.left_out:
            notes.append(f"Later rows that are not scored: {by_reason(known.left_out)}.")
        if not times:
            raise DataError(f"No later row can be scored: {by_reason(known.left_out)}.")
    rows, calibration = [], {}
    for time in times:
        chances, later = _chances(specified, x, train, test, time, options)
        rows.append(_scores(chances, later, time))
        if time == times[0]:
            calibration = {name: _calibration(chances[name], later) for name in ("model", "logit")}
    labels = specified.encoder.labels
    return HeldOutScores(specified.model, labels, rows, calibration, converged, notes)
