"""Timing, and a table of figures beside their targets."""

import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path


def best_time(work: Callable[[], object], repeats: int = 5, warm: bool = True) -> float:
    """The least wall time of several runs, after one that compiles and fills caches."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def seconds(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    names = [x for x in info.read_text().splitlines() if "model name" in x] if info.exists() else []
    chip = names[0].partition(":")[2].strip() if names else platform.processor()
    return f"{chip}, {len(names) or '?'} cores, Python {platform.python_version()}"


class Targets:
    """Prints each figure as it comes, and fails at the end if a target was missed."""

    def __init__(self) -> None:
        self.missed = 0
        print(machine(), flush=True)

    def report(self, name: str, figure: str, met: bool = True) -> None:
        self.missed += not met
        print(f"{'ok  ' if met else 'MISS'} {name:<54} {figure}", flush=True)

    def ratio(self, name: str, ours: float, theirs: float, target: float) -> None:
        ratio = theirs / ours
        shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
        figure = f"{seconds(ours):>8} against {seconds(theirs):>8}: {shown}x (target {target:,g}x)"
        self.report(name, figure, ratio >= target)

    def finish(self) -> None:
        sys.exit(bool(self.missed))
