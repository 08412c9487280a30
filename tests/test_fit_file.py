import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import TESTS

import ddm_engine as ddm

FORMAT_1 = TESTS / "reference" / "fit-format-1.json"
ROWS = {
    "volume": [0.1, 0.9],
    "system": ["ios", "android"],
    "click": ["install", "close"],
    "response_time": [3.0, 4.5],
}


def test_a_format_1_file_opens_whole():
    saved, fit = json.loads(FORMAT_1.read_text()), ddm.load(FORMAT_1)
    assert json.loads(fit.to_json()) == saved
    values = fit.params
    by_hand = fit.model.replace(
        mu1={term: values[f"mu1.{term}"] for term in ("Intercept", "volume", "system[T.ios]")},
        **{name: values[name] for name in ("gamma1", "bound", "mu0", "gamma0")},
    )
    assert fit.predict(ROWS).to_pandas().to_numpy() == pytest.approx(
        ddm.predict(ROWS, by_hand).to_pandas()
    )


@pytest.mark.parametrize("method", ["exact", "simulated"])
def test_a_reloaded_fit_says_and_predicts_the_same(tmp_path, method):
    data = ddm.load(FORMAT_1).simulate(ROWS, rows=20_000, seed=1)
    model = ddm.load(FORMAT_1).model.replace(mu1="~ system")
    fit = ddm.fit(data, model, method=method, paths=50_000 if method == "simulated" else None)
    fit.save(tmp_path / "fit.json")
    again = ddm.load(tmp_path / "fit.json")
    assert again.summary() == fit.summary()
    assert again.predict(ROWS) == fit.predict(ROWS)
    assert again.simulate(ROWS, seed=3) == fit.simulate(ROWS, seed=3)
    assert (
        again.counterfactual(ROWS, exposure=[0, 5]).to_json()
        == fit.counterfactual(ROWS, exposure=[0, 5]).to_json()
    )


def places(node, path=()):
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    return [
        found for key, child in children for found in [(*path, key), *places(child, (*path, key))]
    ]


@given(st.data())
@pytest.mark.parametrize(
    "junk", [None, -1, 1e308, "x", "__import__('os').abort()", [], {}, float("nan")]
)
def test_a_damaged_file_gives_a_result_or_our_own_error(tmp_path_factory, junk, data):
    saved = node = json.loads(FORMAT_1.read_text())
    *path, last = data.draw(st.sampled_from(places(saved)))
    for key in path:
        node = node[key]
    node[last] = junk
    file = tmp_path_factory.mktemp("fit") / "fit.json"
    file.write_text(json.dumps(saved))
    try:
        fit = ddm.load(file)
        summary, predictions = fit.summary(), fit.predict(ROWS)
    except ddm.DDMError:
        return
    assert "Log-likelihood" in summary
    assert not (np.array(predictions["p_upper"]) > 1).any()


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "fit.json").write_text('{"format": 2}')
    with pytest.raises(ddm.ModelError, match="Upgrade"):
        ddm.load(tmp_path / "fit.json")
