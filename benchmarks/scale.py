"""Large data and many groups, through the command line. Exits with 1 if a target is missed.

    python benchmarks/scale.py [--rows 100000000] [--campaigns 1000]

The data is simulated into a temporary folder, which needs about 25 bytes for each row.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import Targets

CAMPAIGN_ROWS = 10_000
MEGABYTES, GROWTH, OVERHEAD = 1500, 11.0, 1.5
"""The targets: a fit's memory, the cost of ten times the rows, and that of `--by`."""
FLAT = 1.25
"""How much more memory `simulate` and `predict` may take for ten times the rows."""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    @property
    def times(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU"

    def __str__(self) -> str:
        return f"{self.times}, {self.megabytes:,.0f} MB"


def at_most(targets: Targets, name: str, value: float, most: float) -> None:
    targets.report(f"  {name}", f"{value:,.2f} (at most {most:g})", value <= most)


def command(*arguments: object, statuses: tuple[int, ...] = (0,)) -> Run:
    """Run `ddm-engine`. CPU time includes its worker processes; memory is the largest's peak."""
    started = time.perf_counter()
    line = [sys.executable, "-m", "ddm_engine", *map(str, arguments), "--device", "cpu"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"Failed: {' '.join(line)}")
    unit = 1 if sys.platform == "darwin" else 1024
    cpu = usage.ru_utime + usage.ru_stime
    return Run(time.perf_counter() - started, cpu, usage.ru_maxrss * unit / 1e6)


def one_size(folder: Path, rows: int, predict: bool) -> dict[str, Run]:
    data, fit, out = (folder / name for name in ("data.parquet", "fit.json", "out.parquet"))
    runs = {"simulate": command("simulate", "--rows", rows, "--seed", 1, "--out", data)}
    runs["fit"] = command("fit", data, "--model", "campaign", "--out", fit)
    if json.loads(fit.read_text())["n"] != rows:
        sys.exit("The fit did not use every row.")
    if predict:
        runs["predict"] = command("predict", data, "--model", fit, "--out", out)
    return runs


def large(targets: Targets, folder: Path, rows: int, predict: bool) -> None:
    one_size(folder, 20_000, predict)  # Compiles the kernels.
    few, many = (one_size(folder, size, predict) for size in (rows // 10, rows))
    for name in many:
        targets.report(f"{name}, {rows // 10:,} rows", str(few[name]))
        targets.report(f"{name}, {rows:,} rows", str(many[name]))
        if name == "fit":
            at_most(targets, "peak memory, MB", many[name].megabytes, MEGABYTES)
            at_most(targets, "ratio of times", many[name].seconds / few[name].seconds, GROWTH)
        else:
            at_most(targets, "ratio of memory", many[name].megabytes / few[name].megabytes, FLAT)


def groups(targets: Targets, folder: Path, campaigns: int, model: str) -> None:
    """Campaigns are interleaved in the file. One by one, each is already a table in memory."""
    import numpy as np
    import pyarrow.parquet as pq

    import ddm_engine as ddm
    from ddm_engine.engine.runtime.options import DeviceOptions

    table, data = ddm.example_campaign(campaigns * CAMPAIGN_ROWS), folder / "campaigns.parquet"
    table, place = table.combine_chunks(), np.arange(len(table))
    pq.write_table(table.append_column("campaign", [place % campaigns]), data)
    ddm.fit(table[:CAMPAIGN_ROWS], model, device="cpu")
    alone = 0.0
    for campaign in range(campaigns):
        rows, started = table.take(place[campaign::campaigns]), time.perf_counter()
        ddm.fit(rows, model, device="cpu", threads=1)
        alone += time.perf_counter() - started
    options = ("--model", model, "--by", "campaign", "--out", folder / "fits.parquet")
    together, cores = (
        command("fit", data, *options, statuses=(0, 3)),
        DeviceOptions().open_device().threads,
    )
    if pq.read_table(folder / "fits.parquet")["error"].drop_null():
        sys.exit("Some campaigns could not be fitted.")
    targets.report(f"{campaigns:,} campaigns one by one, one thread", f"{alone:.1f} s")
    targets.report(f"fit --by, {cores} cores", together.times)
    at_most(targets, "ratio to one by one / cores", together.seconds * cores / alone, OVERHEAD)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a large fit, and a fit of many groups.")
    parser.add_argument("--rows", type=int, default=100_000_000, help="of the large fit; 0 skips")
    parser.add_argument("--campaigns", type=int, default=1000, help="of 10,000 rows; 0 skips")
    parser.add_argument("--model", default="two-stage", help="for each campaign")
    parser.add_argument("--predict", action="store_true", help="also measure predict")
    arguments, targets = parser.parse_args(), Targets()
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory starts from its parent's, so nothing is imported before this.
        if arguments.rows:
            large(targets, Path(name), arguments.rows, arguments.predict)
        if arguments.campaigns:
            groups(targets, Path(name), arguments.campaigns, arguments.model)
    targets.finish()


if __name__ == "__main__":
    main()
