"""Whether default fits can be trusted on data as it comes. docs/validation.md has the results.

    python benchmarks/trust.py clean|contaminated|modes|people|cost [DATA SETS]

The engine simulates none of the data. `people` reads ../shared/data. `cost` times default fits, to
be set beside its times with another checkout's `src` on PYTHONPATH.
"""

import sys
from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, seconds
from scipy.optimize import minimize
from scipy.special import expit

import ddm_engine as ddm

LAB = {"mu1": 0.8, "bound": 0.8, "ndt": 0.3}
ADS = {"mu1": -1.143, "gamma1": 0.195, "bound": 9.2, "mu0": -0.207, "gamma0": -0.208}
MODELS = {"lab": (ddm.Model(ndt="~ 1"), LAB), "ads": (ddm.read_model("two-stage"), ADS)}
SIZES = (("lab", 200), ("lab", 5000), ("lab", 150_000), ("ads", 150_000))
SHAPES = {
    "lab": {
        "uniform, 0 to 0.3 s": lambda random, n: random.uniform(0.001, 0.3, n),
        "normal, 0.2 ± 0.03 s": lambda random, n: abs(random.normal(0.2, 0.03, n)),
        "uniform, 0 to 5 s": lambda random, n: random.uniform(0.001, 5, n),
        "5 s plus an exponential of 20 s": lambda random, n: 5 + random.exponential(20, n),
        "half early, half late": lambda random, n: np.where(
            random.random(n) < 0.5, random.uniform(0.05, 0.25, n), random.uniform(10, 60, n)
        ),
    },
    "ads": {
        "uniform, 0.05 to 0.5 s": lambda random, n: random.uniform(0.05, 0.5, n),
        "uniform, 60 to 600 s": lambda random, n: random.uniform(60, 600, n),
    },
}


def density(upper, t, mu, bound):
    """Of the plain model, by the method of images."""
    images = bound * (1 + 4 * np.arange(-10, 11)[:, None])
    driftless = (images * np.exp(-(images**2) / (2 * t))).sum(0) / np.sqrt(2 * np.pi * t**3)
    return driftless.clip(0) * np.exp(np.where(upper, 1, -1) * mu * bound - mu**2 * t / 2)


@cache
def distribution(mu, bound):
    edges = np.linspace(0, 20 * bound**2, 40_001)
    masses = density(True, (edges[1:] + edges[:-1]) / 2, mu, bound)
    return np.append(0, masses.cumsum() / masses.sum()), edges


def lab(random, n, mu1, bound, ndt):
    """Both choices have the same law of time. Times are written in whole milliseconds."""
    time = ndt + np.interp(random.random(n), *distribution(mu1, bound))
    return random.random(n) < expit(2 * mu1 * bound), time.round(3)


def ads(random, n, mu1, gamma1, bound, mu0, gamma0):
    """Eq. 3 and 7, with an exposure of 30 s, steps of 0.25 s and sigma1 = 2."""
    sd = np.sqrt(np.expm1(60 * gamma0) / (2 * gamma0))
    z = random.normal(mu0 * np.expm1(30 * gamma0) / gamma0, sd, n)
    time, active = np.zeros(n), np.arange(n)
    while len(active):
        z[active] += (mu1 + gamma1 * z[active]) / 4 + random.standard_normal(len(active))
        time[active] += 0.25
        active = active[abs(z[active]) < bound]
    return z > 0, time


def draw(kind, seed, n, shape=None):
    """With a column of three levels that has no effect, and any shape's 2% of contaminants."""
    random = np.random.default_rng([seed, n])
    upper, time = {"lab": lab, "ads": ads}[kind](random, n, **MODELS[kind][1])
    if shape:
        rows = np.flatnonzero(random.random(n) < 0.02)
        upper[rows], time[rows] = random.random(len(rows)) < 0.5, shape(random, len(rows))
    return {"click": upper * 1, "response_time": time, "site": random.integers(0, 3, n)}


