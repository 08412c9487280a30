"""The look that all figures share. Margins are fixed, since a layout engine draws twice."""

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
_WIDTH = 9.0  # Inches, as are the margins.
_LEFT, _RIGHT, _TOP, _BOTTOM, _GAP = 0.72, 0.15, 0.38, 0.56, 0.8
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


def label(text: str, most: int = 48) -> str:
    """A user's text for a plot. A legend would skip one that begins with an underscore."""
    text = printable(text)
    text = text if len(text) <= most else text[: most - 1] + "…"
    return f" {text}" if text.startswith("_") else text


@contextmanager
def canvas(
    panels: int = 1, height: float = 3.2, legend: float = 0.0
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Panels side by side, with `legend` inches free on their right."""
    with mpl.rc_context(_STYLE):
        figure = Figure((_WIDTH, height))
        width = (_WIDTH - _LEFT - _RIGHT - legend - _GAP * (panels - 1)) / panels
        bottom, tall = _BOTTOM / height, 1 - (_TOP + _BOTTOM) / height
        lefts = (_LEFT + j * (width + _GAP) for j in range(panels))
        axes = [figure.add_axes((left / _WIDTH, bottom, width / _WIDTH, tall)) for left in lefts]
        for each in axes:
            each.locator_params(nbins=6)
        yield figure, axes


def svg(figure: Figure) -> str:
    """An element for a page. Its text stays text, which the browser sets."""
    out = io.StringIO()
    style: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "ddm-engine"}
    with mpl.rc_context(_STYLE | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(out, format="svg", metadata=blank)
    text = out.getvalue()
    return text[text.index("<svg") :]
