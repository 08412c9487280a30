"""The look that all figures share. Margins are fixed, since a layout engine draws twice.

A figure is a row of panels. Each is whole in itself and narrow enough for a phone, so that a page
can set them side by side or one above the other.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .formatting import printable

BLUE, ORANGE, GREEN, GREY, INK = "#1f6fb2", "#d9661f", "#2a8c5e", "#8b949e", "#24292f"
_WIDTH, _HEIGHT = 4.4, 3.1  # Of a panel. In inches, as are the margins.
_LEFT, _RIGHT, _TOP, _BOTTOM, _LEGEND_LINE = 0.9, 0.12, 0.38, 0.56, 0.2
_LEGEND_COLUMNS = 2
_POINTS_PER_INCH = 72
_STYLE: dict[Any, Any] = {
    **{"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False},
    **{"font.size": 10, "axes.titlesize": 10.5, "axes.titlelocation": "left", "axes.titley": 1.02},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": GREY},
    **{"axes.grid": True, "axes.grid.axis": "y", "grid.color": "#e8ebee", "axes.axisbelow": True},
    **{"xtick.color": GREY, "ytick.color": GREY, "xtick.labelcolor": INK, "ytick.labelcolor": INK},
    **{"axes.formatter.useoffset": False, "lines.markersize": 4, "lines.linewidth": 1.8},
    **{"legend.frameon": False, "legend.fontsize": 9, "figure.autolayout": False},
    "figure.constrained_layout.use": False,
}


class _ShownFigure(Figure):
    """A notebook shows a plain figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(out := io.BytesIO(), format="png")
        return out.getvalue()


def label(text: str, most: int = 48) -> str:
    """A user's text for a plot. A legend would skip one that begins with an underscore."""
    text = printable(text)
    text = text if len(text) <= most else text[: most - 1] + "…"
    return f" {text}" if text.startswith("_") else text


@contextmanager
def canvas(panels: int = 1, entries: int = 0) -> Iterator[tuple[Figure, list[Axes]]]:
    """Panels side by side, with room below for a legend of so many entries."""
    bottom = _BOTTOM + _LEGEND_LINE * -(-entries // _LEGEND_COLUMNS) + 0.1 * bool(entries)
    width, height = _WIDTH * panels, _HEIGHT + bottom - _BOTTOM
    with mpl.rc_context(_STYLE):
        figure = _ShownFigure((width, height))
        size = (_WIDTH - _LEFT - _RIGHT) / width, 1 - (_TOP + bottom) / height
        lefts = ((_LEFT + j * _WIDTH) / width for j in range(panels))
        axes = [figure.add_axes((left, bottom / height, *size)) for left in lefts]
        for each in axes:
            each.locator_params(nbins=6)
        yield figure, axes


def legend_below(axes: Axes) -> None:
    inner_width, inner_height = _WIDTH - _LEFT - _RIGHT, _HEIGHT - _TOP - _BOTTOM
    corner = -(_LEFT - 0.2) / inner_width, -(_BOTTOM - 0.08) / inner_height
    axes.legend(loc="upper left", bbox_to_anchor=corner, ncols=_LEGEND_COLUMNS, columnspacing=1)


def svg_panels(figure: Figure, name: str) -> str:
    """Elements for a page: the drawing once, and a view of each panel. Text stays text."""
    out = io.StringIO()
    style: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "ddm-engine"}
    with mpl.rc_context(_STYLE | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(out, format="svg", metadata=blank)
    text = out.getvalue()
    drawing = text[text.index(">", text.index("<svg")) + 1 : text.rindex("</svg>")]
    width, height = _WIDTH * _POINTS_PER_INCH, figure.get_figheight() * _POINTS_PER_INCH
    parts = [f'<g id="{name}-drawing">{drawing}</g>']
    parts += [f'<use href="#{name}-drawing"/>'] * (len(figure.axes) - 1)
    return "".join(
        f'<svg viewBox="{j * width:g} 0 {width:g} {height:g}">{part}</svg>'
        for j, part in enumerate(parts)
    )
