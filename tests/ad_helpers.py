"""The model and users that the tests of advice on ads share."""

import numpy as np
import pyarrow as pa

import ddm_engine as ddm

TRUTH = ddm.Model(
    exposure=30,
    step=0.25,
    mu1={"Intercept": -0.5, "x": 0.3},
    gamma1=0.1,
    bound=2.5,
    mu0={"Intercept": 0.05, "x": -0.2},
    gamma0=-0.5,
)
FREE = TRUTH.replace(mu1="~ x", mu0="~ x", gamma1="~ 1", bound="~ 1", gamma0="~ 1")
BY_LENGTH, ARMS = TRUTH.replace(exposure="length"), [5, 15, 30]
EXTENSIONS = {
    "ndt": {"ndt": 0.4, "ndt_range": 0.3},
    "lapse and window": {"lapse": 0.05, "window": 6},
    "deadline": {"deadline": 3},
    "collapse": {"collapse": 0.1, "bound_shape": "hyperbolic"},
    "spreads": {"start": 0.2, "start_range": 0.3, "mu1_sd": 0.3},
}


def users(n, seed=0):
    random = np.random.default_rng([seed, 77])
    return pa.table({"x": random.uniform(-1, 1, n), "os": random.choice(["a", "b", "c"], n)})


def experiment(n, chance, seed=0, lengths=ARMS):
    """Random lengths, clicks with the chance `chance(length, x)`, and times from no diffusion."""
    random, data = np.random.default_rng([seed, 78]), users(n, seed).to_pandas()
    data["length"] = random.choice(lengths, n)
    data["click"] = (random.random(n) < chance(data.length, data.x)) * 1
    return data.assign(response_time=random.lognormal(1, 0.5, n))


def predicted(data, model, exposure):
    """Each row's forecasts, by `predict` on a model whose exposure is a column."""
    rows = data.append_column("length", [np.full(data.num_rows, float(exposure))])
    table = ddm.predict(rows, model.replace(exposure="length"))
    return {name: table[name].to_numpy() for name in table.column_names}


def column(rows, name):
    return np.array([row[name] for row in rows], float)
