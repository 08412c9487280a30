"""The paper's choice-based sample: clicks are rare, so they are oversampled and weighted back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..data_schema.errors import DataError
from ..data_schema.rows import UPPER, Rows
from .blocks import each_design


def oversample(
    read: Callable[[], Iterable[Rows]],
    size: int,
    upper_share: float | None,
    seed: int,
    notes: list[str],
) -> Iterator[Rows]:
    """A random sample with this share of upper choices, weighted back to the whole (Section 4)."""

    def strata(rows: Rows) -> list[np.ndarray]:
        count = np.ones(len(rows.side)) if rows.count is None else rows.count
        upper = (rows.side == UPPER) & (upper_share is not None)
        return [np.cumsum(count * ~upper), np.cumsum(count * upper)]

    totals = np.zeros(2)
    for rows in read():
        totals += [ends[-1:].sum() for ends in strata(rows)]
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
    sizes, random = np.array([size - taken, taken]), np.random.default_rng(seed)
    picks = [
        np.sort(random.choice(int(n), k, replace=False)) + 0.5
        for n, k in zip(totals, sizes, strict=True)
    ]
    weights = totals / totals.sum() / np.maximum(sizes, 1) * size
    seen = np.zeros(2)
    for rows in read():
        count = np.zeros(len(rows.side))
        for s, ends in enumerate(strata(rows)):
            count += np.diff(np.searchsorted(picks[s], seen[s] + np.concatenate([[0], ends])))
            seen[s] += ends[-1:].sum()
        weight = rows.weight
        if upper_share is not None:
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
