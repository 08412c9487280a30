"""Sample paths of the evidence, as in Figures 1 and 3."""

import numpy as np
from matplotlib.figure import Figure

from ...data_schema.rows import LOWER, UNDECIDED, UPPER
from ..families.diffusion.traces import Trace
from .canvas import BLUE, GREY, INK, ORANGE, canvas, label, legend_below
from .formatting import Words

_COLOURS = {UPPER: BLUE, LOWER: ORANGE, UNDECIDED: GREY}


def paths_plot(panels: dict[str, list[Trace]], words: Words) -> Figure:
    with canvas(len(panels), entries=2) as (figure, row):
        for axes, (title, traces) in zip(row, panels.items(), strict=True):
            for each in traces:
                axes.plot(each.times, each.evidence, color=_COLOURS[each.choice], lw=0.7, alpha=0.8)
            barriers = {each.barrier.tobytes(): each.barrier for each in traces}
            for times, barrier in barriers.values():
                faint = max(1 / len(barriers), 0.25)
                axes.plot(times, np.transpose([barrier, -barrier]), color=INK, lw=1.2, alpha=faint)
            axes.set_xlim(right=1.1 * max(each.times[-1] for each in traces) or None)
            if earliest := min(each.times[0] for each in traces):
                axes.axvspan(earliest, 0, color="#f3f6f9", zorder=0)
            axes.set_xlim(left=earliest)
            for choice, name in ((UPPER, words.upper), (LOWER, words.lower)):
                axes.plot([], [], color=_COLOURS[choice], label=label(name, 26))
            seconds = "Seconds since the exposure ended" if earliest else "Decision time (s)"
            axes.set(xlabel=seconds, ylabel="Evidence", title=label(title, 40))
            legend_below(axes)
    return figure
