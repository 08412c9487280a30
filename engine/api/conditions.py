"""`conditions`: each parameter on its own scale by condition, with intervals and contrasts."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...data_schema.checks import as_list
from ...data_schema.errors import ModelError
from ...data_schema.io.output import Record, json_number
from ...data_schema.names import matches, shown
from ..estimation import across_groups
from ..estimation.across_groups import Inference
from ..estimation.estimates import critical_value
from ..numerics.arithmetic import computing
from ..numerics.autodiff import Dual
from ..prediction.by_condition import Cell, Contrast, Grid, contrasts
from ..prediction.delta_method import Scale, Uncertainty
from ..prediction.notations import Quantity, quantities
from ..reporting.formatting import joined, number
from ..reporting.tables import Exhibit, Table
from .group_fits import GroupFits, key_text
from .inputs import AnyModel, open_any
from .results import Fit

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = {"estimate": "estimate", "se": "std. err.", "low": "low", "high": "high", "p": "p"}


@dataclass(frozen=True, repr=False)
class Conditions(Exhibit):
    """Parameters by condition. docs/lab-work.md describes the rows.

    Examples
    --------
    >>> fit.conditions("wifi").tidy().query("parameter == 'mu1'").versus.tolist()
    ['', '', 'wifi = 0']
    """

    rows: list[Record]
    notes: list[str]

    def tidy(self) -> pd.DataFrame:
        """The rows, for pandas. A contrast is one whose `versus` is not empty."""
        import pandas as pd

        return pd.DataFrame(self.rows).astype(dict.fromkeys(_FIGURES, float))

    def table(self, exact: bool = False) -> Table:
        names = ["parameter", "condition", "versus", *_FIGURES, "groups"]
        names = [x for x in names if any(row.get(x) not in (None, "") for row in self.rows)]
        body = [[_cell(name, row[name], exact) for name in names] for row in self.rows]
        left = len([name for name in names if name not in (*_FIGURES, "groups")])
        return Table([_FIGURES.get(name, name) for name in names], body, left, notes=self.notes)

    def to_dict(self) -> Record:
        return {"rows": self.rows, "notes": self.notes}


def _cell(name: str, value: Any, exact: bool) -> str:
    if value is None or exact or name not in _FIGURES:
        return "" if value is None else str(value)
    return f"{value:.3f}" if name == "p" else number(value)


def _text(cell: Cell) -> str:
    return ", ".join(
        f"{name} = {x:g}" if isinstance(x, float) else f"{name} = {x}" for name, x in cell
    )


def _row(quantity: Quantity, of: Contrast, found: Inference) -> Record:
    """A level is a contrast with no base. Only a true contrast has a p-value."""
    versus = tuple(pair for pair in of.base if pair not in of.cell)
    figures = {name: json_number(getattr(found, name)) for name in _FIGURES}
    names = {"parameter": quantity.name, "condition": _text(of.cell), "versus": _text(versus)}
    return (
        names | figures | ({} if versus else {"p": None}) | ({"groups": found.n} if found.n else {})
    )


def _of_one_fit(
    grid: Grid, quantity: Quantity, by: list[str] | None, alpha: float
) -> Iterator[Record]:
    uncertainty = Uncertainty.of(grid.fit if grid.fit.converged else grid.fit.model, alpha)

    def inference(x: Dual, scale: Scale) -> Inference:
        se, (low, high) = uncertainty.error(x), uncertainty.interval(x, scale)
        p = math.erfc(abs(x.value / se) / math.sqrt(2))
        return Inference(float(x.value), float(se), float(low), float(high), p)

    means = grid.means(quantity, by)
    for cell, x in means.items():
        yield _row(quantity, Contrast(cell, ()), inference(x, quantity.scale))
    for each in contrasts(list(means)):
        yield _row(quantity, each, inference(means[each.cell] - means[each.base], "identity"))


def _of_groups(
    grids: dict[Cell, Grid], quantity: Quantity, by: list[str] | None, alpha: float
) -> Iterator[Record]:
    """`grids` are by each group's key. A column of the keys makes conditions between groups."""
    values: dict[Cell, dict[Any, float]] = defaultdict(dict)
    for key, grid in grids.items():
        between = tuple(pair for pair in key if matches(pair[0], by or []))
        within = by and [name for name in by if not matches(name, list(dict(key)))]
        for cell, x in grid.means(quantity, within).items():
            values[between + cell][key] = float(x.value)
    for cell, own in values.items():
        yield _row(quantity, Contrast(cell, ()), across_groups.mean(list(own.values()), alpha))
    for each in contrasts(list(values)):
        yield _row(
            quantity, each, across_groups.difference(values[each.cell], values[each.base], alpha)
        )


