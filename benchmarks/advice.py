"""Whether advice on ad length can be acted on. docs/validation.md has the results.

    python benchmarks/advice.py worlds|model|power|speed [DRAWS]

`worlds` are not the model, and the engine simulates none of their rows. `model` and `power` are of
worlds that are. The exit status is 1 if a target is missed.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import Targets, best_time, seconds
from scipy.special import expit

import ddm_engine as ddm
from ddm_engine.engine.api.example import TRUTH, example_covariates

ROWS, LENGTHS = 60_000, np.array([5, 15, 30])
MODEL = ddm.Model(exposure="length", step=0.25, sigma1=2, gamma1="~ 1", mu1="~ ios", mu0="~ ios")
WORLDS = (
    "wear-out",
    "prior lean",
    "taps",
    "timeouts",
    "repeat users",
    "installs",
    "confounded",
    "flat",
)


def chances(world, ios, volume, length):
    """Of a deliberate click, of a timeout, and of an install after a click."""
    effect = {
        "wear-out": 0.35 - 0.002 * (length - 17) ** 2,
        "prior lean": np.where(ios, 0.5, -0.3) * (1 - np.exp(-length / 8)),
        "flat": -0.0005 * length,  # All but equal, so that a lucky length is truly worse.
    }.get(world, 0.008 * length * np.where(ios, -1, 1))
    timeout = (0.05 + 0.007 * length) * (world == "timeouts")
    install = 0.15 + 0.012 * length if world == "installs" else 0.3
    return expit(-3.7 + 0.6 * ios + 0.5 * volume + effect), timeout, install


def draw(world, seed):
    """The rows, and each one's true clicks and revenue at each length: (2, lengths, rows)."""
    random = np.random.default_rng([seed, WORLDS.index(world)])
    repeats = world == "repeat users"
    user = random.integers(0, ROWS // 12, ROWS) if repeats else np.arange(ROWS)
    ios, volume = (random.random(ROWS) < 0.45)[user], random.random(ROWS)[user]
    keen = random.gamma(1, 1, ROWS)[user].clip(max=8) if repeats else 1.0
    tilt = (0.3 * ios + 0.3 * volume - 0.28) * (world == "confounded")
    place = random.random(ROWS)[user] ** np.exp(2 * tilt)
    length, tap_rate = LENGTHS[(3 * place).astype(int)], 0.03 * (world == "taps")
    p, timeout, install = chances(world, ios, volume, length)
    tap, gone = random.random(ROWS) < tap_rate, random.random(ROWS) < timeout
    click = np.where(tap, random.random(ROWS) < 0.3, random.random(ROWS) < p * keen) & ~gone
    time = np.exp(1.2 + 0.3 * click + 0.45 * random.standard_normal(ROWS))
    time = np.where(gone, 60, np.where(tap, random.uniform(0.05, 0.5, ROWS), time))
    installed = click & ~tap & (random.random(ROWS) < install)
    payout = np.where(ios, 4.0, 1.5) * random.lognormal(-0.045, 0.3, ROWS)
    rows = {"user": user, "ios": ios * 1, "volume": volume, "length": length, "click": click * 1}
    rows |= {"response_time": time, "installed": installed * 1}
    p, timeout, install = chances(world, ios, volume, LENGTHS[:, None])
    deliberate = p * (1 - tap_rate) * (1 - timeout)
    truth = [deliberate + 0.3 * tap_rate, 1000 * deliberate * install * np.where(ios, 4.0, 1.5)]
    return pd.DataFrame(rows | {"payout": np.where(installed, payout, np.nan)}), np.array(truth)


def judged(world, seed):
    """Which measured intervals cover, and whether a clear gain is truly a loss."""
    data, truth = draw(world, seed)
    model = MODEL.replace(
        mu1="~ ios + volume" if world == "confounded" else "~ ios",
        cluster="user" if world == "repeat users" else None,
        window=45 if world == "timeouts" else None,
    )
    fit, covered, wrong = ddm.fit(data, model, check=False), [], []
    served = truth[:, np.searchsorted(LENGTHS, data.length), np.arange(ROWS)]
    for k, money in enumerate([{}, {"install": "installed", "payout": "payout"}]):
        result = fit.counterfactual(data, exposure=LENGTHS, by="ios", **money)
        name, losses = f"observed_{result.goal}", False
        groups = np.ones(ROWS, bool), data.ios == 0, data.ios == 1
        for curve, own in zip([result.everyone, *result.segments], groups, strict=True):
            true = truth[k][:, own].mean(1)
            pairs = zip(curve.rows, true, strict=True)
            covered += [row[f"{name}_low"] <= x <= row[f"{name}_high"] for row, x in pairs]
            worse = true[list(LENGTHS).index(curve.best["exposure"])] < served[k][own].mean()
            losses |= curve.best["clear"] and worse
        wrong.append(losses)
    return np.mean(covered), np.mean(wrong), result.randomised, result.best["clear"]


def worlds(targets, draws):
    for world in WORLDS:
        covered, wrong, random, clear = np.mean([judged(world, k) for k in range(draws)], 0)
        figures = f"cover {covered:.1%}, clear but worse {wrong:.1%}, "
        figures += f"clear {clear:.0%}, taken for random {random:.0%}"
        targets.report(world, figures, 0.92 <= covered <= 0.98 and wrong <= 0.025)


def at_lengths(users, lengths, seed):
    own = np.resize(np.array(lengths, float), users.num_rows)
    return ddm.simulate(
        users.append_column("length", [own]), TRUTH.replace(exposure="length"), seed=seed
    )


def model(targets, draws):
    for lengths, rows in (([30], 20_000), ([30], 200_000), ([5, 15, 30], 60_000)):
        free = ddm.read_model("campaign").replace(exposure="length")
        withheld = unfilled = 0
        for seed in range(draws):
            data = at_lengths(example_covariates(rows, seed), lengths, seed)
            fit = ddm.fit(data, free, check=False)
            result = fit.counterfactual(data, exposure=[0, 5, 15, 30], by="ios", sigma0=())
            withheld += any(c.evidence == "withheld" for c in [result.everyone, *result.segments])
            unfilled += not result.uses_model
        figure = f"withheld {withheld}, without the model's figures {unfilled}, of {draws}"
        targets.report(f"{rows:,} rows at {lengths} s", figure, withheld <= 0.02 * draws)


def power(targets, draws):
    """Each plan is made from a fit of its own, and then run four times."""
    truth = ddm.Model(exposure="length", step=0.25, sigma1=2, gamma1=0.2, bound=9.2, gamma0=-0.25)
    truth = truth.replace(mu1=-1.2, mu0={"Intercept": 0.1, "ios": -0.45})
    free = MODEL.replace(mu1="~ 1")

    def campaign(lengths, n, seed):
        random = np.random.default_rng(seed)
        users = {"length": np.repeat(lengths, n), "ios": random.integers(0, 2, n * len(lengths))}
        return ddm.simulate(users, truth, seed=seed).to_pandas()

    found = {"counting, everyone": [], "counting, by segment": [], "with times, one segment": []}
    for seed in range(0, 100 * draws, 100):
        data = campaign([30.0], 200_000, seed)
        fit, asked = ddm.fit(data, free, check=False), {"exposure": [0, 30], "sigma0": ()}
        whole, by_ios = fit.plan(data, **asked), fit.plan(data, by="ios", **asked)
        winner = whole.counterfactual.best["exposure"]
        for again in range(seed + 1, seed + 13, 3):
            run = fit.counterfactual(
                campaign(whole.arms, whole.n_per_arm, again), today=30, **asked
            )
            found["counting, everyone"].append(
                run.best["exposure"] == winner and not run.best["as_good"]
            )
            rows = campaign(by_ios.arms, by_ios.n_per_arm, again + 1)
            run = fit.counterfactual(rows, today=30, by="ios", **asked)
            found["counting, by segment"].append(run.segments[1].best["clear"])
            rows = campaign(by_ios.arms, by_ios.with_times, again + 2).query("ios == 1")
            tested = ddm.fit(rows, free.replace(mu0="~ 1", start="~ 1"), check=False)
            run = tested.counterfactual(rows[["length"]], today=30, alpha=0.05 / 3, **asked)
            found["with times, one segment"].append((run.rows[0]["p_upper_change_low"] or 0) > 0)
    for name, hits in found.items():
        figure = f"{np.mean(hits):.1%} of {len(hits)}, against 80%"
        targets.report(name, figure, abs(np.mean(hits) - 0.8) <= 0.05)
    targets.report("the last plan by segment", f"{by_ios.n_per_arm:,}, or {by_ios.with_times:,}")


def speed(targets, _):
    users, fit = example_covariates(1_000_000, 1), ddm.fit(None, "campaign", check=False)
    experiment = at_lengths(users, [0, 5, 30], 1)
    row = users.slice(0, 1).to_pylist()[0]
    for data, given in ((users, fit), (experiment, TRUTH.replace(exposure="length"))):
        policy = ddm.policy(data, given)
        one = best_time(partial(policy.best_exposure, row), 200)
        targets.report(f"{policy.evidence}: one row", seconds(one), one < 0.002)
        many = best_time(partial(policy.score, users), 3)
        whole = best_time(lambda data=data, given=given: ddm.policy(data, given).score(users), 3)
        figure = f"{seconds(many)}, or {seconds(whole)} with the learning"
        targets.report(f"{policy.evidence}: a million rows", figure, whole < 5)


if __name__ == "__main__":
    STUDIES, targets = {each.__name__: each for each in (worlds, model, power, speed)}, Targets()
    STUDIES[sys.argv[1]](targets, int(sys.argv[2]) if len(sys.argv) > 2 else 50)
    targets.finish()
