"""Sum contrasts, splines, offsets and identity links, against formulaic and against each other."""

import formulaic
import numpy as np
import pandas as pd
import pytest

import ddm_engine as ddm
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.io.sources import open_source

PLAIN = ddm.Model(ndt="~ 1", contaminants="none")


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"g": random.choice(list("abc"), 3000), "x": random.random(3000)})
    bound = {"Intercept": 0.7, "g[T.b]": 0.3, "x": 0.4}
    truth = ddm.Model(mu1={"Intercept": 0.3, "x": 1}, bound=bound, ndt=0.3)
    return ddm.simulate(rows, truth.replace(links={"bound": "identity"}), seed=1).to_pandas()


def fit(data, **keys):
    return ddm.fit(data, PLAIN.replace(**keys), check=False)


@pytest.mark.parametrize(
    "formula", ["~ C(g, contr.sum) * x", "~ bs(x, df=5)", "~ g * bs(x, df=4)", "~ bs(x, df=3)"]
)
def test_designs_are_those_of_formulaic(data, formula):
    source = open_source(data)
    encoder = Encoder.learn(source, ddm.Model(mu1=formula))
    expected = formulaic.model_matrix(formula, data)
    assert encoder.terms["mu1"] == list(expected.columns)
    assert pytest.approx(expected.to_numpy()) == next(encoder.read(source)).design["mu1"].T


def test_sum_contrasts_are_deviations_from_the_mean_of_the_levels(data):
    cells, summed = fit(data, bound="~ 0 + g"), fit(data, bound="~ C(g, Sum)")
    levels = cells.params.filter(like="bound").to_numpy()
    expected = [levels.mean(), *(levels[:2] - levels.mean())]
    assert summed.params.filter(like="bound").to_numpy() == pytest.approx(expected, abs=1e-6)
    assert summed.lr_test(fit(data)).statistic == pytest.approx(cells.lr_test(fit(data)).statistic)
    table = {
        term.removeprefix("bound."): x for term, x in summed.params.filter(like="bound").items()
    }
    fixed = ddm.Model(mu1=summed.params["mu1"], ndt=summed.params["ndt"], bound=table)
    assert ddm.log_likelihood(data, fixed).sum() == pytest.approx(summed.llf)


def test_a_spline_holds_the_line_and_keeps_its_knots(data, tmp_path):
    curved = fit(data, mu1="~ bs(x, df=5)")
    assert curved.lr_test(fit(data, mu1="~ x")).df == 4
    with pytest.raises(ddm.ModelError, match="nested"):
        curved.lr_test(fit(data, mu1="~ bs(x, df=4)"))
    curved.save(tmp_path / "fit.json")
    few = ddm.load(tmp_path / "fit.json").predict(data[:5]).to_pandas()
    assert few.to_numpy() == pytest.approx(curved.predict(data).to_pandas()[:5].to_numpy())
    beyond = curved.predict({"x": [data.x.max(), 50]})["p_upper"].to_pylist()
    assert beyond[0] == pytest.approx(beyond[1])


def test_an_offset_is_a_coefficient_of_one(data, tmp_path):
    free, shifted = fit(data, mu1="~ x"), fit(data, mu1="~ x + offset(3 * x)")
    assert shifted.llf == pytest.approx(free.llf)
    assert shifted.params["mu1.x"] == pytest.approx(free.params["mu1.x"] - 3, abs=1e-5)
    fit(data, mu1="~ offset(x)").save(tmp_path / "fit.json")
    alone = ddm.load(tmp_path / "fit.json")
    p = alone.params
    same = ddm.Model(mu1={"Intercept": p["mu1.Intercept"], "x": 1}, bound=p.bound, ndt=p.ndt)
    assert ddm.log_likelihood(data, same).sum() == pytest.approx(alone.llf)


def test_with_a_level_each_the_link_changes_only_the_scale(data):
    formulas = dict.fromkeys(("bound", "ndt", "start"), "~ 0 + g")
    usual, own = (
        fit(data, **formulas),
        fit(data, **formulas, links=dict.fromkeys(formulas, "identity")),
    )
    assert own.llf == pytest.approx(usual.llf, abs=1e-6)
    assert own.params["bound.g[b]"] == pytest.approx(np.exp(usual.params["bound.g[b]"]))
    figures = [each.conditions().tidy()[["estimate", "se"]].to_numpy() for each in (own, usual)]
    assert figures[0] == pytest.approx(figures[1], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("method", ["exact", "simulated"])
def test_an_identity_link_recovers_a_linear_bound(data, method):
    model = PLAIN.replace(mu1="~ x", bound="~ g + x", links={"bound": "identity"})
    found = ddm.fit(data, model, method=method)
    assert found.converged
    assert (abs(found.params - [0.3, 1, 0.7, 0.3, 0, 0.4, 0.3]) < 4 * found.bse).all()
    with pytest.raises(ddm.ModelError, match="takes bound out of range"):
        found.predict({"g": ["a"], "x": [-9]})


def test_the_intervals_of_advice_do_not_depend_on_the_link():
    truth = ddm.read_model("paper-homogeneous").replace(window=None)
    rows = ddm.simulate({"ios": [0, 1]}, truth, rows=20_000, seed=1)
    model = ddm.read_model("two-stage").replace(bound="~ ios")
    fits = [ddm.fit(rows, model.replace(links=x), check=False) for x in ({}, {"bound": "identity"})]
    ends = [x.counterfactual(rows.select(["ios"]), exposure=5).rows[0]["p_upper_low"] for x in fits]
    assert ends[0] == pytest.approx(ends[1], rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"v": "~ 1"}, "Here that is mu1"),
        ({"a": 2}, "bound, which is half"),
        ({"initial": {"t0": 0.3}}, "Here that is ndt"),
        ({"mu1": "~ C(g, Treatment('b'))"}, r"write C\(x, 'b'\)"),
        ({"mu1": "~ C(g, Treatment)"}, r"write C\(x, 'b'\)"),
        ({"mu1": "~ factor(g)"}, r"write C\(x\)"),
        ({"mu1": "~ ns(x, 3)"}, r"write bs\(x"),
        ({"mu1": "~ bs(x, df=1)"}, "df, from 3"),
        ({"mu1": "~ bs(x > 0.5)"}, "too few distinct"),
        ({"mu1": "~ g:offset(x)"}, "term of its own"),
        ({"links": {"bound": "sqrt"}}, "'identity', 'log'"),
    ],
)
def test_messages_point_to_our_spelling(data, keys, message):
    with pytest.raises(ddm.DDMError, match=message):
        fit(data, **keys)
