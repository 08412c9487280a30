"""The paper's choice-based sample: clicks are rare, so they are oversampled and weighted back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...data_schema.errors import DataError
from ...data_schema.fit_file import Note
from ...data_schema.io.sources import Source
from ...data_schema.rows import ROW_FIELDS, UPPER, Floats, Ints, Rows
from ..runtime import progress
from ..runtime.device import Device
from .reader import BlockReader
from .scan import Scan, Scanned, hold
from .storage import Storage

_Read = Callable[[], Iterable[Rows]]
"""Begins a pass over the data."""


@dataclass(frozen=True)
class SamplePlan:
    size: int
    upper_share: float | None
    """None for a simple random sample."""
    seed: int


def gather_sample(
    source: Source, reader: BlockReader, plan: SamplePlan, device: Device, notes: list[Note]
) -> tuple[Scanned, Storage]:
    """One pass counts the rows, and a second takes the sample, which is held in memory."""
    with progress.part(1 / 2):
        batches = _oversample(lambda: reader.map(lambda rows, _: rows, source, device), plan, notes)
        pieces = (reader.piece(rows, i * reader.batch_rows) for i, rows in enumerate(batches))
        return hold(Scan.of(pieces, reader, source.rows, np.inf), device)


def _strata(rows: Rows, by_choice: bool) -> list[Floats]:
    """For the other rows and for the upper ones, how many have been passed after each row."""
    count = np.ones(len(rows.choice)) if rows.count is None else rows.count
    upper = (rows.choice == UPPER) & by_choice
    return [np.cumsum(count * ~upper), np.cumsum(count * upper)]


def _sizes(totals: Floats, size: int, upper_share: float | None, notes: list[Note]) -> Ints:
    """How many rows to take of each stratum."""
    lower, upper = totals.astype(int)
    if size > lower + upper:
        raise DataError(f"A sample of {size:,} is more than the {lower + upper:,} usable rows.")
    wanted = 0 if upper_share is None else min(max(round(size * upper_share), 1), size - 1)
    taken = min(max(wanted, size - lower), upper)
    if taken != wanted:
        few, other = ("upper", "lower") if taken < wanted else ("lower", "upper")
        left = upper if taken < wanted else lower
        text = f"Only {left:,} rows have the {few} choice: the sample takes them all"
        notes.append(Note("sample_exhausted", f"{text}, and {size - left:,} {other} rows."))
    return np.array([size - taken, taken])


def _oversample(read: _Read, plan: SamplePlan, notes: list[Note]) -> Iterator[Rows]:
    """A random sample with this share of upper choices, weighted back to the whole (Section 4)."""
    by_choice, totals, seen = plan.upper_share is not None, np.zeros(2), np.zeros(2)
    for rows in read():
        totals += [ends[-1:].sum() for ends in _strata(rows, by_choice)]
    sizes = _sizes(totals, plan.size, plan.upper_share, notes)
    random = np.random.default_rng(plan.seed)
    drawn = (random.choice(int(n), k, replace=False) for n, k in zip(totals, sizes, strict=True))
    picks = [np.sort(each) + 0.5 for each in drawn]
    weights = totals / totals.sum() / np.maximum(sizes, 1) * plan.size
    for rows in read():
        count = np.zeros(len(rows.choice))
        for s, ends in enumerate(_strata(rows, by_choice)):
            count += np.diff(np.searchsorted(picks[s], seen[s] + np.concatenate([[0], ends])))
            seen[s] += ends[-1:].sum()
        weight = rows.weight
        if by_choice:
            weight = weights[(rows.choice == UPPER).astype(int)] * (1 if weight is None else weight)
        yield _subset(replace(rows, count=count, weight=weight), count > 0, "not in the sample")


def _subset(rows: Rows, chosen: np.ndarray, reason: str) -> Rows:
    """Leave out the kept rows that are not chosen."""
    keep = rows.keep.copy()
    keep[rows.keep] = chosen
    arrays = {name: x[chosen] for name in ROW_FIELDS if (x := getattr(rows, name)) is not None}
    dropped = Counter(rows.left_out) + Counter({reason: int((~chosen).sum())})
    design = rows.design.take(np.flatnonzero(chosen))
    return replace(rows, keep=keep, design=design, left_out=dict(dropped), **arrays)
