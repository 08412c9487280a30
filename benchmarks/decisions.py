"""The cost of counterfactuals and of the report, and how often their intervals cover.

    python benchmarks/decisions.py [costs] [coverage]

All data is simulated, with the sigma1 = 2 that we infer from the paper's Table 5. Costs are CPU
time, the least of a few runs. The exit status is 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

import ddm_engine as ddm
from ddm_engine.engine.api.example import ROWS, TRUTH, example_covariates
from ddm_engine.engine.reporting.tables import Table

REPEATS = 3
CAMPAIGNS, CAMPAIGN_ROWS, FRESH_ROWS = 200, 20_000, 2_000_000
LENGTHS = (0, 5, 10)
NO_FIRST_STAGE = {"mu0": None, "gamma0": None}


class Result(NamedTuple):
    name: str
    measured: str
    target: str
    met: bool


def cpu_seconds() -> float:
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def ratio(name: str, task: Callable[[], object], baseline: Callable[[], object]) -> Result:
    """The two take turns, so that both meet the same load. The first round compiles."""
    times = np.empty((1 + REPEATS, 2))
    for row in times:
        for j, function in enumerate((task, baseline)):
            started = cpu_seconds()
            function()
            row[j] = cpu_seconds() - started
    cost, base = times.min(0)
    return Result(
        name, f"{cost:.2f} s / {base:.2f} s = {cost / base:.2f}", "<= 2", cost <= 2 * base
    )


def command(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "ddm_engine", *map(str, arguments), "--device", "cpu"]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def costs() -> Iterator[Result]:
    data = ddm.example_campaign()
    fit = ddm.fit(data, "campaign", device="cpu")
    yield ratio(
        f"11 exposures of {ROWS:,} users / fit",
        lambda: fit.counterfactual(data, device="cpu"),
        lambda: ddm.fit(data, "campaign", device="cpu"),
    )
    with tempfile.TemporaryDirectory() as folder:
        rows, saved, page = (Path(folder, name) for name in ("a.parquet", "a.json", "a.html"))
        pq.write_table(data, rows)
        fit.save(saved)
        yield ratio(
            "report command / fit command",
            command("report", rows, "--model", saved, "--out", page),
            command("fit", rows, "--model", "campaign"),
        )


def fresh_campaigns() -> Iterator[Result]:
    """One fit to 30-second ads, beside new campaigns of the same users at other lengths."""
    users = example_covariates(ROWS, 1)
    fit = ddm.fit(ddm.simulate(users, TRUTH, seed=1), "campaign")
    for row in fit.counterfactual(users, exposure=LENGTHS, sigma0=()).rows:
        length = row["exposure"]
        model = TRUTH.replace(exposure=length or None, **({} if length else NO_FIRST_STAGE))
        fresh = np.mean(ddm.simulate(users, model, rows=FRESH_ROWS, seed=2)["click"].to_numpy())
        error = (row["p_upper_high"] - row["p_upper_low"]) / 2 / 1.96
        z = (row["p_upper"] - fresh) / np.hypot(error, np.sqrt(fresh * (1 - fresh) / FRESH_ROWS))
        measured = f"{row['p_upper']:.3%} / {fresh:.3%}, z = {z:.2f}"
        yield Result(f"predicted / fresh at {length:g} s", measured, "|z| <= 3", abs(z) <= 3)


def covering() -> Iterator[Result]:
    users, names = example_covariates(CAMPAIGN_ROWS, 3), ("p_upper", "p_upper_change")
    truth = ddm.counterfactual(users, TRUTH, exposure=LENGTHS, sigma0=()).rows
    covered = np.zeros((len(names), len(LENGTHS)))
    for seed in range(CAMPAIGNS):
        fit = ddm.fit(ddm.simulate(users, TRUTH, seed=100 + seed), "campaign", check=False)
        rows = fit.counterfactual(users, exposure=LENGTHS, sigma0=()).rows
        covered += [
            [
                row[f"{name}_low"] is not None
                and row[f"{name}_low"] <= true[name] <= row[f"{name}_high"]
                for row, true in zip(rows, truth, strict=True)
            ]
            for name in names
        ]
    reach = 3 * np.sqrt(0.95 * 0.05 / CAMPAIGNS)
    for name, shares in zip(("levels", "changes"), covered / CAMPAIGNS, strict=True):
        yield Result(
            f"{name} covered at 0, 5, 10 s, of {CAMPAIGNS}",
            ", ".join(f"{share:.1%}" for share in shares),
            f"95% +- {reach:.1%}",
            bool(abs(shares - 0.95).max() <= reach),
        )


def recovered_noise() -> Iterator[Result]:
    users = example_covariates(ROWS, 4).append_column("length", [np.resize([2, 5, 30], ROWS)])
    data = ddm.simulate(users, TRUTH.replace(exposure="length"), seed=4)
    fit = ddm.fit(data, ddm.read_model("campaign").replace(exposure="length", sigma0="~ 1"))
    value, error = fit.params["sigma0"], fit.bse["sigma0"]
    measured = f"{value:.3f} ({error:.3f})"
    yield Result("sigma0 from 2, 5 and 30 s", measured, "1 +- 0.1", abs(value - 1) <= 0.1)


STUDIES = {"costs": [costs], "coverage": [fresh_campaigns, covering, recovered_noise]}


def main(names: list[str]) -> int:
    if set(names) - STUDIES.keys():
        sys.exit(f"The studies are {' and '.join(STUDIES)}.")
    results = [each for name in names or STUDIES for study in STUDIES[name] for each in study()]
    rows = [[*result[:3], "yes" if result.met else "NO"] for result in results]
    print(Table(["", "measured", "target", "met"], rows).text())
    return 0 if all(result.met for result in results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