def _grids(fits: GroupFits, at: Mapping[str, Any]) -> dict[Cell, Grid]:
    """Of the fits that converged."""
    pairs = zip(fits.groups.to_pylist(), fits.results, strict=True)
    return {
        tuple((name, key_text(x)) for name, x in key.items()): Grid(fit, at)
        for key, fit in pairs
        if isinstance(fit, Fit) and fit.converged
    }


def _held_note(grid: Grid, shown_ones: list[Quantity], by: list[str] | None, own: str) -> list[str]:
    held = {name: x for quantity in shown_ones for name, x in grid.held(quantity, by).items()}
    parts = [
        f"averaged over the values of {name}" if x is None else f"at {name} = {own or f'{x:g}'}"
        for name, x in held.items()
    ]
    return [f"Where a condition does not say, values are {joined(parts)}."] if parts else []


def conditions(
    fit: AnyModel,
    by: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    notation: str | None = None,
    alpha: float = 0.05,
) -> Conditions:
    """Each estimated parameter on its own scale in each condition, with contrasts.

    For the fits of groups, such as people, these are means across the groups, with t tests.

    Parameters
    ----------
    fit
        A fit, the fits of groups, or the file of either.
    by
        The columns that make the conditions. By default, each parameter's own of few values.
    at
        A value or several for some columns, such as {"coherence": [0, 0.5]}.
    notation
        "hddm" or "rtdists", for that tool's parameters.
    alpha
        The chance that an interval misses.

    Examples
    --------
    >>> ddm.conditions(fit, "volume", at={"volume": [0, 1]}).rows[1]["condition"]
    'volume = 1'
    """
    if not isinstance(opened := open_any(fit), Fit | GroupFits):
        raise ModelError("conditions takes a fit. Fit the model first.")
    if not isinstance(at or {}, Mapping) or not all(isinstance(x, str) for x in as_list(by or [])):
        raise ModelError(f"by names columns, and at is a dict by column, not {shown((by, at))}.")
    critical_value(alpha)
    names, values = (
        None if by is None else as_list(by),
        {k: as_list(x) for k, x in (at or {}).items()},
    )
    wanted = quantities(opened.model, notation)
    notes = [f"low and high bound {100 * (1 - alpha):g}% intervals."]
    with computing():
        if isinstance(opened, Fit):
            grid, own = Grid(opened, values), ""
            rows = [row for x in wanted for row in _of_one_fit(grid, x, names, alpha)]
            notes = notes if opened.converged else ["The fit did not converge: do not trust these."]
        elif grids := _grids(opened, values):
            grid, own = next(iter(grids.values())), "each group's median"
            rows = [row for x in wanted for row in _of_groups(grids, x, names, alpha)]
            notes.append(f"Means across the {len(grids):,} of {len(opened):,} fits that converged.")
            names = names and [x for x in names if not matches(x, opened.groups.column_names)]
        else:
            raise ModelError("No group's fit converged, so there is nothing to average.")
    if any(row["versus"] for row in rows):
        notes.append("A row with `versus` is a difference. Its p is not adjusted for the others.")
    return Conditions(rows, notes + _held_note(grid, wanted, names, own))


def conditions_table(fit: Fit | GroupFits) -> Table | None:
    """For a page, which stands without it."""
    try:
        return conditions(fit).table()
    except ModelError:
        return None
