"""Statistical checks that are too slow for the tests: `python benchmarks/studies.py [NAME...]`."""

import sys

import numpy as np
import pandas as pd
from harness import Targets

import ddm_engine as ddm
from ddm_engine.engine.api.example import TRUTH

TABLE_3 = pd.Series(
    {f"{name}.{term}": x for name in ("mu1", "mu0") for term, x in TRUTH.parameters[name].items()}
    | {name: TRUTH.parameters[name] for name in ("gamma1", "bound", "gamma0")}
)
DESIGNS = {"all rows": {}, "10,000 with half clicks": {"sample": 10_000, "upper_share": 0.5}}


def recovery(targets: Targets) -> None:
    """The simulated method on three campaigns."""
    for seed in (1, 2, 3):
        data = ddm.example_campaign(seed=seed)
        for name, options in DESIGNS.items():
            fit = ddm.fit(data, "campaign", method="simulated", **options)
            exact = ddm.fit(data, "campaign", **options)
            z = abs((fit.params - TABLE_3) / fit.bse).max()
            gap = abs((fit.params - exact.params) / exact.bse).max()
            paths = fit.record.simulation["total_paths"]
            errors = " ".join(f"{x:.4f}" for x in fit.bse[["gamma1", "bound", "gamma0"]])
            figure = f"|z| {z:.1f}, {gap:.2f} se from exact, {paths:.1e} paths, se {errors}"
            met = fit.converged and z < 4 and gap < 1 and paths <= 3e9
            targets.report(f"Seed {seed}, {name}", figure, met)


def coverage(targets: Targets) -> None:
    """The exact method's 95% intervals, over 200 campaigns."""
    fits: dict[str, list[ddm.Fit]] = {name: [] for name in DESIGNS}
    for seed in range(1000, 1200):
        data = ddm.example_campaign(seed=seed)
        for name, options in DESIGNS.items():
            fits[name].append(ddm.fit(data, "campaign", seed=seed, **options))
    for name, found in fits.items():
        truth = TABLE_3[found[0].params.index]
        covered = np.array([truth.between(*fit.conf_int().T.to_numpy()) for fit in found])
        converged, each = sum(fit.converged for fit in found), covered.mean(0)
        figure = f"{converged} converged; cover {covered.mean():.1%} "
        figure += f"({each.min():.1%} to {each.max():.1%})"
        met = converged == len(found) and 0.92 <= covered.mean() <= 0.98
        targets.report(f"200 campaigns, {name}", figure, met)


def fine_grid(targets: Targets) -> None:
    """With leak and collapse, PyDDM's densities approach ours as its grid is refined."""
    import pyddm

    times = np.arange(0.2, 1.65, 0.1)
    rows = {"click": np.repeat([0, 1], len(times)), "response_time": np.tile(times, 2)}
    ours = ddm.log_likelihood(rows, ddm.Model(mu1=0.7, gamma1=-0.8, bound=1.4, collapse=0.6))

    def theirs(grid: float) -> np.ndarray:
        model = pyddm.gddm(
            drift=lambda x: 0.7 - 0.8 * x, bound=lambda t: 1.4 * np.exp(-0.6 * t),
            mixture_coef=0, T_dur=1.7, dx=2 * grid, dt=grid,
        )  # fmt: skip
        solution = model.solve()
        return np.log([solution.evaluate(t, side) for side in ("error", "correct") for t in times])

    coarse, fine = theirs(0.0004), theirs(0.0001)
    gap, own = abs(ours - fine).max(), abs(fine - coarse).max() / 3  # PyDDM is of first order.
    limit = abs(ours - (4 * fine - coarse) / 3).max()
    figure = f"gap {gap:.4f}; its own error {own:.4f}; gap once extrapolated {limit:.4f}"
    targets.report("Log density beside PyDDM at dt = 0.0001", figure, gap < 1.2 * own)


if __name__ == "__main__":
    results = Targets()
    for study in (recovery, coverage, fine_grid):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study(results)
    results.finish()
