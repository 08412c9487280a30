"""The fits of all groups, as one table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data_schema.fit_file import FORMAT
from ...data_schema.io.output import PathLike, json_number, json_text, write_json_or_table
from ...data_schema.spec.model import Model
from ..advertising.question import Question
from ..likelihood.routing import Routing
from ..reporting.formatting import Words, number, printable
from ..reporting.tables import Table
from ..reporting.trust import adequacy_text
from .group_keys import by_key, group_records, key_text, key_values, with_keys
from .results import Fit
from .signatures import takes
from .uses import Uses

if TYPE_CHECKING:
    import pandas as pd

    from .counterfactual import GroupCounterfactuals
    from .report import GroupReport

_SCHEMA = pa.schema(
    {"term": pa.string()}
    | dict.fromkeys(("estimate", "se", "low", "high"), pa.float64())
    | {"n": pa.int64(), "log_likelihood": pa.float64(), "converged": pa.bool_()}
    | dict.fromkeys(("notes", "error", "adequacy"), pa.string())
    | dict.fromkeys(("aic", "bic"), pa.float64())
)
_SHOWN_GROUPS, _SHOWN_TERMS, _SHOWN_PROBLEMS = 60, 8, 10


@dataclass(frozen=True, repr=False, eq=False)
class GroupFits(Uses):
    """The result of `fit_by`: a `Fit` for each group's key.

    A key is the group's value or, with several columns, a tuple. A missing value is None.

    Examples
    --------
    >>> fits = ddm.fit_by(data, "leaky", by="ios")
    >>> fits.tidy().query("term == 'bound'").ios.tolist()
    [0, 1]
    """

    groups: pa.Table
    """The columns that were grouped by, with a row for each group, in order."""
    results: tuple[Fit | str, ...]
    """For each group, its fit or why it has none."""

    @classmethod
    def of(cls, groups: pa.Table, results: Sequence[Fit | str]) -> GroupFits:
        """Sorted by key, with missing values last."""
        plain = groups.rename_columns([str(i) for i in range(groups.num_columns)])
        order = pc.sort_indices(plain, [(name, "ascending") for name in plain.column_names])
        return cls(groups.take(order), tuple(results[i] for i in order.to_pylist()))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.overview().html([self._counts])

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, key: Any) -> Fit:
        return self.fits[key]

    def __iter__(self) -> Any:
        return iter(self.fits)

    @cached_property
    def fits(self) -> dict[Any, Fit]:
        """Each fit, by its group's key."""
        return by_key(self.groups, self.results, Fit)

    @property
    def failures(self) -> dict[Any, str]:
        """Why each other group has no fit."""
        return by_key(self.groups, self.results, str)

    @property
    def converged(self) -> bool:
        """Whether every group has a fit, and every fit converged."""
        return all(isinstance(x, Fit) and x.converged for x in self.results)

    @cached_property
    def model(self) -> Model:
        """The model of the groups, without what the fit of one has added to it."""
        first = next(iter(self.fits.values()))
        return first.model.replace(**dict.fromkeys(first.record.contaminants.added))

    @property
    def nobs(self) -> float:
        """The rows of all fits."""
        return sum(fit.nobs for fit in self.fits.values())

    @property
    def rank(self) -> int:
        """The parameters of all fits."""
        return sum(fit.rank for fit in self.fits.values())

    @property
    def llf(self) -> float:
        """The sum of the fits' log-likelihoods."""
        return sum(fit.llf for fit in self.fits.values())

    @property
    def aic(self) -> float | None:
        """The sum of the fits' own. None for weighted fits."""
        return _total([fit.aic for fit in self.fits.values()])

    @property
    def bic(self) -> float | None:
        """The sum of the fits' own, each by its own number of rows. None for weighted fits."""
        return _total([fit.bic for fit in self.fits.values()])

    @cached_property
    def routing(self) -> Routing:
        """The fits, as the engine's lower layers take them."""
        keys = self.groups.filter([isinstance(x, Fit) for x in self.results])
        return Routing(tuple(fit.specified for fit in self.fits.values()), keys)

    @takes(Question)
    def counterfactual(self, data: Any, **options: Any) -> GroupCounterfactuals:
        """What other exposures would do in each group, by its own fit and rows.

        Parameters
        ----------
        data
            A path or a table, with the groups' columns and the model's covariates.
        **options

        Examples
        --------
        >>> list(ddm.fit_by(data, "two-stage", "ios").counterfactual(data).answers)
        [0, 1]
        """
        from .counterfactual import counterfactual

        return counterfactual(data, self, **options)

    @takes(Question)
    def report(self, data: Any, out: PathLike | None = None, **options: Any) -> GroupReport:
        """One self-contained HTML page on all groups (docs/report.md).

        Parameters
        ----------
        data
            A path or a table, with choices and times.
        out
            Where to write the page, if anywhere.
        **options

        Examples
        --------
        >>> ddm.fit_by(data, "leaky", "ios").report(data).converged
        True
        """
        from .report import report

        return report(data, self, out, **options)

    def table(self, alpha: float = 0.05) -> pa.Table:
        """A row for each group and term. A group that failed has one row, with its error."""
        rows = [_rows(result, alpha) for result in self.results]
        table = pa.Table.from_pylist([row for each in rows for row in each], _SCHEMA)
        keys = self.groups.take(np.repeat(np.arange(len(rows)), list(map(len, rows))))
        return with_keys(keys, table)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """`table`, for pandas. `alpha` is the chance that an interval misses."""
        return self.table(alpha).to_pandas()

    def to_json(self) -> str:
        """Every group's key, with the content of its fit file or its error."""
        by = self.groups.column_names
        groups = group_records(self.groups, self.results, "fit", lambda fit: fit.record.to_dict())
        saved = {"format": FORMAT, "converged": self.converged, "by": by, "groups": groups}
        return json_text(saved)

    def save(self, path: PathLike) -> None:
        """Write the table or, to a .json file, every fit in full."""
        write_json_or_table(path, self.to_json, self.table)

    def summary(self, notation: str | None = None) -> str:
        """The first groups' estimates, and the groups that need a look.

        Parameters
        ----------
        notation
            "hddm" or "rtdists", for that tool's parameters as means across the groups.

        Examples
        --------
        >>> ddm.fit_by(data, "leaky", "ios").summary().splitlines()[0]
        'Groups: 2. Converged: 2. Not converged: 0. Failed: 0.'
        """
        overview = self.overview()
        table = (
            self.conditions(notation=notation).table() if notation else replace(overview, notes=())
        )
        return "\n".join([self._counts, "", table.text(), "", *overview.notes]).rstrip()

    @property
    def _counts(self) -> str:
        good = sum(fit.converged for fit in self.fits.values())
        return (
            f"Groups: {len(self):,}. Converged: {good:,}. "
            f"Not converged: {len(self.fits) - good:,}. Failed: {len(self.failures):,}."
        )

    def overview(self) -> Table:
        """The table of the summary, with its notes."""
        terms = list(dict.fromkeys(t for fit in self.fits.values() for t in fit.record.estimates))
        shown, by = terms[:_SHOWN_TERMS], self.groups.column_names
        first = zip(key_values(self.groups)[:_SHOWN_GROUPS], self.results, strict=False)
        rows = [[*map(key_text, key), *_cells(result, shown)] for key, result in first]
        criteria = "" if self.aic is None else f", AIC {self.aic:,.2f}, BIC {self.bic:,.2f}"
        notes = [f"In all: log-likelihood {self.llf:,.2f}{criteria}."]
        if len(rows) < len(self) or shown != terms:
            notes.append(
                f"This is {len(rows):,} of {len(self):,} groups and {len(shown)} of {len(terms)} "
                "terms. `save`, or --out, writes all, with standard errors."
            )
        heading = [*by, "n", *shown, "log-lik.", ""]
        return Table(heading, rows, left=len(by), notes=notes + self._problems())

    def _problems(self) -> list[str]:
        """Failures first, then the fits that did not converge, then other notes."""
        found = sorted(
            (-1, key, x) if isinstance(x, str) else (x.converged, key, " ".join(_remarks(x)))
            for key, x in enumerate(self.results)
            if isinstance(x, str) or _remarks(x)
        )
        keys = key_values(self.groups)
        lines = [
            printable(f"{', '.join(map(key_text, keys[place]))}: {text}")
            for _, place, text in found[:_SHOWN_PROBLEMS]
        ]
        if len(found) > len(lines):
            lines.append(f"{len(found) - len(lines):,} more groups have an error or a note.")
        return lines


