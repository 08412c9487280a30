"""Outcomes, filters, formulas and their messages, at the level of encoded rows."""

from datetime import date, timedelta
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.errors import DataError, ModelError
from ddm_engine.data_schema.fit_file import SavedDesign
from ddm_engine.data_schema.formulas.expression import numbers
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.data_schema.rows import LOWER, UNDECIDED, UNOBSERVED, UPPER, step_of
from ddm_engine.data_schema.spec.model import Model

BASE = {"click": [1, 0, 0, 1], "response_time": [0.5, 1.0, 1.5, 2.0]}
NAN = float("nan")


def encoded(columns, **keywords):
    source = open_source(BASE | columns)
    encoder = Encoder.learn(source, Model(**keywords))
    (rows,) = encoder.read(source)
    assert len(rows.keep) == len(rows.choice) + sum(rows.left_out.values()) == source.rows
    return encoder, rows


@pytest.mark.parametrize(
    ("choices", "keywords", "labels"),
    [
        ([1, 0, 0, 1], {}, (0, 1)),
        ([1, -1, -1, 1], {}, (-1, 1)),
        ([1.0, 0.0, 0.0, 1.0], {}, (0, 1)),
        ([True, False, False, True], {}, (False, True)),
        (["TRUE", "FALSE", "false", "true"], {}, ("FALSE", "TRUE")),
        (pa.array([Decimal("1.0"), 0, 0, 1]), {}, (0, 1)),
        (pd.array([1, 0, 0, 1], dtype="Int8"), {}, (0, 1)),
        (["go", "stop", " stop", "go"], {"upper": "Go"}, ("stop", "go")),
        (pd.Categorical(["go", "stop", "stop", "go"]), {"lower": "stop"}, ("stop", "go")),
        ([2, 1, 1, 2], {"upper": "2"}, (1, 2)),
        ([0, 1, 1, 0], {"upper": 0}, (1, 0)),
    ],
)
def test_choices_as_they_come(choices, keywords, labels):
    encoder, rows = encoded({"click": choices}, **keywords)
    assert rows.choice.tolist() == [UPPER, LOWER, LOWER, UPPER]
    assert repr(encoder.labels) == repr(labels)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        ([500, 1000, 1500, 2000], "ms"),
        ([timedelta(seconds=each) for each in BASE["response_time"]], "ms"),
        (pa.array([Decimal(each) / 2 for each in (1, 2, 3, 4)]), None),
        (pa.array([0.5, 1, 1.5, 2], pa.float32()).dictionary_encode(), None),
        ([" 0.5", "1", "+1.5", "2e0"], None),
    ],
)
def test_times_as_they_come(times, unit):
    rows = encoded({"response_time": times}, time_unit=unit)[1]
    assert rows.time.tolist() == BASE["response_time"]


@pytest.mark.parametrize("step", [0.25, 0.1, 0.01, 0.001])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_noise_does_not_move_a_time_on_an_edge(step, dtype):
    steps = np.arange(1, 100_000)
    assert_array_equal(step_of((steps * step).astype(dtype), step), steps)
    assert_array_equal(step_of(((steps + 0.04) * step).astype(dtype), step), steps + 1)


def test_each_row_is_left_out_for_one_reason():
    data = {
        "click": [1, 0, None, 1, 1, None, 0, 0, 0, 1],
        "response_time": np.array([0.3, 0.31, -1, 0, NAN, 0.1, 0.1, 0.1, 0.1, 0.1], np.float32),
        "x": [1, None, 1, 1, 1, 1, None, 0, 1, 1],
        "w": [1, 1, 1, 1, 1, 1, 1, 1, 0, 2],
    }
    _, rows = encoded(data, window=0.3, mu1="~ log(x)", weight="w")
    assert rows.left_out == {
        **{"time is missing": 1, "time is not positive": 2, "after the window": 1},
        **{"choice is missing": 1, "weight is zero": 1},
        **{"x is missing": 1, "log(x) is not finite": 1},
    }
    assert rows.time[0] == 0.3
    assert rows.weight.tolist() == [1, 2]


def test_a_deadline_keeps_undecided_rows():
    data = {"click": [1, 0, None, None, None, 0], "response_time": [2, 3, None, 2, 1, 1]}
    _, rows = encoded(data, deadline=2)
    assert rows.choice.tolist() == [UPPER, UNDECIDED, UNDECIDED, UNDECIDED, LOWER]
    assert rows.time.tolist() == [2, 2, 2, 2, 1]
    assert rows.left_out == {"choice is missing": 1}


def test_rows_need_no_outcome_to_be_predicted():
    model = {"weight": "w", "where": "x < 4 and response_time > 0.1"}
    encoder, _ = encoded({"w": [1, 2, 3, 4], "x": [1, 2, 3, 4]}, **model)
    table = pa.table({"click": [1, None, 0], "response_time": [1, None, None], "x": [1, 2, 3]})
    rows = encoder.encode(table, "optional")
    assert (rows.choice.tolist(), rows.left_out) == ([UPPER, UNOBSERVED], {"time is missing": 1})
    assert encoder.encode(table, "ignored").choice.tolist() == [UNOBSERVED] * 3
    (rows,) = encoder.read(open_source({"x": [1, 5]}), "optional")
    assert (rows.keep.tolist(), rows.weight) == ([True, False], None)


