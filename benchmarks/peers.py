"""CPU speed beside the fastest peers, in one run, on one core each: `make bench`.

Arguments name the benchmarks to run; by default, all. ROITMAN_CSV may name PyDDM's
roitman_rts.csv, and otherwise rows like it are simulated.
"""

import logging
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyddm
from harness import Targets, best_time, seconds
from hddm_wfpt import wfpt
from ssms.basic_simulators.simulator import simulator
from threadpoolctl import threadpool_limits

import ddm_engine as ddm
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.engine.api.example import ROWS, TRUTH
from ddm_engine.engine.data.block import Block
from ddm_engine.engine.families.registry import observation_of
from ddm_engine.engine.likelihood.objective import Order, RowSum
from ddm_engine.engine.model.predictors import LinearPredictor
from ddm_engine.engine.model.workspace import Workspace
from ddm_engine.engine.numerics.arithmetic import computing
from ddm_engine.engine.runtime.device import Cpu

ONE = {"device": "cpu", "threads": 1}
HOMOGENEOUS = ddm.read_model("paper-homogeneous").replace(window=None)
HORIZON = 20.0  # PyDDM solves up to here, which spares it the latest 0.1% of the rows.


def ssm(model: ddm.Model, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Times and choices from ssm-simulators, at its default step of 1 ms."""
    theta = {"v": model.mu1, "a": model.bound, "z": 0.5, "g": -model.gamma1, "t": 0.0}
    out = simulator(theta, model="ornstein", n_samples=n, max_t=100, random_state=1)
    return out["rts"].ravel().astype(float), out["choices"].ravel()


def path_steps(targets: Targets) -> None:
    model = ddm.Model(mu1=-0.68, gamma1=0.163, bound=3.0)
    theirs = best_time(lambda: ssm(model, 20_000), 3) / (ssm(model, 20_000)[0].sum() / 0.001)
    data = ddm.example_campaign(10_000)
    expected = ddm.predict(data, TRUTH, **ONE).to_pandas()
    upper = expected.p_upper
    mean = upper * expected.mean_time_upper + (1 - upper) * expected.mean_time_lower
    steps = 5000 * mean.sum() / TRUTH.step

    def ours(threads: int) -> float:
        options = {"method": "simulated", "users": "all", "device": "cpu", "threads": threads}
        return best_time(lambda: ddm.log_likelihood(data, TRUTH, **options)) / steps

    one = ours(1)
    targets.ratio("Path-step, 10,000 x 5,000 paths / ssm-simulators", one, theirs, 8)
    targets.ratio("The same on two cores / one core", ours(2), one, 1.8)


def start_density(x: np.ndarray, mu0: Any, gamma0: Any) -> np.ndarray:
    mean, variance = mu0 * np.expm1(30 * gamma0) / gamma0, np.expm1(60 * gamma0) / (2 * gamma0)
    density = np.exp(-((x - mean) ** 2) / (2 * variance))
    return density / density.sum()


def pyddm_two_stage(grid: tuple[float, float] = (0.2, 0.05), **values: Any) -> Any:
    """The paper's model, by default at a coarse grid. A value that is a range is fitted."""

    class Start(pyddm.InitialCondition):
        name = "exposure"
        required_parameters = ["mu0", "gamma0"]  # noqa: RUF012

        def get_IC(self, x: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
            return start_density(x, self.mu0, self.gamma0)

    p = {
        k: pyddm.Fittable(minval=v[0], maxval=v[1]) if isinstance(v, tuple) else v
        for k, v in values.items()
    }
    return pyddm.Model(
        drift=pyddm.DriftLinear(drift=p["mu1"], x=p["gamma1"], t=0),
        noise=pyddm.NoiseConstant(noise=2),
        bound=pyddm.BoundConstant(B=p["bound"]),
        IC=Start(mu0=p["mu0"], gamma0=p["gamma0"]),
        dx=grid[0],
        dt=grid[1],
        T_dur=HORIZON,
    )


@cache
def campaign(step: float | None) -> Any:
    return ddm.simulate(None, TRUTH.replace(step=step), seed=1, device="cpu")


def likelihood(targets: Targets) -> None:
    values = {"gamma1": 0.218, "bound": 9.2, "mu0": -0.2, "gamma0": -0.29}
    models = [pyddm_two_stage(mu1=mu1, **values) for mu1 in np.linspace(-2.2, -1, 40)]
    theirs = best_time(lambda: [m.solve().evaluate(4.0, "error") for m in models]) / len(models)
    for name, step, target in (("discrete", 0.25, 10_000), ("continuous", None, 4000)):
        model, source = ddm.read_model("campaign").replace(step=step), open_source(campaign(step))
        encoder = Encoder.learn(source, model)
        block = Block.of(next(encoder.read(source)), step).collapsed(step)
        theta = [
            *TRUTH.mu1.values(),
            TRUTH.gamma1,
            np.log(TRUTH.bound),
            *TRUTH.mu0.values(),
            TRUTH.gamma0,
        ]
        units = RowSum(LinearPredictor(model, encoder.terms), observation_of(model, None).exact)
        task = partial(units, np.array(theta), Order.GRADIENT, block, Workspace(Cpu(1)))
        with computing():
            ours = best_time(task, 15)
        targets.ratio(
            f"Likelihood and gradient of a row, {name} / PyDDM", ours / len(block), theirs, target
        )


def density(targets: Targets) -> None:
    drift = np.random.default_rng(0).normal(0.5, 1, ROWS)
    data = ddm.simulate({"drift": drift}, ddm.Model(mu1={"drift": 1.0}, bound=1.0), seed=0)
    choice, time = data["click"].to_numpy(), data["response_time"].to_numpy()
    signed, zero = time * (2 * choice - 1), np.zeros(ROWS)
    arguments = (signed, drift, zero, zero + 2, zero + 0.5, zero, zero, zero, 1e-8)
    gap = abs(wfpt.wiener_logp_array(*arguments) - ddm.log_density(choice, time, drift, 1.0))
    theirs = best_time(lambda: wfpt.wiener_logp_array(*arguments), 10)
    ours = best_time(lambda: ddm.log_density(choice, time, drift, 1.0, threads=1), 10)
    targets.ratio("Plain density, a drift per row / hddm-wfpt", ours / ROWS, theirs / ROWS, 3)
    targets.report(
        "  median difference in log density", f"{np.median(gap):.1e}", np.median(gap) < 1e-6
    )


def five_parameters(targets: Targets) -> None:
    data = ddm.simulate(None, HOMOGENEOUS, seed=1, device="cpu")
    frame = data.to_pandas().query("response_time < @HORIZON")
    sample = pyddm.Sample.from_pandas_dataframe(frame, "response_time", "click")
    ranges = {
        "mu1": (-3, 0),
        "gamma1": (-0.5, 0.5),
        "bound": (5, 13),
        "mu0": (-1, 1),
        "gamma0": (-1, -0.05),
    }

    def theirs() -> None:
        pyddm.fit_adjust_model(
            sample, pyddm_two_stage(**ranges), fitparams={"seed": 0}, verbose=False
        )

    ours = best_time(lambda: ddm.fit(data, "two-stage", check=False, **ONE))
    targets.ratio(
        "Five-parameter fit of 194,510 rows / PyDDM", ours, best_time(theirs, 1, False), 50
    )


def decisions(targets: Targets) -> None:
    """Bias is that of the mean time, against the exact solver."""
    for label, model in (
        ("slow", ddm.Model(mu1=-0.68, gamma1=0.163, bound=3.0)),
        ("fast", ddm.Model(mu1=1.5, gamma1=-0.8, bound=0.9)),
    ):
        n, many = 100_000, 4_000_000
        theirs = best_time(lambda m=model, n=n: ssm(m, n // 10), 3) / (n // 10)
        ours = (
            best_time(lambda m=model, n=many: ddm.simulate(None, m, rows=n, seed=1, **ONE), 3)
            / many
        )
        targets.ratio(f"Continuous-time decision, {label} / ssm-simulators", ours, theirs, 50)
        exact = ddm.predict({"row": [0]}, model).to_pylist()[0]
        mean = (
            exact["p_upper"] * exact["mean_time_upper"]
            + (1 - exact["p_upper"]) * exact["mean_time_lower"]
        )
        times = (
            ddm.simulate(None, model, rows=many, seed=1)["response_time"].to_numpy(),
            ssm(model, n)[0],
        )
        bias = [x.mean() / mean - 1 for x in times]
        errors = [x.std() / mean / np.sqrt(len(x)) for x in times]
        figure = " against ".join(f"{b:+.2%} +- {e:.2%}" for b, e in zip(bias, errors, strict=True))
        targets.report("  bias of the mean time", figure, abs(bias[0]) < abs(bias[1]))


def ratcliff(targets: Targets) -> None:
    """The seven-parameter model, beside each peer at its default precision."""
    spreads = {"mu1_sd": 1.0, "start_range": 0.6, "ndt_range": 0.2}
    model, n = ddm.Model(mu1=1.0, bound=1.0, start=0.2, ndt=0.35, **spreads), 20_000
    data = ddm.simulate(None, model, rows=n, seed=0)
    signed = data["response_time"].to_numpy() * (2 * data["click"].to_numpy() - 1)
    theirs = best_time(lambda: wfpt.pdf_array(signed, 1, 1, 2, 0.6, 0.3, 0.35, 0.2, 1e-4, True))
    ours = best_time(lambda: ddm.log_likelihood(data, model, **ONE))
    targets.ratio("Ratcliff density / hddm-wfpt", ours / n, theirs / n, 1)
    theta = {"v": 1, "a": 1, "z": 0.6, "t": 0.35, "sz": 0.15, "sv": 1, "st": 0.1}
    theirs = best_time(lambda: simulator(theta, model="full_ddm", n_samples=n), 3)
    ours = best_time(lambda: ddm.simulate(None, model, rows=n, seed=0, **ONE))
    targets.ratio("Ratcliff decision / ssm-simulators", ours / n, theirs / n, 1)


def prediction(targets: Targets) -> None:
    """One user alone, so that no lattice shares the cost. PyDDM's error is given with its grid."""
    model = HOMOGENEOUS.replace(step=None, window=HORIZON, bound=9.2)
    values = {name: model.parameters[name] for name in ("mu1", "gamma1", "bound", "mu0", "gamma0")}
    exact = ddm.predict({"row": [0]}, model)["p_upper"][0].as_py()
    ours = best_time(lambda: ddm.predict({"row": [0]}, model, **ONE), 20)
    for grid in ((0.2, 0.05), (0.05, 0.01)):
        peer = pyddm_two_stage(grid, **values)
        error = peer.solve().prob("correct") / (1 - peer.solve().prob_undecided()) / exact - 1
        theirs = best_time(peer.solve, 20)
        figure = f"{seconds(ours):>8} against {seconds(theirs):>8}: {theirs / ours:.3g}x"
        targets.report(f"One user's click rate / PyDDM, which is {error:+.2%} off", figure)


def roitman_rows(model: ddm.Model) -> pd.DataFrame:
    if path := os.environ.get("ROITMAN_CSV"):
        return pd.read_csv(path).query("monkey == 1 and 0.1 < rt < 1.65")[["rt", "coh", "correct"]]
    print("ROITMAN_CSV is not set, so rows like Roitman and Shadlen's are simulated.")
    truth = model.replace(mu1={"coh": 10.0}, gamma1=-2.0, bound=1.5, ndt=0.21, collapse=1.9)
    coherences = {"coh": [0, 0.032, 0.064, 0.128, 0.256, 0.512]}
    return ddm.simulate(coherences, truth, rows=2611, seed=0).to_pandas().query("rt < 1.99")


def roitman(targets: Targets) -> None:
    free = dict.fromkeys(("gamma1", "ndt", "collapse"), "~ 1")
    model = ddm.Model(choice="correct", time="rt", mu1="~ 0 + coh", lapse=0.02, deadline=2, **free)
    frame = roitman_rows(model)
    peer = pyddm.gddm(
        drift=lambda coh, x, gain, leak: gain * coh - leak * x,
        bound=lambda t, height, rate: height * np.exp(-rate * t),
        nondecision="ndt",
        mixture_coef=0.02,
        T_dur=2,
        conditions=["coh"],
        parameters={
            "gain": (0, 20),
            "leak": (-10, 10),
            "height": (0.5, 3),
            "rate": (0.1, 5),
            "ndt": (0, 0.4),
        },
    )
    sample = pyddm.Sample.from_pandas_dataframe(frame, "rt", "correct")
    theirs = best_time(lambda: peer.fit(sample, fitparams={"seed": 0}, verbose=False), 1, False)
    ours = best_time(lambda: ddm.fit(frame, model, **ONE), 2)
    targets.ratio("Roitman fit with leak and collapse / PyDDM", ours, theirs, 20)
    p = dict(
        zip(peer.get_model_parameter_names(), map(float, peer.get_model_parameters()), strict=True)
    )
    found = model.replace(
        mu1={"coh": p["gain"]},
        gamma1=-p["leak"],
        bound=p["height"],
        collapse=p["rate"],
        ndt=p["nondectime"],
    )
    values = ddm.fit(frame, model).llf, ddm.log_likelihood(frame, found).sum()
    targets.report(
        "  log-likelihoods, both by our solver",
        "{:.2f} against {:.2f}".format(*values),
        values[0] >= values[1],
    )


def whole_fit(targets: Targets) -> None:
    for name, step in (("discrete", 0.25), ("continuous", None)):
        model = ddm.read_model("campaign").replace(step=step)
        time = best_time(lambda m=model: ddm.fit(campaign(m.step), m, device="cpu", threads=2))
        targets.report(
            f"19-parameter fit on two cores, {name}", seconds(time), time < 1.3 or not step
        )


BENCHMARKS: list[Callable[[Targets], None]] = [
    path_steps, likelihood, density, five_parameters, decisions, ratcliff, prediction,
    whole_fit, roitman,
]  # fmt: skip

if __name__ == "__main__":
    pyddm.set_log_level(logging.ERROR)
    results = Targets()
    with threadpool_limits(1):
        for benchmark in BENCHMARKS:
            if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                benchmark(results)
    results.finish()
