"""`conditions`: each parameter on its own scale by condition, with intervals and contrasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...data_schema.checks import as_list, column_list
from ...data_schema.errors import ModelError
from ...data_schema.formulas.reference_grid import Typical
from ...data_schema.io.output import Record
from ...data_schema.names import shown
from ..estimation.estimates import critical_value
from ..numerics.arithmetic import computing
from ..prediction.by_condition import Cell, Grid
from ..prediction.contrasts import AcrossGroups, cell_text, rows_of_fit
from ..prediction.notations import Quantity, quantities
from ..reporting.formatting import joined, number
from ..reporting.tables import Exhibit, Table
from .group_fits import GroupFits
from .group_keys import key_text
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


def _held_note(
    grid: Grid, wanted: list[Quantity], by: list[str] | None, grouped: bool
) -> list[str]:
    def phrase(name: str, typical: Typical) -> str:
        if len(typical.values) == 1:
            return f"at {cell_text(((name, typical.values[0]),))}"
        if typical.median is None:
            return f"averaged over the values of {name}"
        return f"at each fit's median {name}" if grouped else f"at {name} = {typical.median:g}"

    held = {name: grid.typical[name] for quantity in wanted for name in grid.held(quantity, by)}
    parts = [phrase(name, typical) for name, typical in held.items()]
    return [f"Where a condition does not say, values are {joined(parts)}."] if parts else []


def _names(option: str, given: Any) -> list[str] | None:
    return None if given is None else column_list(option, given)


def _grids(fits: GroupFits, at: Mapping[str, Any]) -> dict[Cell, Grid]:
    """Of the fits that converged, by their keys."""
    pairs = zip(fits.groups.to_pylist(), fits.results, strict=True)
    return {
        tuple((name, key_text(x)) for name, x in key.items()): Grid(fit, at)
        for key, fit in pairs
        if isinstance(fit, Fit) and fit.converged
    }


def conditions(
    fit: AnyModel,
    by: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    person: str | Sequence[str] | None = None,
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
    person
        Where each person has several fits, as with by=["subject", "session"]: the columns of the
        groups' keys that tell people apart.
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
    if not isinstance(at or {}, Mapping):
        raise ModelError(f"at is a dict of values by column, not {shown(at)}.")
    critical_value(alpha)
    columns, values = _names("by", by), {name: as_list(x) for name, x in (at or {}).items()}
    wanted = quantities(opened.model, notation)
    notes = [f"low and high bound {100 * (1 - alpha):g}% intervals."]
    with computing():
        if isinstance(opened, Fit):
            grid = Grid(opened, values)
            rows = [row for x in wanted for row in rows_of_fit(grid, x, columns, alpha)]
            notes = notes if opened.converged else ["The fit did not converge: do not trust these."]
        elif grids := _grids(opened, values):
            groups = AcrossGroups(grids, columns, _names("person", person), alpha)
            rows = [row for quantity in wanted for row in groups.rows(quantity)]
            grid, columns = next(iter(grids.values())), groups.within
            notes.append(f"Means across the {len(grids):,} of {len(opened):,} fits that converged.")
        else:
            raise ModelError("No group's fit converged, so there is nothing to average.")
    if any(row["versus"] for row in rows):
        notes.append("A row with `versus` is a difference. Its p is not adjusted for the others.")
    return Conditions(
        rows, notes + _held_note(grid, wanted, columns, isinstance(opened, GroupFits))
    )


def conditions_table(fit: Fit | GroupFits) -> Table | None:
    """For a page, which stands without it."""
    try:
        return conditions(fit).table()
    except ModelError:
        return None