def test_naming_both_labels_leaves_a_third_out():
    _, rows = encoded({"click": ["a", "b", "error", "a"]}, upper="a", lower="b")
    assert rows.left_out == {"choice is neither upper nor lower": 1}


@pytest.mark.parametrize(
    ("columns", "keywords", "message"),
    [
        ({"click": ["a", "b", "b", "b"]}, {}, "'b' in 3 rows, 'a' in 1 row.*--upper"),
        ({"click": [1, 2, 2, 1]}, {}, "--upper"),
        ({"click": ["a", "b", "b", "c"]}, {}, "and 'c' would be a third"),
        ({}, {"time": "latency"}, "no column 'latency'.*'response_time'.*--time"),
        ({"click": [1, 0, -1, 1]}, {}, "'-1' would be a third"),
        ({"click": ["a", "b", "b", "error"]}, {"upper": "a"}, "'error' would be a third"),
        ({"click": ["a", "b", "b", "a"]}, {"upper": "c"}, "upper is 'c'.*'a', 'b'"),
        ({"response_time": ["1", "2", "slow", "NA"]}, {}, "text in 1 row, such as 'slow'"),
        ({"response_time": [date(2024, 1, 1)] * 4}, {}, "must hold numbers, not date"),
        ({"response_time": [400, 900, 650, 800]}, {"window": 15}, "milliseconds"),
        ({"response_time": [400, 900, 650, 800]}, {"deadline": 5}, "milliseconds"),
        ({"x": [1, 2, "?", 4]}, {"mu1": "~ x"}, r"'x' should hold numbers.*'\?'.*C\(x\)"),
        ({"x": ["5%", "6%", "7%", "8%"]}, {"mu1": "~ x"}, "should hold numbers"),
        ({"x": ["a"] * 4}, {"mu1": "~ x"}, "constant"),
        ({"x": [0.1] * 4}, {"mu1": "~ scale(x)"}, "constant"),
        ({"x": list("abab")}, {"mu1": "~ C(x, 'c')"}, "no level 'c'"),
        ({"x": list("abab")}, {"mu1": {"x[T.c]": 1}}, "no level 'c'"),
        ({"x": list("abab")}, {"mu1": "~ x", "where": "x == 'c'"}, "no usable rows.*where"),
        ({"x": [[1]] * 4}, {"mu1": "~ x"}, "numbers or text"),
        ({"volume": [1, 2, 3, 4]}, {"mu1": "~ volum"}, "Did you mean 'volume'"),
        ({"Ab": [1] * 4, "aB": [2] * 4}, {"mu1": "~ ab"}, "More than one"),
        ({"w": [1, -1, 1, 1]}, {"weight": "w"}, "not negative.*1 row, such as -1"),
        ({"n": [1, 1.5, 1, 1]}, {"count": "n"}, "whole number"),
        ({}, {"where": "click == 'yes'"}, "never equals"),
    ],
)
def test_ambiguity_names_its_cause(columns, keywords, message):
    with pytest.raises(DataError, match=message):
        encoded(columns, **keywords)


def test_slow_times_in_seconds_can_be_declared():
    _, rows = encoded({"response_time": [400, 900, 650, 800]}, deadline=5, time_unit="s")
    assert rows.choice.tolist() == [UNDECIDED] * 4


def test_an_identifier_is_not_a_factor():
    data = {"click": [0, 1] * 1500, "response_time": [1] * 3000}
    with pytest.raises(DataError, match=r"3,000 levels.*identifier"):
        encoded(data | {"user": [f"u{each}" for each in range(3000)]}, mu1="~ user")


def test_levels_come_from_usable_rows_and_an_unseen_one_is_an_error():
    data = {"g": ["b", "A", "a", "late"], "response_time": [1, 1, 1, 9]}
    encoder, rows = encoded(data, mu1="~ g", window=5)
    assert encoder.terms["mu1"] == ["Intercept", "g[T.b]"]
    assert rows.design["mu1"].tolist() == [[1, 1, 1], [1, 0, 0]]
    with pytest.raises(DataError, match="not seen in 2 rows: 'new'"):
        encoder.encode(pa.table({"G": ["a", "new", "new"]}), "ignored")
    encoder, _ = encoded(data, mu1="~ C(g, 'b', match_case=True)", window=5)
    assert [term[-5:] for term in encoder.terms["mu1"][1:]] == ["[T.A]", "[T.a]"]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            **{"click": random.integers(0, 2, 80), "response_time": random.random(80)},
            **{
                name: random.choice(list(each), 80)
                for name, each in zip("abc", ["xyz", "pq", "uv"], strict=True)
            },
            **{"x": random.random(80), "my col": random.random(80), "class": random.random(80)},
            **{"n": random.choice([2, 10, 1], 80), "price [€]": random.random(80)},
        }
    )


