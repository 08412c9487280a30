"""Derives the kernels' fitted constants afresh, and prints each beside the one in the source.

Run `python benchmarks/constants.py` before changing one of them, or writing a solver like them.
Counts of nodes are derived for each kind of integrand alone, so they come out near the source's,
and the error that the source's own leave in whole models is printed too.
"""

import itertools
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.optimize import linprog
from scipy.stats import norm

import ddm_engine as ddm
from ddm_engine.engine.families.diffusion import first_passage, solver
from ddm_engine.kernels.exact import bridge, chain
from ddm_engine.kernels.paths import random


def show(name: str, derived: object, in_source: object) -> None:
    derived, in_source = (" ".join(f"{x:.8g}" for x in np.ravel(y)) for y in (derived, in_source))
    print(f"{name}\n  derived    {derived}\n  in source  {in_source}", flush=True)


def minimax(x: np.ndarray, y: np.ndarray, powers: list[int]) -> np.ndarray:
    """The coefficients of these powers of x whose largest error is least, by linear programming.

    The program corrects a least-squares fit, so that its own tolerance does not matter.
    """
    basis = (x[:, None] / x.max()) ** powers
    first = np.linalg.lstsq(basis, y)[0]
    unit = abs(y - basis @ first).max()
    rest, ones = (y - basis @ first) / unit, np.ones((len(x), 1))
    limits = np.block([[basis, -ones], [-basis, -ones]]), np.append(rest, -rest)
    correction = linprog(np.eye(len(powers) + 1)[-1], *limits, bounds=(None, None)).x[:-1]
    return (first + unit * correction) / x.max() ** np.array(powers)


def polynomials() -> None:
    turn = np.linspace(0, 1 / 4, 2001)
    sine = minimax(turn, np.sin(2 * np.pi * turn), [1, 3, 5, 7, 9])
    show("Sine", sine, [getattr(random, f"_SINE_{k}") for k in (1, 3, 5, 7, 9)])
    s = np.linspace(1e-6, (2**0.5 - 1) / (2**0.5 + 1), 2001)
    logarithm = minimax(s, 2 * np.arctanh(s) / s - 2, [2, 4, 6])  # Its error is relative.
    show("Logarithm", logarithm, [getattr(random, f"_LOG_{k}") for k in (3, 5, 7)])


def least_nodes(error: Callable[[np.ndarray, np.ndarray], float], allowed: float) -> int:
    """The smallest Gauss-Legendre rule on (-1, 1) whose error is allowed."""
    return next(n for n in itertools.count(2) if error(*leggauss(n)) < allowed)


def for_bump(sd: float, allowed: float) -> int:
    """Nodes that integrate a normal density, wherever it is centred."""
    centres = np.linspace(0, 1, 201)
    exact = norm.cdf(1, centres, sd) - norm.cdf(-1, centres, sd)
    return least_nodes(
        lambda x, w: abs(w @ norm.pdf(x[:, None], centres, sd) - exact).max(), allowed
    )


def for_fall(fall: float, allowed: float) -> int:
    """Nodes that integrate an exponential which falls by this much in logs."""
    exact = -2 * np.expm1(-fall) / fall
    return least_nodes(lambda x, w: abs(w @ np.exp(-fall * (x + 1) / 2) / exact - 1), allowed)


def quadratures() -> None:
    """The product of two moves' densities is a bump, which is 1 / spacings of the bound wide."""
    spacings = np.linspace(3, 40, 12)
    for clock, allowed in (("DISCRETE", 1e-10), ("CONTINUOUS", 1e-8)):
        needed = [for_bump(1 / each, allowed) for each in spacings]
        line = np.polyfit(spacings, needed, 1).round(1)
        show(f"Chain's nodes, {clock.lower()}", line, getattr(chain, f"_{clock}_NODES"))
    falls, bumps = np.geomspace(1, 400, 12), np.linspace(2, 40, 12)
    per_fall, base = np.polyfit(np.sqrt(falls), [for_fall(x, 1e-7) for x in falls], 1)
    per_bump = np.polyfit(bumps, [for_bump(2 / x, 1e-7) for x in bumps], 1)[0]
    show(
        "Nodes over start_range",
        np.round([base, per_fall, per_bump], 1),
        first_passage._START_NODES,
    )


def log_densities(models: list[ddm.Model], moves: float = 1.0) -> np.ndarray:
    """Of both choices, at times that matter, with this many times as many moves as usual."""
    rows = {"click": np.repeat([0, 1], 12), "response_time": np.tile(np.geomspace(0.2, 4, 12), 2)}
    usual = solver.move_length
    with patch.object(solver, "move_length", lambda *given: usual(*given) / moves):
        return np.array([ddm.log_likelihood(rows, model) for model in models])


def errors(models: list[ddm.Model], moves: float = 1.0) -> np.ndarray:
    """Against moves so short that the barrier's curvature no longer counts."""
    exact = log_densities(models, 16)
    return (log_densities(models, moves) - exact)[exact > -12]


def curved(gammas: list[float], collapses: list[float]) -> list[ddm.Model]:
    grid = itertools.product(gammas, collapses, (0.3, 1.5), (0.7, 1.2, 2.0))
    return [ddm.Model(gamma1=g, collapse=c, mu1=mu, bound=bound) for g, c, mu, bound in grid]


def errors_with_narrowing(value: float) -> np.ndarray:
    """Moves are lengthened here, so that this term stands out."""
    bridge._NARROWING = value
    return errors(curved([-2, -1, -0.5, 0.5, 1, 2], [0]), 1 / 2)


def narrowing() -> None:
    """Errors are linear in it, so two trials give its least-squares value.

    It is compiled into the kernels, so each trial has a process and a cache of its own.
    """
    trials = []
    for value in (0.0, 0.25):
        with (
            tempfile.TemporaryDirectory() as cache,
            patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
            multiprocessing.get_context("spawn").Pool(1) as pool,
        ):
            trials.append(pool.apply(errors_with_narrowing, [value]))
    slope = (trials[1] - trials[0]) / 0.25
    show("Narrowing of a bridge", round(-trials[0] @ slope / (slope @ slope), 3), bridge._NARROWING)


def errors_of_nodes() -> None:
    grid = itertools.product((None, 0.02, 0.2), (0.3, 1.0, 1.4), (0.5, 2.5), (0.7, 2.0))
    models = [ddm.Model(step=h, start_range=r, mu1=mu, bound=b, gamma1=0.3) for h, r, mu, b in grid]
    usual = log_densities(models)
    with patch.object(first_passage, "_START_NODES", (128, 0, 0)):
        exact = log_densities(models)
    print(f"Largest error with start_range: {abs(usual - exact)[exact > -15].max():.0e}")


def move_lengths() -> None:
    """The three constants of `move_length` only have to hold the error that the docs state."""
    for name, models in (
        ("leak", curved([-2, 0.5, 2], [0])),
        ("collapse", curved([0, 1], [0.3, 1])),
    ):
        found = (abs(errors(models, moves)).max() for moves in (0.5, 1, 2))
        print(
            f"Largest error with {name}, at 1/2, 1 and 2 times the moves:",
            *map("{:.0e}".format, found),
        )


if __name__ == "__main__":
    polynomials()
    quadratures()
    errors_of_nodes()
    narrowing()
    move_lengths()
