"""Standard errors, criteria and tests."""

import pickle
from dataclasses import replace
from functools import cache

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


@pytest.fixture(scope="module")
def factored(data):
    rows = data.assign(g=np.array(["u", "v", "w"])[np.arange(4000) % 3], **{"a.sq": data.a**2})
    return cache(lambda **formulas: ddm.fit(rows, MODEL.replace(**formulas), check=False))


def test_a_wald_test_names_one_estimate_even_if_another_begins_like_it(factored):
    fit = factored(mu1="~ a + a.sq")
    test = fit.wald_test("mu1.a")
    assert test.statistic == pytest.approx((fit.params / fit.bse)["mu1.a"] ** 2)
    assert (test.df, test.null) == (1, "mu1.a = 0")


@pytest.mark.parametrize(
    ("treatment", "levels"),
    [("~ g", "~ 0 + g"), ("~ a + g", "~ 0 + a + g"), ("~ g * C(b)", "~ 0 + g:C(b)")],
)
def test_a_wald_test_of_a_parameter_does_not_depend_on_the_coding(factored, treatment, levels):
    first, second = (factored(bound=formula).wald_test("bound") for formula in (treatment, levels))
    assert first == pytest.approx(second, rel=1e-3)
    assert second.pvalue > 0.01


def test_each_test_states_its_null_and_is_still_three_figures(factored):
    fit = factored(bound="~ 0 + g", mu1="~ 0 + a")
    statistic, df, pvalue = test = fit.wald_test("bound")
    assert (df, pvalue) == (2, pytest.approx(stats.chi2.sf(statistic, 2)))
    assert test.null == "bound.g[v] - bound.g[u] = 0, bound.g[w] - bound.g[u] = 0"
    assert pickle.loads(pickle.dumps(test)).null in repr(test)
    assert fit.wald_test("mu1").null == "mu1.a = 0"
    assert fit.wald_test("bound", contrast=[2, 0, -1]).null == "2 bound.g[u] - bound.g[w] = 0"
    assert fit.lr_test(factored(bound=1.0, mu1="~ 0 + a")).null == "bound = 1.0"


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("~ g", "~ 0 + g + a", 1),
        ("~ 0 + g", "~ a + C(g, 'w')", 1),
        ("~ a", "~ g / a", 4),
        ("~ scale(a)", "~ b + a", 1),
        ("~ a:b", "~ b * a", 2),
        ("~ b", "~ C(b) + a", 1),
        (0.0, "~ 0 + a", 1),
        ("~ 1", "~ 0 + a:g", None),
        ("~ 0 + center(a)", "~ 0 + a + b", None),
        (0.5, "~ 0 + a + b", None),
    ],
)
def test_nesting_is_decided_by_what_formulas_span(factored, small, large, df):
    fits = factored(mu1=small), factored(mu1=large)
    if df is None:
        with pytest.raises(ddm.ModelError, match="neither model is nested"):
            fits[0].lr_test(fits[1])
    else:
        assert fits[0].lr_test(fits[1])[:2] == pytest.approx((2 * (fits[1].llf - fits[0].llf), df))


def test_a_likelihood_ratio_statistic_is_never_negative(data, fit, factored):
    small = factored(mu1="~ a")
    rounded = ddm.Fit(replace(fit.record, log_likelihood=small.llf - 1e-4))
    assert small.lr_test(rounded) == (0, 1, 1)
    scrambled = ddm.fit(data.assign(a=data.a.to_numpy()[::-1]), MODEL)
    with pytest.raises(ddm.ModelError, match="fits worse"):
        small.lr_test(scrambled)


def test_a_positive_parameter_is_not_tested_against_zero(factored):
    table = factored(bound="~ b", ndt="~ 1", start="~ 1").tidy().set_index("term")
    assert list(table.index[table.z.isna() & table.p.isna()]) == ["ndt"]


def test_errors_are_labelled_as_what_they_are_when_there_can_be_no_bootstrap(data):
    rows, stuck = data.assign(person=np.arange(4000) % 50), MODEL.replace(step=20, cluster="person")
    boot, clustered = ddm.fit(rows, stuck, bootstrap=20), ddm.fit(rows, stuck)
    assert not boot.converged
    assert boot.record.covariance_kind == "cluster"
    assert boot.record.covariance == clustered.record.covariance
    assert "no_bootstrap" in boot.record.note_codes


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