@pytest.mark.parametrize(
    "formula",
    [
        *("a + x + class", "0 + a + b", "a * b * c", "a:b", "0 + a:b", "a:b:c", "a:x", "x * a"),
        *("a / b", "(a + b + x)**2 - 1", "a:b + a:c", "C(n) + log(x):b", "`my col`:a"),
        *("I(x**2) + {x + 1} + exp(`my col`)", "scale(x) + center(n):a", "`price [€]` * b"),
    ],
)
def test_designs_match_formulaic_and_their_names_work_in_tables(frame, formula):
    expected = formulaic.model_matrix(formula, frame)
    encoder, rows = encoded(dict(frame), mu1="~ " + formula, bound="~ " + formula)
    assert encoder.terms["mu1"] == list(expected.columns)
    assert_allclose(rows.design["mu1"], expected.to_numpy(float).T, atol=1e-12)
    assert rows.design["mu1"] is rows.design["bound"]
    assert rows.design["mu1"].flags.c_contiguous
    _, fixed = encoded(dict(frame), mu1=dict.fromkeys(expected.columns, 1.0))
    assert_array_equal(fixed.design["mu1"], rows.design["mu1"])
    assert SavedDesign.of(encoder).encoder(encoder.model) == encoder


def test_odd_names_work_inside_transforms():
    data = {"lambda": [1, 2, 3, 4], "key.rt": [1, 1, 2, 2], " Durée (µs) ": [4, 3, 2, 1]}
    _, rows = encoded(data, mu1="~ 0 + I(lambda * key.rt) + abs(`durée (µs)`)")
    assert rows.design["mu1"].tolist() == [[1, 2, 6, 8], [4, 3, 2, 1]]
    _, rows = encoded({"a b": [1, 2, 3, 4], "a-b": [1] * 4}, mu1="~ 0 + I(`a b` - `a-b`)")
    assert rows.design["mu1"].tolist() == [[0, 1, 2, 3]]


def test_scaling_counts_a_row_as_often_as_it_stands_for():
    _, rows = encoded({"x": [0, 0, 1, 2], "n": [1, 2, 1, 4]}, mu1="~ 0 + scale(x)", count="n")
    x = np.repeat([0, 0, 1, 2], [1, 2, 1, 4])
    assert_allclose(rows.design["mu1"][0], (np.array([0, 0, 1, 2]) - x.mean()) / x.std(ddof=1))


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("0.5 < response_time <= 1.5", [1, 2]),
        ("class == 'A' or x == 0.1", [0, 1, 3]),
        ("class not in ['a']", [1]),
        ("not x > 0.1", [1]),
        ("x > 0 or click == 0", [0, 1, 2]),
        ("missing(class) and not missing(x)", [2]),
        ("day >= '2024-02-01' AND click == true", [3]),
        ("`response_time` * 2 % 2 in (1, -1)", [0, 2]),
    ],
)
def test_where(where, kept):
    data = {
        "class": ["a", "b", None, "a"],
        "x": pa.array([0.2, 0.1, 0.3, None], pa.float32()),
        "day": [date(2024, 1, 9), date(2024, 1, 31), date(2024, 2, 1), date(2024, 11, 1)],
    }
    assert np.flatnonzero(encoded(data, where=where)[1].keep).tolist() == kept


@pytest.mark.parametrize(
    "code",
    [
        *("__import__('os').getcwd()", "open('f', 'w')", "click.__class__()", "(lambda: 1)()"),
        *("[x for x in click]", "f'{click}'", "click[0]", "(x := 1)", "'a' * 9", "abs(*click)"),
        "-" * 5000 + "click",
    ],
)
def test_expressions_run_no_code(code):
    for keywords in ({"where": code}, {"mu1": f"~ I({code})"}, {"mu1": {f"I({code})": 1}}):
        with pytest.raises(ModelError):
            encoded({}, **keywords)


@pytest.mark.parametrize(
    "formula",
    ["~ " + "*".join("abcdefghijklmnopqrstuvwxyz"), "~ (a + b + c)**99", "~ a:b:c:d:e:f:g:h:i"],
)
def test_a_formula_that_would_explode_is_refused(formula):
    with pytest.raises(ModelError, match=r"limit|at most"):
        encoded({}, mu1=formula)


def test_clusters_hash_alike_whatever_their_type():
    forms = [[12, 21, 12, 10**15], [12.0, 21.0, 12.0, 1e15], ["12", " 21", "12 ", str(10**15)]]
    hashes = [encoded({"u": form}, cluster="u")[1].cluster for form in forms]
    assert_array_equal(hashes[1:], hashes[:2])
    assert len(set(hashes[0])) == 3
    many = {"click": [0, 1] * 50_000, "response_time": np.ones(100_000), "u": np.arange(100_000)}
    assert len(np.unique(encoded(many, cluster="u")[1].cluster)) == 100_000


def test_numbers():
    table = pa.table({"Pay": pa.chunked_array([[9, 1], [None, 3]])}).slice(1)
    assert_array_equal(numbers(table, "pay"), [1, NAN, 3])
