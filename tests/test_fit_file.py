import json

import numpy as np
import pytest
from naive import TESTS
from refusals import unless_refused

import ddm_engine as ddm

FORMAT_1 = TESTS / "reference" / "fit-format-1.json"
ROWS = {
    "volume": [0.1, 0.9],
    "system": ["ios", "android"],
    "click": ["install", "close"],
    "response_time": [3.0, 4.5],
}


RELEASED = json.loads((TESTS / "reference" / "predictions-format-1.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_format_1_file_opens_whole_and_predicts_as_it_did(name):
    saved, fit = json.loads((FORMAT_1.parent / name).read_text()), ddm.load(FORMAT_1.parent / name)
    added = {"status": "converged", "gradient_norm": None, "condition_number": None}
    added |= {"format": 2, "note_codes": ["unknown"] * len(saved["notes"])}
    added |= {"contaminants": {"added": [], "gain": None, "as_written": {}}}
    added |= {"adequacy": fit.adequacy, "undecided": None, "median_time": None, "exposures": []}
    added |= {"design": saved["design"] | {"knots": {}, "typical": {}}}
    assert fit.adequacy["verdict"] == "unchecked"
    assert json.loads(fit.to_json()) == saved | added
    found = fit.predict(RELEASED[name]["rows"]).to_pydict()
    assert found == {
        k: pytest.approx(x, rel=1e-9) for k, x in RELEASED[name]["predictions"].items()
    }


def test_a_format_1_fit_is_tested_against_a_new_fit_of_the_same_rows():
    old = ddm.load(FORMAT_1.with_name("fit-format-1-lab.json"))
    new = ddm.fit(FORMAT_1.with_name("fit-format-1-lab.csv"), old.model.replace(mu1="~ x"))
    assert old.lr_test(new).df == 2


def test_a_fit_predicts_as_its_estimates_would_by_hand():
    fit = ddm.load(FORMAT_1)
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


@pytest.mark.parametrize(
    "junk", [None, -1, 1e308, "x", "__import__('os').abort()", [], {}, float("nan")]
)
def test_a_file_damaged_anywhere_gives_a_result_or_our_own_error(tmp_path, junk):
    def opened(saved):
        (tmp_path / "fit.json").write_text(json.dumps(saved))
        fit = ddm.load(tmp_path / "fit.json")
        return fit.summary(), fit.predict(ROWS)["p_upper"].to_numpy()

    whole, results = ddm.load(FORMAT_1).to_json(), []
    for *path, last in places(json.loads(whole)):
        saved = node = json.loads(whole)
        for key in path:
            node = node[key]
        node[last] = junk
        results.append(unless_refused(opened, saved))
    for summary, chances in filter(None, results):
        assert "Log-likelihood" in summary
        assert np.isfinite(chances).any()  # A row whose level is no longer known gets none.
        assert not ((chances < 0) | (chances > 1)).any()
    assert None in results
    assert any(results) == (junk == junk)  # Any other junk is harmless somewhere.


@pytest.mark.parametrize(
    ("key", "damage", "words"),
    [
        ("design", {"terms": {}}, "terms"),
        ("design", {"levels": {}}, "terms"),
        ("design", {"moments": {"x": [0, 0]}}, "moments"),
        ("design", {"labels": {"lower": [], "upper": 1}}, "labels"),
        ("estimates", {"bound": {"value": "wide", "se": None}}, "estimates"),
        ("estimates", {"extra": {"value": 1, "se": None}}, "covariance"),
    ],
)
def test_damage_is_refused_by_name(tmp_path, key, damage, words):
    saved = json.loads(FORMAT_1.read_text())
    (tmp_path / "fit.json").write_text(json.dumps(saved | {key: saved[key] | damage}))
    with pytest.raises(ddm.ModelError, match=f"damaged.*{words}"):
        ddm.load(tmp_path / "fit.json")


def test_a_term_in_a_file_runs_no_code(tmp_path):
    saved = json.loads(FORMAT_1.read_text())
    saved["design"]["terms"]["mu1"][1][1] = [["open('f')", None]]
    (tmp_path / "fit.json").write_text(json.dumps(saved))
    with pytest.raises(ddm.ModelError, match="Cannot use"):
        ddm.load(tmp_path / "fit.json")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "fit.json").write_text('{"format": 3}')
    with pytest.raises(ddm.ModelError, match="Upgrade"):
        ddm.load(tmp_path / "fit.json")
