"""Fits that are hard for a search, with what each reaches and how many evaluations it takes.

Run `python benchmarks/hard_fits.py` before and after any change to the optimiser or its constants.
Its argument may name a folder of the public data sets of docs/validation.md, which adds their fits.
"""

import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from features import MODELS, estimating

import ddm_engine as ddm
from ddm_engine.engine.likelihood.objective import RowSum

Case = tuple[str, Any, ddm.Model]
FREE = "~ 1"
RATCLIFF = {"ndt": 0.35, "ndt_range": 0.2, "start": 0.2, "start_range": 0.6, "mu1_sd": 1.0}


def simulated() -> Iterator[Case]:
    columns = {f"x{j}": x for j, x in enumerate(np.random.default_rng(0).normal(size=(99, 2000)))}
    for name, (free, others) in MODELS.items():
        truth = ddm.Model(**{"bound": 1.0} | free, **others)
        yield name, ddm.simulate(columns, truth, seed=1), estimating(truth, {"bound", *free})
    for seed in range(6):
        step = (None, 0.05)[seed % 2]
        truth = ddm.Model(mu1=1.0, bound=1.0, step=step, **RATCLIFF)
        data = ddm.simulate(None, truth, rows=600, seed=seed)
        yield f"Ratcliff, 600 rows, {seed}", data, estimating(truth, {"mu1", "bound", *RATCLIFF})
        data = ddm.simulate(
            None, ddm.Model(mu1=1, bound=1, ndt=0.3, step=step), rows=300, seed=seed
        )
        yield f"Idle spreads, {seed}", data, ddm.Model(step=step, ndt=FREE, mu1_sd=FREE, lapse=FREE)
        yield (
            f"Small campaign, {seed}",
            ddm.example_campaign(3000, seed),
            ddm.read_model("campaign"),
        )
    data = ddm.simulate(None, ddm.Model(mu1=0.5, bound=1), rows=5000, seed=1).to_pandas()
    yield "Not identified", data, ddm.Model(sigma1=FREE)
    yield "A step of 20 s", data, ddm.Model(step=20)
    yield "A far start", data, ddm.Model(initial={"bound": 20, "mu1": -8})
    data.loc[0, "response_time"] = 18_000
    yield "One time of five hours", data, ddm.read_model("leaky")
    yield "The example campaign", ddm.example_campaign(), ddm.read_model("campaign")


def public(folder: Path) -> Iterator[Case]:
    feed = ddm.Model(choice="is_profile_enter", time="play_time_ms", time_unit="ms", window=15)
    for exposure in (0, 30):
        for step in (0.25, None):
            model = feed.replace(gamma1=FREE, exposure=exposure, step=step)
            yield f"KuaiRand, {exposure} s, step {step}", folder / "kuairand" / "*t.parquet", model
    lab = ddm.Model(choice="response", time="rt", ndt=FREE, start=FREE, mu1_sd=FREE)
    cells = lab.replace(upper="blast", lower="non-blast", mu1="~ 0 + classification")
    for key, rows in list(pd.read_csv(folder / "med_dec.csv").groupby(["group", "id"]))[::3]:
        yield f"med_dec {key[0]} {key[1]}", rows, cells.replace(lapse=FREE if key[1] % 2 else None)
    words = lab.replace(upper="word", lower="nonword", mu1="~ stim_cat", bound="~ condition")
    for key, rows in list(pd.read_csv(folder / "speed_acc.csv").groupby("id"))[::2]:
        yield f"speed_acc {key}", rows, words.replace(window=3, lapse=FREE, ndt_range=FREE)
    dots = ddm.Model(choice="correct", time="rt", mu1="~ 0 + coh", ndt=FREE, lapse=0.02, deadline=2)
    for key, rows in pd.read_csv(folder / "roitman_rts.csv").groupby("monkey"):
        yield f"Roitman {key}", rows, dots.replace(gamma1=FREE, collapse=FREE)


if __name__ == "__main__":
    logging.disable()
    calls, evaluate = [], RowSum.__call__
    RowSum.__call__ = lambda *arguments: calls.append(None) or evaluate(*arguments)
    print("| Fit | Log-likelihood | Converged | Evaluations | Seconds |\n|---|---|---|---|---|")
    for name, data, model in (*simulated(), *(public(Path(sys.argv[1])) if sys.argv[1:] else ())):
        calls.clear()
        started = time.perf_counter()
        fit = ddm.fit(data, model, check=False, threads=1)
        seconds = time.perf_counter() - started
        print(
            f"| {name} | {fit.llf:.3f} | {fit.converged} | {len(calls)} | {seconds:.2f} |",
            flush=True,
        )
