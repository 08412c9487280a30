"""Whatever the table and the model, a fit ends in a result or in the package's own error."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from refusals import accepting, unless_refused

import ddm_engine as ddm

TIMES = st.one_of(
    st.floats(0.05, 5), st.sampled_from([0.0, -1.0, 1e-9, 0.25, 900.0, np.nan, np.inf])
)
NUMBERS = st.one_of(st.floats(-3, 3), st.sampled_from([0.0, 1e9, 1e-300, np.nan]))
KEYWORDS = {
    "mu1": ["~ x", "~ 0 + x", "~ label", "~ log(x)", 0.0, 40.0],
    "bound": ["~ label", 0.001, 30.0],
    "gamma1": ["~ 1", -20.0, 9.0],
    "ndt": ["~ 1", 0.3, 50.0],
    "start": ["~ 1", 0.999],
    "lapse": ["~ 1", 0.999],
    "exposure": [2.0, "x"],
    "step": [0.25, 10.0],
    "window": [10.0],
    "deadline": [10.0],
    "weight": ["x"],
    "count": ["x"],
    "cluster": ["label"],
}


@st.composite
def tables(draw):
    n = draw(st.integers(0, 24))

    def column(values):
        return draw(st.lists(values, min_size=n, max_size=n))

    choices, labels = st.sampled_from([0, 1, 0, 1, None]), st.sampled_from(["a", "b", "<b>", None])
    return {
        "click": column(choices),
        "response_time": column(TIMES),
        "x": column(NUMBERS),
        "label": column(labels),
    }


@st.composite
def keywords(draw):
    names = draw(st.lists(st.sampled_from(sorted(KEYWORDS)), max_size=3, unique=True))
    return {name: draw(st.sampled_from(KEYWORDS[name])) for name in names}


@accepting(0.15)
@settings(max_examples=150)
@given(tables(), keywords())
def test_an_odd_fit_is_a_result_or_our_own_error(table, given):
    if (fit := unless_refused(lambda: ddm.fit(table, ddm.Model(**given), device="cpu"))) is None:
        return
    rows = len(table["click"])
    assert fit.record.rows + sum(fit.left_out.values()) == rows
    assert json.loads(fit.to_json())["converged"] == ("Converged:       yes" in fit.summary())
    if fit.converged:  # Estimates that have run off may be beyond computing.
        logs = ddm.log_likelihood(table, fit)
        assert np.isfinite(logs).sum() == fit.record.rows
        if not isinstance(
            given.get("gamma1"), float
        ):  # A fixed leak can keep rows from ever ending.
            assert fit.predict(table).num_rows == rows


@pytest.mark.parametrize(
    "cells", [["0.1-", "0.2-", "0.3"], ["1.5 kg", "2.25 kg", "0.5 kg"], ["1$", "2$", "3$"]]
)
def test_numbers_in_an_odd_spelling_never_become_a_factor(cells):
    table = {"click": [0, 1] * 6, "response_time": np.arange(1.0, 13), "x": cells * 4}
    with pytest.raises(ddm.DataError, match="should hold numbers"):
        ddm.fit(table, ddm.Model(mu1="~ x"))
    bands = table | {"x": ["18-24", "4G", "65+"] * 4}
    assert "mu1.x[T.4G]" in ddm.fit(bands, ddm.Model(mu1="~ x")).params
