"""The paper's choice-based sample: clicks are rare, so they are oversampled and weighted back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.io.sources import Source
from ...data_schema.rows import UPPER, Rows
from ..estimation.options import FitSettings
from ..numerics.autodiff import Floats, Ints
from ..runtime import progress
from ..runtime.device import Cpu
from .block import each_design
from .reader import Reader
from .scan import Reading, hold
from .storage import Data, Sample


def gather_sample(
    source: Source, reader: Reader, settings: FitSettings, device: Cpu, notes: list[str]
) -> tuple[Data, Sample]:
    """One pass counts the rows, and a second takes the sample, which is held in memory."""
    assert settings.sample
    with progress.part(1 / 2):
        batches = oversample(
            lambda: reader.map(lambda rows, _: rows, source, device),
            settings.sample,
            settings.upper_share,
            settings.seed,
            notes,
        )
        pieces = (reader.piece(rows, i * reader.batch_rows) for i, rows in enumerate(batches))
        return hold(Reading.of(pieces, reader, source.rows, np.inf), device)


def _strata(rows: Rows, by_choice: bool) -> list[Floats]:
    """For the other rows and for the upper ones, how many have been passed after each row."""
    count = np.ones(len(rows.side)) if rows.count is None else rows.count
    upper = (rows.side == UPPER) & by_choice
    return [np.cumsum(count * ~upper), np.cumsum(count * upper)]


def _sizes(totals: Floats, size: int, upper_share: float | None, notes: list[str]) -> Ints:
    """How many rows to take of each stratum."""
    lower, upper = totals.astype(int)
    if size > lower + upper:
        raise DataError(f"A sample of {size:,} is more than the {lower + upper:,} usable rows.")
    wanted = 0 if upper_share is None else min(max(round(size * upper_share), 1), size - 1)
    taken = min(max(wanted, size - lower), upper)
    if taken != wanted:
        few, other, left = (
            ("upper", "lower", upper) if taken < wanted else ("lower", "upper", lower)
        )
        notes.append(
            f"Only {left:,} rows have the {few} choice: the sample takes them all, "
            f"and {size - left:,} {other} rows."
        )
    return np.array([size - taken, taken])


def oversample(
    read: Callable[[], Iterable[Rows]],
    size: int,
    upper_share: float | None,
    seed: int,
    notes: list[str],
) -> Iterator[Rows]:
    """A random sample with this share of upper choices, weighted back to the whole (Section 4)."""
    by_choice, totals, seen = upper_share is not None, np.zeros(2), np.zeros(2)
    for rows in read():
        totals += [ends[-1:].sum() for ends in _strata(rows, by_choice)]
    sizes, random = _sizes(totals, size, upper_share, notes), np.random.default_rng(seed)
    picks = [
        np.sort(random.choice(int(n), k, replace=False)) + 0.5
        for n, k in zip(totals, sizes, strict=True)
    ]
    weights = totals / totals.sum() / np.maximum(sizes, 1) * size
    for rows in read():
        count = np.zeros(len(rows.side))
        for s, ends in enumerate(_strata(rows, by_choice)):
            count += np.diff(np.searchsorted(picks[s], seen[s] + np.concatenate([[0], ends])))
            seen[s] += ends[-1:].sum()
        weight = rows.weight
        if by_choice:
            weight = weights[(rows.side == UPPER).astype(int)] * (1 if weight is None else weight)
        yield subset(replace(rows, count=count, weight=weight), count > 0, "not in the sample")


def subset(rows: Rows, chosen: np.ndarray, reason: str) -> Rows:
    """Leave out the kept rows that are not chosen."""
    keep = rows.keep.copy()
    keep[rows.keep] = chosen
    names = ("side", "time", "weight", "count", "cluster", "exposure")
    arrays = {name: x[chosen] for name in names if (x := getattr(rows, name)) is not None}
    dropped = Counter(rows.left_out) + Counter({reason: int((~chosen).sum())})
    design = each_design(rows.design, lambda x: x[:, chosen])
    return replace(rows, keep=keep, design=design, left_out=dict(dropped), **arrays)