def study(kind, n, count, shape=None):
    (model, truth), tally, covered = MODELS[kind], Counter(), []
    for seed in range(count):
        fit = ddm.fit(draw(kind, seed, n, shape), model, check=False, threads=1)
        low, high = fit.conf_int().loc[list(truth)].to_numpy().T
        covered.append((low <= list(truth.values())) & (high >= list(truth.values())))
        tally["added"] += bool(fit.contaminants["added"])
        tally["poor"] += fit.adequacy["verdict"] == "poor"
        tally["not converged"] += not fit.converged
        tally["dominant rows"] += "dominant_rows" in fit.record.note_codes
    each = ", ".join(f"{k} {x:.1%}" for k, x in zip(truth, np.mean(covered, 0), strict=True))
    counts = ", ".join(f"{name} {x}" for name, x in tally.items())
    return f"{kind}, {n:,} rows, of {count}: {counts}; cover {np.mean(covered):.1%} ({each})"


def clean(count):
    for kind, n in SIZES:
        print(study(kind, n, count), flush=True)


def contaminated(count):
    for kind, n in SIZES:
        for name, shape in SHAPES[kind].items():
            print(f"{name}: {study(kind, n, count, shape)}", flush=True)


def best_of_50(upper, time, random):
    """A search of its own on a density of its own, with ndt from 0 to the median time.

    A bound under 0.2 is barred, since a spike on one row has an infinite likelihood.
    """

    def loss(x):
        mu, bound, ndt, lapse = x
        decision = density(upper, np.maximum(time - ndt, 1e-9), mu, bound)
        return -np.log((1 - lapse) * decision + lapse / (2 * time.max())).sum()

    ranges = np.array([(-8, 8), (0.2, 3), (0, np.median(time)), (1e-9, 0.6)])
    starts = random.uniform([-1, 0.3, 0, 0.01], [3, 1.2, np.median(time), 0.3], (50, 4))
    return -min(minimize(loss, x, method="SLSQP", bounds=ranges).fun for x in starts)


def modes(count):
    shortfalls = []
    for seed in range(count):
        random = np.random.default_rng(seed)
        n, (mu1, bound, ndt) = (
            random.integers(70, 101),
            random.uniform([0, 0.4, 0.2], [2.5, 1, 0.45]),
        )
        upper, time = lab(random, n, mu1, bound, ndt)
        time += random.uniform(-0.1, 0.1, n) * random.random()
        rows = np.flatnonzero(random.random(n) < random.uniform(0, 0.12))
        upper[rows], time[rows] = random.random(len(rows)) < 0.5, random.uniform(0.01, 2, len(rows))
        data = {"click": upper * 1, "response_time": time.round(3)}
        fit = ddm.fit(data, ddm.Model(ndt="~ 1", lapse="~ 1"), check=False, threads=1)
        shortfalls.append(best_of_50(upper, time.round(3), random) - fit.llf)
    beaten = {seed: round(x, 2) for seed, x in enumerate(shortfalls) if x > 0.1}
    print(f"50 starts beat the default fit by over 0.1 for {len(beaten)} of {count}: {beaten}")


def people(_):
    data = pd.read_csv(Path(__file__).parents[2] / "shared" / "data" / "speed_acc.csv")
    columns = {"choice": "response", "time": "rt", "upper": "word", "lower": "nonword"}
    for bound in ("~ 1", "~ condition"):
        model = ddm.Model(**columns, mu1="~ stim_cat", bound=bound, ndt="~ 1")
        for person, rows in data.groupby("id"):
            fit = ddm.fit(rows, model)
            shares = {name: round(float(fit.params[name]), 3) for name in fit.contaminants["added"]}
            verdict = fit.adequacy["verdict"]
            print(
                f"bound {bound}, {person}: {fit.status}, ndt {fit.params['ndt']:.3f},",
                shares,
                verdict,
            )


def cost(_):
    for kind, n in SIZES:
        job = partial(ddm.fit, draw(kind, 0, n), MODELS[kind][0])
        times = [best_time(partial(job, check=check), 15) for check in (True, False)]
        print(f"{kind}, {n:,} rows:", " or, with no path check, ".join(map(seconds, times)))


if __name__ == "__main__":
    STUDIES = {each.__name__: each for each in (clean, contaminated, modes, people, cost)}
    STUDIES[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else 200)
