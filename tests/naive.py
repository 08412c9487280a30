"""Slow, obvious references, and small tools for tests. Equation numbers are the paper's."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

import ddm_engine as ddm

TESTS = Path(__file__).parent
COMMAND = [sys.executable, "-m", "ddm_engine"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(ddm.__file__).parents[1])}


def command(*arguments, **options):
    options = {"capture_output": True, "text": True, "env": ENVIRONMENT} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], check=False, **options)


def has_gpu():
    try:
        ddm.log_density(1, 1.0, 0.0, 1.0, device="cuda")
    except ddm.DeviceError:
        return False
    return True


def reference(name):
    """(model, rows) for each model in a file of reference log-likelihoods."""
    table = pd.read_csv(TESTS / "reference" / f"{name}.csv")
    keys = [key for key in table.columns if key not in ("choice", "time", "log_likelihood")]
    for values, rows in table.groupby(keys):
        given = dict(zip(keys, map(float, values), strict=True))
        if not given["exposure"]:
            del given["mu0"], given["gamma0"]
        yield ddm.Model(choice="choice", time="time", **given), rows


def outcomes(times):
    """Both choices at each time: the lower ones first."""
    return {"click": np.repeat([0, 1], len(times)), "response_time": np.tile(times, 2)}


def estimated(model, *names):
    return model.replace(**dict.fromkeys(names, "~ 1"))


def z_scores(fit, truth):
    return ((fit.params - pd.Series(truth)) / fit.bse)[list(truth)]


def eq3(mu, gamma, t, sigma=1.0):
    """Mean and variance of the continuous process without barriers."""
    if gamma == 0:
        return mu * t, sigma**2 * t
    return mu * np.expm1(gamma * t) / gamma, sigma**2 * np.expm1(2 * gamma * t) / (2 * gamma)


def eq11(mu, gamma, step, steps):
    powers = (1 + gamma * step) ** np.arange(steps)
    return mu * step * powers.sum(), step * (powers**2).sum()


def eq12(mu, gamma, step, steps):
    rho = 1 + gamma * step
    return mu * (1 - rho**steps) / -gamma, step * (1 - rho ** (2 * steps)) / (1 - rho**2)


def discrete_masses(steps, step, mu, gamma, barrier, mean=0.0, sd=0.0):
    """P(choice, step) by Eq. 7 and 8, of shape (2, steps). `barrier` is a function of time."""
    nodes, weights = np.polynomial.legendre.leggauss(160)
    centres, mass, out = np.array([mean]), np.ones(1), []
    for j in range(1, steps + 1):
        noise = np.sqrt(step + (j == 1) * ((1 + gamma * step) * sd) ** 2)
        moved, b = centres + (mu + gamma * centres) * step, barrier(j * step)
        out.append([mass @ norm.cdf(-b, moved, noise), mass @ norm.sf(b, moved, noise)])
        centres = b * nodes
        mass = norm.pdf(centres[:, None], moved, noise) @ mass * b * weights
    return np.array(out).T


def wiener_density(choice, t, mu, bound, start=0.0):
    """By 81 images."""
    side = 2 * np.asarray(choice) - 1
    distance = bound * (1 - side * start)
    images = np.asarray(distance)[..., None] + 4 * bound * np.arange(-40, 41)
    time = np.asarray(t)[..., None]
    driftless = (images / np.sqrt(2 * np.pi * time**3) * np.exp(-(images**2) / (2 * time))).sum(-1)
    return driftless * np.exp(side * mu * distance - mu**2 * t / 2)


def trials(n, seed=1, mu1=0.8, bound=0.8, ndt=0.3):
    """Rows of the plain model, by inverting its distribution function. Both choices share it."""
    random, edges = np.random.default_rng(seed), np.linspace(0, 12 * bound**2, 6001)
    masses = wiener_density(1, (edges[1:] + edges[:-1]) / 2, mu1, bound).clip(0)
    time = np.interp(random.random(n), np.append(0, masses.cumsum() / masses.sum()), edges)
    upper = random.random(n) < 1 / (1 + np.exp(-2 * mu1 * bound))
    return pd.DataFrame({"click": upper.astype(int), "response_time": ndt + time})


TRIALS = {"mu1": 0.8, "bound": 0.8, "ndt": 0.3}


def assert_recovers(fit, truth=TRIALS):
    assert fit.converged
    assert abs(z_scores(fit, truth)).max() < 4


def collapsing_density(mu, gamma, barrier, slope, dt, n):
    """Densities (2, n) at dt, 2 dt, ... from the Volterra equation of Buonocore and others."""
    t = dt * np.arange(1, n + 1)

    def kernel(side, k, z, since):
        lag, b = t[k] - since, side * barrier(t[k])
        mean, variance = eq3(mu, gamma, lag)
        gap = b - mean - z * np.exp(gamma * lag)
        pull = side * slope(t[k]) - (mu + gamma * b) - gap / variance
        return norm.pdf(gap, 0, np.sqrt(variance)) * pull / 2

    out = np.zeros((2, n))
    for k in range(n):
        for choice, side in enumerate((-1, 1)):
            past = sum(
                out[c, :k] @ kernel(side, k, s * barrier(t[:k]), t[:k])
                for c, s in enumerate((-1, 1))
            )
            out[choice, k] = 2 * side * (dt * past - kernel(side, k, 0.0, 0.0))
    return out
