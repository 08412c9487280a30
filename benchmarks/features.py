"""Every command and entry point at several sizes, and models that were not tuned for.

`python benchmarks/features.py [commands] [models] [startup]` prints Markdown tables.
"""

import logging
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from typing import Any

import numpy as np
from harness import best_time, machine, seconds

import ddm_engine as ddm

SIZES = (1000, 200_000, 20_000_000)
TIMES = {"ndt": 0.3}
RANGES = {"ndt": 0.35, "ndt_range": 0.2, "start": 0.1, "start_range": 0.6, "mu1_sd": 1.0}
TRAPPED = {"mu1": {"Intercept": 0.0, "x0": 0.02}, "gamma1": -1.0, "bound": 2.1}
SLOPED = {"mu1": (1.0, 0.3), "gamma1": (-0.5, 0.1), "bound": (0.2, 0.08), "start": (0.0, 0.1)}


def sloped(count: int) -> dict[str, Any]:
    pairs = list(SLOPED.items())[:count]
    return {name: {"Intercept": a, f"x{j}": b} for j, (name, (a, b)) in enumerate(pairs)}


# Each model's estimated parameters at their true values, and its other keywords.
MODELS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "Covariates on 3 parameters": (sloped(3), {"step": 0.1}),
    "Covariates on 4 parameters": (sloped(4), {"step": 0.1}),
    "Covariates on 3, continuous": (sloped(3), {}),
    "100 terms": ({"mu1": {"Intercept": 1.0} | {f"x{j}": 0.03 for j in range(99)}}, {"step": 0.1}),
    "A step of 2 ms": (sloped(1) | {"gamma1": -0.5}, {"step": 0.002}),
    "A long tail": (TRAPPED, {"step": 0.25}),
    "`ndt` and `start`": (sloped(1) | TIMES | {"start": 0.1}, {}),
    "`ndt`, discrete": (sloped(1) | TIMES, {"step": 0.05}),
    "`lapse` and `window`": (sloped(1) | TIMES | {"lapse": 0.03}, {"window": 4}),
    "`deadline`": (sloped(1) | TIMES, {"deadline": 1.6}),
    "`mu1_sd`": (sloped(1) | TIMES | {"mu1_sd": 1.0}, {}),
    "`start_range`": (sloped(1) | TIMES | {"start_range": 0.9}, {}),
    "`ndt_range`": (sloped(1) | TIMES | {"ndt_range": 0.2}, {}),
    "Ratcliff's seven": (sloped(1) | RANGES, {}),
    "`collapse` and leak": (sloped(1) | {"gamma1": -0.5, "collapse": 0.4}, {}),
}  # fmt: skip


def estimating(truth: ddm.Model, names: set[str]) -> ddm.Model:
    """The model with these parameters free, each with the terms that it has in truth."""
    terms = {k: list(x)[1:] if isinstance(x, dict) else [] for k, x in truth.parameters.items()}
    return truth.replace(**{name: " + ".join(["~ 1", *terms[name]]) for name in names})


def run(arguments: str, **environment: str) -> None:
    command = [sys.executable, "-m", "ddm_engine", *arguments.split()]
    done = subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr.decode())


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def drain(batches: Any) -> None:
    for _ in batches:
        pass


def commands() -> None:
    """Each cell is the command, and then the same job in a warm Python process."""
    heading("Command / Python", *(f"{n:,} rows" for n in SIZES))
    jobs = {
        "simulate --rows {n} --seed 1 -o {data}": lambda n, _: drain(
            ddm.simulate_batches(rows=n, seed=1)
        ),
        "init {data}": None,
        "fit {data} -m campaign": lambda _, data: ddm.fit(data, "campaign"),
        "fit {data} -m campaign --method simulated": lambda _, data: ddm.fit(
            data, "campaign", method="simulated"
        ),
        "predict {data} -m fit.json -o p.parquet": lambda _, data: drain(
            ddm.predict_batches(data, "fit.json")
        ),
        "counterfactual {data} -m fit.json": lambda _, data: ddm.counterfactual(data, "fit.json"),
        "plan {data} -m fit.json": lambda _, data: ddm.plan(data, "fit.json"),
        "policy {data} -m fit.json -o p.parquet": lambda _, data: drain(
            ddm.policy(data, "fit.json").score_batches(data)
        ),
        "evaluate {data} -m fit.json": lambda _, data: ddm.evaluate(data, "fit.json"),
        "report {data} -m fit.json -o r.html": lambda _, data: ddm.report(data, "fit.json"),
    }
    run("fit -o fit.json")
    for arguments, work in jobs.items():
        cells = []
        for n in SIZES:
            data, small = f"{n}.parquet", n < 1e6
            times = [best_time(partial(run, arguments.format(n=n, data=data)), 1, n == SIZES[0])]
            times += [best_time(partial(work, n, data), 1, small)] if work else []
            cells.append(" / ".join(map(seconds, times)))
        row(f"`{arguments.split()[0]}`" + ", simulated" * ("--method" in arguments), *cells)
    for name, work in (
        ("compare fit.json fit.json", lambda: ddm.compare(["fit.json"] * 2)),
        ("replicate", ddm.replicate),
    ):
        times = best_time(partial(run, name), 1), best_time(work, 1)
        row(f"`{name.split()[0]}`", " / ".join(map(seconds, times)), "any size", "any size")


def models() -> None:
    sizes = SIZES[:2]
    heading("Model", *(f"{job}, {n:,}" for n in sizes for job in ("simulate", "fit", "predict")))
    for name, (free, others) in MODELS.items():
        free = {"bound": 1.0} | free
        truth = ddm.Model(**free, **others)
        cells = []
        for n in sizes:
            columns = np.random.default_rng(0).normal(size=(99 if "100" in name else 4, n))
            draw = partial(ddm.simulate, {f"x{j}": x for j, x in enumerate(columns)}, truth, seed=1)
            data, model = draw(), estimating(truth, set(free))
            if n == sizes[0]:
                ddm.fit(data, model)  # Compiles.
            fit = ddm.fit(data, model)
            times = (
                best_time(draw, 1),
                fit.record.seconds,
                best_time(partial(fit.predict, data), 1, False),
            )
            cells += [
                seconds(time) + ("" if fit.converged else " (not converged)") for time in times
            ]
        row(name, *cells)


def startup() -> None:
    heading("Start-up", "Time")
    row("`--help`", seconds(best_time(partial(run, "--help"))))
    with tempfile.TemporaryDirectory() as empty:
        fit = partial(run, "fit --device cpu", NUMBA_CACHE_DIR=empty)
        row("`fit`, compiling first", seconds(best_time(fit, 1, False)))
        row("`fit`, once compiled", seconds(best_time(fit, 3, False)))


if __name__ == "__main__":
    logging.disable()
    print(machine())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for table in (startup, models, commands):
            if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                table()
