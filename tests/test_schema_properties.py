"""Odd tables, files and models end in a result or in the package's own error, and nothing else."""

import json
import os
import tomllib
from collections import Counter
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from refusals import accepting, unless_refused

from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.fit_file import SavedDesign
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.data_schema.rows import EXPOSURE, UNOBSERVED
from ddm_engine.data_schema.spec.model import SECTIONS, Model
from ddm_engine.data_schema.spec.model_file import read_model
from ddm_engine.data_schema.starter.template import template

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("DDM_TEST_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)

WORDS = st.sampled_from(["a", "B", "b ", "", "NA", "1", "0", "2.5", "1,5", "true", "é", "nan", "]"])
CELLS = [
    (pa.int64(), st.integers(-1, 3) | st.integers(-(2**63), 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float64(), st.floats()),
    (pa.float32(), st.floats(width=32)),
    (pa.float16(), st.floats(width=16).map(np.float16)),
    (pa.bool_(), st.booleans()),
    (pa.string(), WORDS | st.text(max_size=3)),
    (pa.string_view(), WORDS),
    (pa.dictionary(pa.int8(), pa.string()), WORDS),
    (pa.decimal128(6, 2), st.decimals(-9, 9, places=2)),
    (pa.duration("ms"), st.integers(-5, 5000)),
    (pa.timestamp("s", "UTC"), st.integers(0, 10**9)),
    (pa.binary(), st.binary(max_size=2)),
    (pa.list_(pa.int8()), st.just([1])),
    (pa.null(), st.none()),
]
USUAL = {
    "click": (pa.int8(), st.integers(0, 1)),
    "response_time": (pa.float64(), st.floats(0.1, 3)),
    "x": (pa.float64(), st.integers(0, 5)),
    "g": (pa.string(), st.sampled_from("abc")),
}
TOKENS = [*USUAL, *"+-*/:(),`'[]{}~|.<", "**", "==", " in ", " and ", "not ", "0", "1", "2", "'a'"]
SOUP = st.lists(st.sampled_from([*TOKENS, "log(", "C(", "I(", "scale("]), max_size=7).map("".join)
EXPRESSIONS = st.recursive(
    st.sampled_from([*USUAL, "1", "0.5", "-2", "'a'", "true"]),
    lambda inner: (
        st.builds(
            "({} {} {})".format, inner, st.sampled_from(["+", "/", "**", "<", "==", "or"]), inner
        )
        | st.builds(
            "{}({})".format, st.sampled_from(["log", "scale", "missing", "not ", "-"]), inner
        )
        | st.builds("({} in [1, 'a'])".format, inner)
    ),
    max_leaves=3,
)
TERMS = st.sampled_from(["x", "g", "x:g", "C(x)", "center(x)", "0 + g", "g[T.b]", "C(x)[1]"])
MODELS = st.fixed_dictionaries(
    {},
    optional={
        "mu1": (TERMS | EXPRESSIONS.map("I({})".format) | EXPRESSIONS.map("C({})".format)).map(
            "~ {}".format
        )
        | st.dictionaries(TERMS, st.just(1.0), min_size=1, max_size=2),
    },
).flatmap(
    lambda chosen: st.lists(
        st.sampled_from(
            [
                *(
                    ("window", 2),
                    ("deadline", 2),
                    ("time_unit", "ms"),
                    ("upper", "a"),
                    ("upper", 1),
                ),
                *(
                    ("lower", 0),
                    ("weight", "x"),
                    ("count", "x"),
                    ("cluster", "g"),
                    ("exposure", "x"),
                ),
            ]
        )
        | st.tuples(st.just("where"), EXPRESSIONS),
        max_size=2,
    ).map(lambda pairs: chosen | dict(pairs))
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | SOUP,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def tables(draw, odd=True):
    rows = draw(st.integers(0, 8) if odd else st.integers(8, 20))
    kinds = dict(USUAL)
    for name in draw(st.lists(st.sampled_from(list(USUAL)), max_size=2 * odd)):
        kinds[name] = draw(st.sampled_from(CELLS))
    columns = {}
    for name, (kind, cells) in kinds.items():
        values = [draw(cells) if draw(st.integers(0, 9)) < 9 else None for _ in range(rows)]
        columns[name] = pa.array(values, kind)
    return pa.table(columns)


def check(data, **keywords):
    def encoded(mode):
        source, model = open_source(data), Model(**keywords)
        encoder = Encoder.learn(source, model, "required" if mode == "required" else "ignored")
        return encoder, list(encoder.read(source, mode, rows=5))

    for mode in ("required", "optional", "ignored"):
        if (found := unless_refused(encoded, mode)) is None:
            continue
        encoder, batches = found
        for rows in batches:
            kept, timed = len(rows.choice), rows.time[rows.choice != UNOBSERVED]
            assert kept == rows.keep.sum() == len(rows.keep) - sum(rows.left_out.values())
            assert ((timed > 0) & np.isfinite(timed)).all()
            for name, matrix in rows.design.items():
                assert matrix.shape == (len(encoder.terms.get(name, [EXPOSURE])), kept)
                assert np.isfinite(matrix).all()
        saved = msgspec.json.encode(SavedDesign.of(encoder))
        assert msgspec.json.decode(saved, type=SavedDesign).encoder(encoder.model) == encoder


@accepting(0.25)
@seeded
@given(st.lists(tables(), min_size=1, max_size=2), MODELS)
def test_odd_tables(data, keywords):
    check(data, **keywords)


@accepting(0.2)
@seeded
@given(tables())
def test_init_writes_a_model_that_runs_or_says_why_not(table):
    if text := unless_refused(lambda: template(open_source(table))):
        source, model = open_source(table), Model.from_dict(tomllib.loads(text))
        assert sum(len(rows.keep) for rows in Encoder.learn(source, model).read(source)) == len(
            table
        )


@accepting(0.05)
@seeded
@given(tables(odd=False), st.sampled_from(["formula", "table", "where"]), SOUP | EXPRESSIONS)
def test_odd_expressions(table, place, text):
    keywords = {
        "formula": {"mu1": "~" + text},
        "table": {"mu1": {text: 1}},
        "where": {"where": text},
    }
    check(table, **keywords[place])


@accepting(0.1)
@seeded
@given(st.data())
def test_odd_model_files(tmp_path, data):
    section = data.draw(st.sampled_from([*SECTIONS, "initial"]))
    keys = st.sampled_from(SECTIONS.get(section, ("mu1", "bound.x")))
    content = data.draw(st.dictionaries(keys, VALUES, max_size=3))
    lines = [f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in content.items())]
    (tmp_path / "m.toml").write_text("\n".join(lines))
    for read in (
        partial(read_model, tmp_path / "m.toml"),
        partial(Model.from_dict, {section: content}),
    ):
        if model := unless_refused(read):
            assert Model.from_dict(model.to_dict()) == model


@accepting(0.03)
@seeded
@given(
    st.sampled_from(["data.csv", "data.jsonl", "data.parquet", "data.arrow"]),
    st.sampled_from([b"", b"click,response_time\n1,2\n", b'{"click": 1, "response_time": 2}\n']),
    st.lists(st.sampled_from([*map(str.encode, '01,;"\n\r\t.{}[]:a\0'), b"\xff", b'{"a":'])),
)
def test_odd_files(tmp_path, name, start, rest):
    (tmp_path / name).write_bytes(start + b"".join(rest))
    check(tmp_path / name)


@accepting(0.3)
@seeded
@given(tables(odd=False), st.randoms(), st.integers(1, 8))
def test_order_splits_and_batches_change_nothing(table, random, size):
    model = Model(mu1="~ g * scale(x)", window=2.5, cluster="g")

    def summary(data, rows):
        source = open_source(data)
        encoder = Encoder.learn(source, model)
        batches = list(encoder.read(source, rows=rows))
        cells = [
            [each.choice, each.time, each.cluster % 1000, *each.design["mu1"]] for each in batches
        ]
        left_out = sum((Counter(each.left_out) for each in batches), Counter())
        return encoder.terms, left_out, np.hstack(cells)

    order = random.sample(range(len(table)), len(table))
    shuffled = table.take(order)
    if (found := unless_refused(summary, table, 100)) is None:
        return
    terms, left_out, cells = found
    again = summary([shuffled.slice(0, size), shuffled.slice(size)], size)
    assert again[:2] == (terms, left_out)
    np.testing.assert_allclose(np.sort(again[2]), np.sort(cells), atol=1e-12)
