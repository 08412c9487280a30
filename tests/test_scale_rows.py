"""Data in several blocks, or past the memory budget, gives the fit that one block does."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scale_helpers import (
    HELD,
    MODEL,
    ROWS,
    STREAMED,
    TRUTH,
    assert_same,
    campaign,
    fit,
    with_column,
)

import ddm_engine as ddm
from ddm_engine.data_schema.encoding.encoder import Encoder
from ddm_engine.data_schema.io.parts import ParquetPart
from ddm_engine.data_schema.io.sources import open_source
from ddm_engine.engine.api import example
from ddm_engine.engine.data.reader import BlockReader
from ddm_engine.engine.data.scan import gather
from ddm_engine.engine.data.storage import InMemory, Streamed
from ddm_engine.engine.estimation import problem, simulated_mle
from ddm_engine.engine.likelihood.objective import Order
from ddm_engine.engine.runtime.device import Cpu


def first_pass(table, model=MODEL, memory=STREAMED):
    source = open_source(table)
    return gather(source, BlockReader(Encoder.learn(source, model), memory * 1e6), Cpu(2))


@pytest.fixture(scope="module")
def messy():
    """With missing covariates, times of zero, and one whole batch that is unusable."""
    table, place = campaign(), np.arange(ROWS)
    table = with_column(table, "x", pa.array(table["x"].to_numpy(), mask=place % 97 == 0))
    unusable = (place % 89 == 0) | ((place >= 16_000) & (place < 33_000))
    return with_column(table, "response_time", table["response_time"].to_numpy() * ~unusable)


@pytest.fixture(scope="module")
def whole(messy):
    return fit(messy)


def test_the_budget_decides_where_rows_live():
    kinds = [first_pass(campaign(), memory=memory) for memory in (512, HELD, STREAMED)]
    assert [data.whole for data, _ in kinds] == [True, False, False]
    assert [type(sample) for _, sample in kinds] == [InMemory, InMemory, Streamed]


def test_rows_that_collapse_are_held_however_small_the_budget():
    data, _ = first_pass(campaign(), MODEL.replace(mu1="~ 1"), memory=0.001)
    assert data.whole
    assert data.pilot.count.sum() == ROWS > 100 * len(data.pilot)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("memory", [512, 30, HELD, STREAMED])
def test_batch_size_and_threads_change_nothing(messy, whole, memory, threads):
    found = fit(messy, memory=memory, threads=threads)
    assert_same(found, whole)
    assert found.nobs + sum(found.left_out.values()) == ROWS > found.nobs


@pytest.mark.parametrize("memory", [512, STREAMED])
def test_row_order_changes_nothing(messy, whole, memory):
    shuffled = messy.take(np.random.default_rng(3).permutation(ROWS))
    for table in (shuffled, messy.sort_by([("click", "ascending"), ("x", "descending")])):
        assert_same(fit(table, memory=memory), whole)


@pytest.mark.parametrize("memory", [512, STREAMED])
def test_file_splits_change_nothing(messy, whole, memory, tmp_path):
    for i, (low, high) in enumerate([(0, 1), (1, 1), (1, 20_000), (20_000, ROWS)]):
        pq.write_table(messy[low:high], tmp_path / f"{i}.parquet", row_group_size=7000)
    assert_same(fit(tmp_path, memory=memory), whole)


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"weight": "w"}, {}),
        ({"cluster": "site"}, {}),
        ({"count": "site"}, {}),
        ({"window": 5}, {}),
        ({"deadline": 5}, {}),
        ({"step": None, "gamma1": None, "mu1": None}, {"method": "lemma1"}),
        ({}, {"sample": 20_000, "upper_share": 0.4}),
    ],
    ids=["weight", "cluster", "count", "window", "deadline", "lemma1", "sample"],
)
def test_each_kind_of_fit_streams(changes, options):
    model = MODEL.replace(**changes)
    table = campaign(ROWS, TRUTH.replace(step=model.step))
    found = fit(table, model, memory=STREAMED, **options)
    assert_same(found, fit(table, model, **options))
    assert found.record.rows + sum(found.left_out.values()) == ROWS


@pytest.mark.parametrize("step", [0.25, None])
def test_nineteen_parameters_stream(step):
    table = ddm.simulate(None, example.TRUTH.replace(step=step), rows=60_000, seed=0)
    model = ddm.read_model("campaign").replace(step=step)
    assert_same(fit(table, model, memory=STREAMED), fit(table, model))


def test_a_start_at_the_optimum_still_ends_on_precise_gradients(monkeypatch):
    """Passes over many rows come nearer than the error of the search's lattice."""
    table = ddm.example_campaign(60_000)
    monkeypatch.setattr(problem, "_NEAR", 1e-5)
    assert_same(fit(table, "campaign", memory=40), fit(table, "campaign"))


