"""A table of text, in each format that it is exported to. Every cell stays text in all of them."""

import csv
import html
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...data_schema.checks import require_one_of
from ...data_schema.io.output import PathLike, check_output, json_text, spreadsheet_text, write_text
from .formatting import printable, wrapped

FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".json": "json"}
_LATEX = {
    **{c: "\\" + c for c in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    # After the \\ that ends a row, these would be read as its options.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
}


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", printable(text))


def _html(text: str) -> str:
    return html.escape(printable(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(c, c) for c in printable(text))


@dataclass(frozen=True)
class Table:
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    """How many of the first columns are aligned left."""
    marked: int | None = None
    """A row that the page highlights."""
    notes: Sequence[str] = ()
    """They follow the table in text, Markdown and LaTeX."""

    def _cells(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [list(map(escape, row)) for row in (self.heading, *self.rows)]

    def _alignments(self, left: str, right: str) -> list[str]:
        return [left if j < self.left else right for j in range(len(self.heading))]

    def text(self) -> str:
        notes = [wrapped(note, "Note: ") for note in self.notes]
        cells = self._cells(printable)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        line = "  ".join(map("{{:{}{}}}".format, self._alignments("<", ">"), widths))
        heading, *body = (line.format(*row) for row in cells)
        table = "\n".join(map(str.rstrip, [heading, "-" * len(heading), *body]))
        return "\n\n".join([table, "\n".join(notes)]) if notes else table

    def markdown(self) -> str:
        heading, *body = self._cells(_markdown)
        rows = (heading, self._alignments(":--", "--:"), *body)
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([table, *(f"Note: {_markdown(note)}" for note in self.notes)])

    def html(self, above: Sequence[str] = ()) -> str:
        """For a notebook, below these lines. MathJax is told to leave the text alone."""
        sides = self._alignments("left", "right")

        def row(tag: str, cells: list[str]) -> str:
            pairs = zip(sides, cells, strict=True)
            return "".join(f'<{tag} style="text-align:{side}">{x}</{tag}>' for side, x in pairs)

        heading, *body = self._cells(_html)
        rows = "".join(f"<tr>{row('td', cells)}</tr>" for cells in body)
        parts = [f"<pre>{'<br>'.join(map(_html, above))}</pre>"] if above else []
        parts.append(
            f"<table><thead><tr>{row('th', heading)}</tr></thead><tbody>{rows}</tbody></table>"
        )
        parts += [f"<p><small>{_html(note)}</small></p>" for note in self.notes]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def csv(self) -> str:
        out = io.StringIO()
        cells = self._cells(lambda cell: spreadsheet_text(printable(cell)))
        csv.writer(out, lineterminator="\n").writerows(cells)
        return out.getvalue().removesuffix("\n")

    def latex(self) -> str:
        heading, *body = (" & ".join(row) + r" \\" for row in self._cells(_latex))
        begin = r"\begin{tabular}{" + "".join(self._alignments("l", "r")) + "}"
        lines = [begin, r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}"]
        return "\n\n".join(["\n".join(lines), *(f"Note: {_latex(note)}" for note in self.notes)])


class Exhibit(ABC):
    """A result that is one table."""

    @abstractmethod
    def table(self, exact: bool = False) -> Table:
        """`exact` cells hold bare numbers with all their digits, for a spreadsheet."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return self.table().html()

    def render(self, format: str = "text") -> str:
        """The table as text.

        Parameters
        ----------
        format
            "text", "markdown", "csv", "latex" or "json".

        Examples
        --------
        >>> ddm.compare({"ours": fit}).render("csv").splitlines()[0]
        ',ours'
        """
        require_one_of("format", format, tuple(FORMATS.values()))
        if format == "json":
            return json_text(self.to_dict()).rstrip()
        return str(getattr(self.table(exact=format == "csv"), format)())

    def save(self, path: PathLike) -> None:
        """In the format that the name's ending gives."""
        kind = check_output(path, (), tuple(FORMATS)).suffix.lower()
        write_text(path, self.render(FORMATS[kind]) + "\n")
