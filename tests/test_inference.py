"""Standard errors, criteria and tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ddm_engine as ddm

MODEL = ddm.Model(mu1="~ a + b", step=0.1)


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    covariates = {"a": random.normal(size=4000), "b": random.integers(2, size=4000)}
    truth = MODEL.replace(mu1={"Intercept": 0.5, "a": 0.5}, bound=1.0)
    return ddm.simulate(covariates, truth, seed=1).to_pandas()


@pytest.fixture(scope="module")
def fit(data):
    return ddm.fit(data, MODEL)


def scores(data, fit):
    """Each row's derivatives by the estimates as shown, by differences."""

    def rows(values):
        mu1 = dict(zip(("Intercept", "a", "b"), values, strict=False))
        return ddm.log_likelihood(data, MODEL.replace(mu1=mu1, bound=values[3]))

    centre = fit.params.to_numpy()
    return np.array([(rows(centre + d) - rows(centre - d)) / 2e-3 for d in 1e-3 * np.eye(4)]).T


def test_the_sandwich_and_clusters_follow_their_formulas(data, fit):
    bread, s = fit.cov_params().to_numpy(), scores(data, fit)
    assert ddm.fit(data, MODEL, se="sandwich").cov_params().to_numpy() == pytest.approx(
        bread @ s.T @ s @ bread, rel=2e-3, abs=1e-8
    )
    groups = data.assign(person=np.arange(4000) % 50)
    sums = pd.DataFrame(s).groupby(groups.person).sum().to_numpy()
    clustered = ddm.fit(groups, MODEL.replace(cluster="person"))
    assert clustered.cov_params().to_numpy() == pytest.approx(
        bread @ sums.T @ sums @ bread * 50 / 49, rel=2e-3, abs=1e-8
    )
    assert "clustered" in clustered.summary()


def test_a_count_is_so_many_rows_and_a_weight_is_not(data, fit):
    counts = 1 + np.arange(4000) % 3
    counted = ddm.fit(data.assign(k=counts), MODEL.replace(count="k"))
    repeated = ddm.fit(data.loc[data.index.repeat(counts)], MODEL)
    assert (counted.nobs, counted.record.rows) == (counts.sum(), 4000)
    assert [*counted.params, *counted.bse, counted.bic] == pytest.approx(
        [*repeated.params, *repeated.bse, repeated.bic], rel=1e-5
    )
    heavy = ddm.fit(data.assign(w=1000.0), MODEL.replace(weight="w"))
    assert heavy.bse.to_numpy() == pytest.approx(ddm.fit(data, MODEL, se="sandwich").bse, rel=1e-4)
    assert (heavy.aic, heavy.bic) == (None, None)
    with pytest.raises(ddm.ModelError, match="weights"):
        heavy.lr_test(fit)


@pytest.mark.parametrize("copies", [1, 3])
def test_the_bootstrap_agrees_with_the_hessian_and_respects_clusters(data, fit, copies):
    rows = pd.concat([data.assign(person=data.index)] * copies)
    boot = ddm.fit(rows, MODEL.replace(cluster="person" if copies > 1 else None), bootstrap=150)
    assert boot.record.covariance_kind == "bootstrap"
    assert boot.bse.to_numpy() == pytest.approx(fit.bse, rel=0.2)


def test_criteria_and_tests(data, fit):
    assert fit.llf == pytest.approx(ddm.log_likelihood(data, fit).sum(), abs=1e-4)
    assert (fit.aic, fit.bic) == pytest.approx((8 - 2 * fit.llf, 4 * np.log(4000) - 2 * fit.llf))
    small = ddm.fit(data, MODEL.replace(mu1="~ a"))
    ratio, wald = fit.lr_test(small), fit.wald_test("mu1.b")
    assert ratio == pytest.approx((2 * (fit.llf - small.llf), 1, stats.chi2.sf(ratio.statistic, 1)))
    assert wald.statistic == pytest.approx((fit.params / fit.bse)["mu1.b"] ** 2)
    assert wald.statistic == pytest.approx(ratio.statistic, abs=0.01)
    assert fit.wald_test("mu1").df == 2
    assert fit.wald_test("mu1").pvalue < 1e-50
    assert fit.wald_test({"mu1.a": 0.5, "bound": 1.0}).pvalue > 0.01
    assert fit.wald_test(["mu1.Intercept", "mu1.a"], contrast=[1, -1]).pvalue > 0.01


@pytest.mark.parametrize(
    ("rows", "other", "words"),
    [
        (4000, MODEL.replace(mu1="~ a", step=0.2), "clocks"),
        (3999, MODEL.replace(mu1="~ a"), "different rows"),
        (4000, MODEL.replace(mu1="~ I(a * a)"), "nested"),
    ],
)
def test_a_likelihood_ratio_test_that_would_mislead_is_refused(data, fit, rows, other, words):
    with pytest.raises(ddm.ModelError, match=words):
        fit.lr_test(ddm.fit(data[:rows], other))


def test_lemma_1_gives_the_papers_values_and_honest_errors():
    assert ddm.lemma1(4059 / 194_510, (4059 * 4.97 + 190_451 * 4.14) / 194_510) == pytest.approx(
        (-0.666, 2.889), abs=1e-3
    )
    truth = ddm.Model(mu1=-0.5, bound=1.5)
    fits = [
        ddm.fit(ddm.simulate(None, truth, rows=2000, seed=seed), "simple", method="lemma1")
        for seed in range(200)
    ]
    z = np.array([(fit.params - [-0.5, 1.5]) / fit.bse for fit in fits])
    assert abs(z.mean(0)).max() < 0.25
    assert z.std(0) == pytest.approx(1, abs=0.15)