def test_the_pilot_respects_the_earliest_time():
    table = campaign(ROWS, TRUTH.replace(step=None, gamma1=0, ndt=0.4))
    time = table["response_time"].to_numpy().copy()
    time[31_234] = 0.1
    table, model = with_column(table, "response_time", time), ddm.Model(mu1="~ x", ndt="~ 1")
    found = fit(table, model, memory=STREAMED, contaminants="none")
    assert_same(found, fit(table, model, contaminants="none"))
    assert "row 31,235" in found.notes[0]
    mended = fit(table, model, memory=STREAMED)
    assert mended.contaminants["added"] == ["guess"]
    assert (abs(mended.params - fit(table, model).params) / mended.bse).max() < 1e-6


def test_the_pilot_keeps_rare_terms_and_stands_for_all_rows():
    table = with_column(campaign(), "rare", (np.arange(ROWS) % 1000 == 0).astype(int))
    data, _ = first_pass(table, MODEL.replace(mu1="~ x + rare"))
    pilot = data.pilot
    assert len(pilot) < ROWS / 2
    assert np.count_nonzero(pilot.row % 1000 == 0) == ROWS // 1000
    share = np.average(pilot.choice, weights=pilot.row_weight)
    assert share == pytest.approx(table["click"].to_numpy().mean(), abs=0.01)


def test_a_simulated_fit_streams():
    exact = fit(campaign())
    found = fit(campaign(), method="simulated", users=100, paths=30_000, memory=STREAMED)
    assert found.converged
    assert (abs(found.params - exact.params) / found.bse).max() < 3


def test_data_within_the_budget_is_read_once_and_sampled_twice(tmp_path, monkeypatch):
    pq.write_table(campaign(), tmp_path / "a.parquet")
    read, reads = ParquetPart.read, []
    monkeypatch.setattr(ParquetPart, "read", lambda *a: reads.append(a[1]) or read(*a))
    fit(tmp_path, memory=HELD)
    assert sum("x" in columns for columns in reads) == 3


@pytest.mark.parametrize("model", [MODEL, MODEL.replace(gamma1=-1)], ids=["right", "wrong"])
def test_streamed_data_takes_a_few_passes_and_one_hessian(model, monkeypatch):
    stream, depths = Streamed.map, []
    monkeypatch.setattr(
        Streamed, "map", lambda s, task: depths.append(task.order) or stream(s, task)
    )
    assert fit(campaign(), model, memory=STREAMED).converged
    assert depths.count(Order.HESSIAN) == 1
    assert len(depths) <= 7


def test_a_late_error_names_its_file(tmp_path):
    pq.write_table(campaign(), tmp_path / "a.parquet")
    pq.write_table(with_column(campaign()[:2], "w", [1.0, -1.0]), tmp_path / "b.parquet")
    with pytest.raises(ddm.DataError, match=r"b\.parquet: The weight column"):
        fit(tmp_path, MODEL.replace(weight="w"), memory=STREAMED)


def test_a_summary_tells_different_data_apart():
    table, model = campaign(2000), MODEL.replace(weight="w", cluster="site")

    def swapped(name):
        values = table[name].to_numpy().copy()
        other = np.flatnonzero(values != values[0])[0]
        values[[0, other]] = values[[other, 0]]
        return with_column(table, name, values)

    tables = [table, table[::-1], *map(swapped, table.column_names)]
    summaries = [first_pass(each, model)[0].summary for each in tables]
    assert len(set(map(repr, summaries))) == len(tables)
    assert repr(first_pass(table, model)[0].summary) == repr(replace(summaries[0], total_weight=0))


def test_a_simulated_fit_that_never_settles_says_so_above_one_batch(monkeypatch):
    monkeypatch.setattr(Encoder, "batch_rows", 2000)
    rounds = simulated_mle._rounds
    monkeypatch.setattr(simulated_mle, "_rounds", lambda *given: (*rounds(*given)[:2], False))
    data, model = ddm.example_campaign(6000), ddm.read_model("leaky").replace(mu1="~ volume")
    found = ddm.fit(data, model, method="simulated", users=100, paths=20_000)
    assert (found.status, found.record.gradient_norm) == ("not_converged", None)