def _remarks(fit: Fit) -> list[str]:
    """The notes, after what the head of the fit's own summary would warn of."""
    record, remarks = fit.record, []
    if record.adequacy.verdict == "poor":
        remarks.append(adequacy_text(record.adequacy, Words.of(fit.model, record.encoder.labels)))
    if record.contaminants.added:
        remarks.append(f"Added {' and '.join(record.contaminants.added)}.")
    return remarks + fit.notes


def _rows(result: Fit | str, alpha: float) -> list[dict[str, Any]]:
    if isinstance(result, str):
        return [{"converged": False, "error": result}]
    shared: dict[str, Any] = {"n": int(result.nobs), "log_likelihood": result.llf}
    shared |= {"converged": result.converged, "notes": " ".join(result.notes) or None}
    shared |= {"adequacy": result.record.adequacy.verdict, "aic": result.aic, "bic": result.bic}
    columns = result.columns(alpha)
    ends = (map(json_number, columns[end]) for end in ("low", "high"))
    return [
        {"term": term, "estimate": each.value, "se": each.se, "low": low, "high": high} | shared
        for (term, each), low, high in zip(result.record.estimates.items(), *ends, strict=True)
    ]


def _cells(result: Fit | str, terms: list[str]) -> list[str]:
    if isinstance(result, str):
        return ["-"] * (len(terms) + 2) + ["failed"]
    estimates = result.record.estimates
    values = [number(estimates[term].value) if term in estimates else "-" for term in terms]
    poor = result.record.adequacy.verdict == "poor"
    mark = "not converged" if not result.converged else "poor fit" if poor else ""
    return [f"{result.nobs:,}", *values, number(result.llf, 2), mark]


def _total(criteria: list[float | None]) -> float | None:
    return None if None in criteria else sum(filter(None, criteria))
